// Labels each gradient as a backward pass hands it to its weight, so that no weight need be asked for its
// .grad.
//
// AccumulateGrad either keeps the tensor that it is given or copies it, and a copy is its first allocation of
// that size.
#pragma once

#include "interpose/inspect/torch_layout.h"

namespace snaptrace::labels {

struct ComingGradient {
  inspect::Words weight = nullptr;  // null if no label is owed
  uint64_t given = 0;               // the address of the tensor that the node was given
  uint64_t bytes = 0;
  uint32_t text = 0;
};
inline constinit thread_local ComingGradient coming_gradient{};

// Around the evaluation of any node. `inputs` is its InputBuffer.
void expect_gradient(inspect::Words node, inspect::Words inputs) noexcept;
void settle_gradient() noexcept;

// The calling thread has allocated this block while a label was owed.
void settle_gradient(uint64_t block, uint64_t bytes) noexcept;

}  // namespace snaptrace::labels
