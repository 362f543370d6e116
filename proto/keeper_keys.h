// Hides the dict keys in the text of a kKeeper or kPath annotation, since keys are the program's data.
#pragma once

#include <string>
#include <string_view>

namespace snaptrace {

// Both are also given strings that may be no such text, and return those that have no keys as they are.

// With [*] in place of each key.
std::string without_keys(std::string_view text);

// With the secrets in its keys masked.
std::string with_masked_keys(std::string_view text);

}  // namespace snaptrace
