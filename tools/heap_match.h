// Makes it an error if --heap and --device match nothing in any trace, as after a typing mistake.
#pragma once

#include <atomic>

#include "proto/error.h"
#include "proto/trace.h"
#include "tools/options.h"

namespace snaptrace {

class HeapMatch {
 public:
  explicit HeapMatch(const HeapFilter& filter) : filter_(filter), any_(filter.empty()) {}

  // Safe on several threads.
  void look_at(const Trace& trace) {
    trace.heaps.for_each([&](HeapId, const Heap& heap) {
      if (!heap.internal && filter_.admits(heap)) any_ = true;
    });
  }

  ExitStatus checked(ExitStatus status) const {
    if (!any_ && status == kFine) throw Error("no heap matches");
    return status;
  }

 private:
  const HeapFilter& filter_;
  std::atomic<bool> any_;
};

}  // namespace snaptrace
