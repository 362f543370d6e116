// Knows which CUDA calls are a framework's pool taking memory for itself.
#pragma once

#include <optional>
#include <string_view>

#include "interpose/recorder.h"

namespace snaptrace {

constexpr Placement torch_cuda_pool(int device) {
  return {.heap = heap_name::kTorchCuda,
          .device = device,
          .space = Space::kFirstPool,
          .parent = heap_name::kDevice};
}

struct PoolUse {
  std::optional<Placement> pool;
  std::optional<Note> note;
};

// What a call of `api`, made from the module at this path, has to do with a pool.
PoolUse pool_use(std::string_view module, std::string_view api, const Placement& placement);

}  // namespace snaptrace
