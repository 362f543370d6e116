// Replaces passwords and tokens with ***, before text is stored or shown.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace snaptrace {

// These mask well-known shapes of token, passwords in URLs, and values that are named like secrets. They take
// linear time and need only the C++ runtime, so the recorder can call them. Line ends always stay, and text
// that ends in "..." is taken to have been cut short.

// For free text, such as a dict key, a variable's value or a shell command.
std::string mask_secrets(std::string_view text);

// For source code, where `token=x` names a variable: only literals and comments have values to mask.
std::string mask_source(std::string_view text);

// For a command line, where a value may be the word after its name.
std::vector<std::string> mask_arguments(std::vector<std::string> words);

}  // namespace snaptrace
