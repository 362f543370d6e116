// One call of each of the runtime's allocation functions. Built against the shared and the static runtime.
#include "tests/interpose/programs/program.h"

namespace {

[[gnu::always_inline]] inline void* make_buffer(size_t bytes) {
  void* block = nullptr;
  EXPECT(cudaMalloc(&block, bytes) == cudaSuccess);  // inlined line
  return block;
}

}  // namespace

int main() {
  void* kept = make_buffer(1 << 20);  // calling line
  void* block = nullptr;
  size_t pitch = 0;
  EXPECT(cudaMallocPitch(&block, &pitch, 1000, 3) == cudaSuccess && cudaFree(block) == cudaSuccess);
  cudaPitchedPtr volume{};
  EXPECT(cudaMalloc3D(&volume, {100, 5, 7}) == cudaSuccess && cudaFree(volume.ptr) == cudaSuccess);
  EXPECT(cudaMallocManaged(&block, 2000) == cudaSuccess && cudaFree(block) == cudaSuccess);
  EXPECT(cudaMallocHost(&block, 3000) == cudaSuccess && cudaFreeHost(block) == cudaSuccess);
  EXPECT(cudaHostAlloc(&block, 4000, 0) == cudaSuccess && cudaFreeHost(block) == cudaSuccess);
  alignas(4096) static char page[4096];
  EXPECT(cudaHostRegister(page, sizeof page, 0) == cudaSuccess && cudaHostUnregister(page) == cudaSuccess);
  EXPECT(cudaMallocAsync(&block, 5000, nullptr) == cudaSuccess &&
         cudaFreeAsync(block, nullptr) == cudaSuccess);
  EXPECT(cudaFree(nullptr) == cudaSuccess);
  EXPECT(cudaMalloc(&block, 0) == cudaSuccess);
  EXPECT(cudaFreeHost(kept) != cudaSuccess);
  EXPECT(cudaMalloc(&block, size_t{1} << 46) == cudaErrorMemoryAllocation);  // failing line
}
