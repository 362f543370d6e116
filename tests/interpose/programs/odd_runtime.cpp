// A libcudart that reaches no driver. It throws or ends the thread for certain sizes.
#include <pthread.h>

#include <cstdlib>
#include <stdexcept>

extern "C" {

int cudaMalloc(void** out, size_t bytes) {
  if (bytes == 666) throw std::runtime_error("thrown through the hook");
  if (bytes == 667) pthread_exit(nullptr);
  *out = std::malloc(bytes);
  return 0;
}

int cudaMallocHost(void** out, size_t bytes) {
  *out = std::malloc(bytes);
  return 0;
}

int cudaFree(void* block) {
  std::free(block);
  return 0;
}
}
