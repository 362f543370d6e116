// A solver that allocates and frees its scratch space in every step.
#include "examples/gallery/native.h"

int main() {
  constexpr size_t kBytes = 64 << 20;
  start_cuda();
  CUdeviceptr field = 0;
  check(cuMemAlloc(&field, kBytes));
  for (int step = 0; step < 200; ++step) {
    CUdeviceptr residual = 0;
    check(cuMemAlloc(&residual, kBytes / 4));  // planted: churn
    check(cuMemcpyDtoD(residual, field, kBytes / 4));
    check(cuMemFree(residual));
  }
  check(cuMemFree(field));
}
