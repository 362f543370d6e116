// How much more host memory the job could take before it met a limit.
#pragma once

#include <cstddef>

namespace snaptrace {

// The least of what its cgroups, its limit on address space and the machine have left. It opens files and
// allocates nothing, and so is for the inspector.
size_t memory_headroom();

}  // namespace snaptrace
