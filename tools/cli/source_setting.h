// Whether the commands that write traces store source text, and where all look for it.
#pragma once

#include <filesystem>
#include "base/error.h"
#include "base/switch.h"
#include "tools/cli/command.h"
#include "tools/render/terminal.h"

namespace snaptrace {

inline bool source_is_wanted() { return read_switch(variable("SNAPTRACE_SOURCE")).value_or(true); }

inline Option no_source_option(bool& no_source) {
  return flag_option("--no-source", "Leave out source text, dict keys and the program's arguments",
                     no_source);
}

inline std::vector<std::string>& source_roots() {
  static std::vector<std::string> roots;
  return roots;
}

inline Option source_root_option() {
  return {"--source-root", "DIR", "Look here for source files that were on another machine; may be repeated",
          [](const std::string& folder) {
            if (std::error_code error; !std::filesystem::is_directory(folder, error))
              throw Error(folder + " is not a folder");
            source_roots().push_back(folder);
          }};
}

}  // namespace snaptrace
