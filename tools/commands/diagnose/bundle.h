// A folder to attach to a bug report: the findings, the environment and the traces.
#pragma once

#include <filesystem>
#include <string>

#include "proto/read/trace.h"
#include "tools/system/staging_folder.h"

namespace snaptrace {

// It is built beside its place and moved there when whole. Members throw Error.
class Bundle {
 public:
  // Refuses a folder that holds anything.
  Bundle(const std::string& folder, bool with_source);

  // Returns the process's entry for environment.json. Safe on several threads.
  std::string add_trace(Trace& trace, size_t index) const;
  void finish(std::string_view text, std::string_view json, const std::vector<std::string>& processes);

 private:
  std::filesystem::path folder_;
  StagingFolder staging_;
  bool with_source_;
};

}  // namespace snaptrace
