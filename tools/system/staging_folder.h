// A new, hidden folder that only its owner can enter, and that is removed with all that it holds.
#pragma once

#include <filesystem>

namespace snaptrace {

class StagingFolder {
 public:
  // Throws Error.
  explicit StagingFolder(const std::filesystem::path& parent);
  StagingFolder(const StagingFolder&) = delete;
  StagingFolder& operator=(const StagingFolder&) = delete;
  ~StagingFolder();

  const std::filesystem::path& path() const { return path_; }
  void keep() { path_.clear(); }

 private:
  std::filesystem::path path_;
};

}  // namespace snaptrace
