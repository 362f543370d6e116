// Loads many buffers, then renders through a cache of tiles that fills up and stays bounded.
#include <deque>
#include <vector>

#include "examples/gallery/native.h"

int main() {
  start_cuda();
  std::vector<CUdeviceptr> textures(200);
  for (CUdeviceptr& texture : textures) check(cuMemAlloc(&texture, 1 << 20));
  std::deque<CUdeviceptr> tiles;
  for (int view = 0; view < 100; ++view) {
    if (tiles.size() == 32) {
      check(cuMemFreeAsync(tiles.front(), nullptr));
      tiles.pop_front();
    }
    check(cuMemAllocAsync(&tiles.emplace_back(), 4 << 20, nullptr));
  }
  for (const CUdeviceptr tile : tiles) check(cuMemFreeAsync(tile, nullptr));
  for (const CUdeviceptr texture : textures) check(cuMemFree(texture));
}
