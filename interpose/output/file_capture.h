// Records a file that a stack names, as it is now, before anybody edits or deletes it.
#pragma once

#include <optional>
#include <string>

namespace snaptrace {

// The first byte of a request to the flusher. The path follows it.
enum class Capture : char {
  kText = 'T',    // the user's source
  kHash = 'H',    // other source
  kBinary = 'B',  // a module that has no build id
};

// A File message, or nothing if the file cannot be read.
std::optional<std::string> capture_file(Capture how, const std::string& path);

}  // namespace snaptrace
