// Hears of each optimizer's step from the range that PyTorch opens for its profiler, so that no hook is
// added.
#pragma once

namespace snaptrace::labels {

// False if this PyTorch cannot be observed.
bool observe_steps();

}  // namespace snaptrace::labels
