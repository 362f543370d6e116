// The loop that was running over a stretch of a trace, found from the rhythm of its call paths.
#pragma once

#include "analysis/diagnose/activity.h"

namespace snaptrace {

struct Loop {
  const Beat* clock = nullptr;  // ticks once an iteration; null if nothing took turns in the stretch
  bool trains = false;          // it has backward passes
  double allocations = 0;       // in the stretch
  bool of_layers = true;        // all of it lies inside one call of a model
};

// Takes time in proportion to the beats.
Loop find_loop(const Activity& activity, uint64_t from_event, uint64_t to_event);

}  // namespace snaptrace
