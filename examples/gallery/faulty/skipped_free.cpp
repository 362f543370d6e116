// Filters video frames, and returns early on a dropped one without freeing its buffer.
#include "examples/gallery/native.h"

namespace {

constexpr size_t kPixels = 1920 * 1080;

void filter_frame(int number) {
  CUdeviceptr frame = 0;
  check(cuMemAllocAsync(&frame, 4 * kPixels, nullptr));  // planted: leak
  if (number % 7 == 6) return;
  CUdeviceptr edges = 0;
  check(cuMemAllocAsync(&edges, kPixels, nullptr));
  check(cuMemsetD8Async(edges, 0, kPixels, nullptr));
  check(cuMemFreeAsync(edges, nullptr));
  check(cuMemFreeAsync(frame, nullptr));
}

}  // namespace

int main() {
  start_cuda();
  for (int number = 0; number < 300; ++number) filter_frame(number);
}
