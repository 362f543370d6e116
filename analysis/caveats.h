// What every answer about a trace must own up to.
#pragma once

#include <string>
#include <vector>

#include "proto/trace.h"

namespace snaptrace {

// Sentences that may hold the trace's own text. Ask after the replay, which may find damage.
std::vector<std::string> caveats(const Trace& trace);

// Those of them that mean that allocations may be missing or miscounted.
std::vector<std::string> doubts(const Trace& trace);

}  // namespace snaptrace
