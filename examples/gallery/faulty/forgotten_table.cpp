// Frees its grid at the end, but not its table of coefficients.
#include "examples/gallery/native.h"

namespace {

constexpr size_t kCells = 1 << 24;

CUdeviceptr load_coefficients() {
  CUdeviceptr table = 0;
  check(cuMemAlloc(&table, 3 << 20));  // planted: leak
  return table;
}

}  // namespace

int main() {
  start_cuda();
  CUdeviceptr grid = 0;
  check(cuMemAlloc(&grid, kCells * sizeof(float)));
  const CUdeviceptr table = load_coefficients();
  for (int step = 0; step < 10; ++step) check(cuMemcpyDtoD(grid, table, 3 << 20));
  check(cuMemFree(grid));
}
