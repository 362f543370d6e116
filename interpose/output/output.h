// Starts and ends the recorder's two threads, so that no thread of the program ever waits on a disk.
// The flusher has a descriptor table of its own. The keeper shares the program's, and so is the one
// that can print a warning or run the program's exit.
#pragma once

#include <optional>

#include "interpose/output/ring.h"
#include "interpose/output/trace_file.h"
#include "interpose/settings.h"
#include "proto/encode.h"

namespace snaptrace {

class Output {
 public:
  // Returns once the ring can take events. If the trace cannot be written, the ring is closed.
  explicit Output(const Settings& settings);

  Ring& ring() { return *ring_; }
  const std::string& path() const { return file_.path(); }
  // Writes out the rest and ends the trace, unless the disk is stuck.
  void finish();
  // For another thread of ours, which must then never end.
  void count_this_thread() { ++threads_; }

 private:
  void keep();
  int flush();

  const Settings& settings_;
  const size_t ring_slots_;
  Header header_;
  TraceFile file_;
  std::optional<Ring> ring_;

  // The flusher offers a ring file, and the constructor takes it if it came in time.
  std::atomic<void*> offered_{nullptr};
  bool ring_is_in_file_ = false;
  Signal opened_;
  Signal ring_made_;

  std::atomic<bool> stop_{false};
  std::atomic<int> error_{0};
  std::atomic<bool> overflowed_{false};
  std::atomic<nlink_t> threads_{2};  // the keeper and the flusher, to begin with
  Signal flusher_ended_;
  Signal keeper_ended_;
};

}  // namespace snaptrace
