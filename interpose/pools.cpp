// PyTorch's allocator is all of libc10_cuda.so that allocates.
#include "interpose/pools.h"

#include <cstdlib>

#include "proto/paths.h"

namespace snaptrace {

PoolUse pool_use(std::string_view module, std::string_view api, const Placement& placement) {
  if (!base_name(module).starts_with("libc10_cuda") ||
      std::string_view(placement.heap) != heap_name::kDevice) {
    return {};
  }
  const auto unpooled = [](const char* cause) {
    return PoolUse{.note = Note{NoteKind::kUnpooled, std::string("PyTorch ") + cause +
                                                         ", so its tensors are the `device` allocations"}};
  };
  if (api.find("Async") != api.npos) return unpooled("uses backend:cudaMallocAsync");
  const char* no_caching = getenv("PYTORCH_NO_CUDA_MEMORY_CACHING");
  if (no_caching && std::string_view(no_caching) == "1") return unpooled("has caching turned off");
  return {.pool = torch_cuda_pool(placement.device)};
}

}  // namespace snaptrace
