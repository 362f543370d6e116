// Keeps the objects that we make from starting Python's garbage collector, or bringing its next run forward.
#pragma once

#include "interpose/stacks/python.h"
#include "interpose/stacks/python_api.h"

namespace snaptrace {

// Hold the GIL throughout, and let no other thread have it: to that one, the collector would seem to be
// running.
class CollectorHold {
 public:
  CollectorHold() {
    const Python& python = *Python::get();
    if (python.layout().free_threaded)
      return;  // it never collects within an allocation, and counts by thread
    collecting_ = python.collector_flag(py.main_interpreter());
    count_ = collecting_ + (python.layout().youngest() + python_offset::kGenerationCount) / int{sizeof(int)};
    was_collecting_ = std::exchange(*collecting_, 1);
    counted_ = *count_;
  }
  CollectorHold(const CollectorHold&) = delete;
  CollectorHold& operator=(const CollectorHold&) = delete;
  ~CollectorHold() {
    if (!collecting_) return;
    *count_ = counted_;
    *collecting_ = was_collecting_;
  }

 private:
  int* collecting_ = nullptr;
  int* count_ = nullptr;  // of new objects, which starts a collection when it passes a threshold
  int was_collecting_ = 0;
  int counted_ = 0;
};

}  // namespace snaptrace
