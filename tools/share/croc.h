// Runs croc, the program that moves files between machines, in a folder of its own.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace snaptrace {

// Throws Error, saying how to install it, unless croc is on PATH.
void require_croc();

// The code as it was typed or pasted, or else $CROC_SECRET, or else empty. Throws Error if croc would refuse
// it.
std::string transfer_code(const std::string& typed);

// A new folder that only its owner can enter, and that is removed with all that it holds.
class StagingFolder {
 public:
  explicit StagingFolder(const std::filesystem::path& parent);
  StagingFolder(const StagingFolder&) = delete;
  StagingFolder& operator=(const StagingFolder&) = delete;
  ~StagingFolder();

  const std::filesystem::path& path() const { return path_; }
  void keep() { path_.clear(); }

 private:
  std::filesystem::path path_;
};

// While one exists, Ctrl-C and its like end croc and are noted, so that we can clean up. We have to know of
// them ourselves: an interrupted croc exits with 0, as if it had finished.
class Interruptions {
 public:
  Interruptions();
  Interruptions(const Interruptions&) = delete;
  Interruptions& operator=(const Interruptions&) = delete;
  ~Interruptions();

  bool happened() const;
};

struct CrocResult {
  bool finished = false;
  std::string problem;  // how it ended, or its last words if it was quiet
};

CrocResult run_croc(const Interruptions& interruptions, std::vector<std::string> arguments,
                    const std::string& code, const std::filesystem::path& folder, bool quiet);

}  // namespace snaptrace
