// Uses every part of snaptrace.h from plain C, and prints what its meter read.
#include <cuda_runtime_api.h>
#include <snaptrace.h>
#include <stdio.h>
#include <stdlib.h>

static char* allocate(size_t bytes) {
  void* block = NULL;
  if (cudaMalloc(&block, bytes) != cudaSuccess) abort();
  return block;
}

static void use_a_pool(void) {
  snaptrace_pool* pool = snaptrace_pool_create("arena", 0, "device");
  if (snaptrace_pool_create("device", 0, NULL) || snaptrace_pool_create("arena", 0, NULL) != pool) abort();
  snaptrace_pool_growing(pool);
  char* reserve = allocate(1000);
  snaptrace_pool_growing(NULL);
  snaptrace_pool_allocated(pool, reserve, 300);  // the pool's block
  snaptrace_pool_allocated(pool, reserve + 300, 200);
  snaptrace_pool_freed(pool, reserve + 300);
  snaptrace_pool_failed(pool, 5000);
}

static void use_a_meter(const snaptrace_api* api) {
  snaptrace_meter* meter = api->meter_start();
  char* temporary = allocate(70);
  allocate(7);
  cudaFree(temporary);
  api->meter_stop(meter);
  allocate(9000);
  snaptrace_usage usage;
  for (size_t i = 0; api->meter_read(meter, i, &usage); ++i) {
    printf("%s %d %d %d %d\n", usage.heap, usage.device, (int)usage.before, (int)usage.after,
           (int)usage.peak);
  }
  api->meter_destroy(meter);
}

int main(int argc, char** argv) {
  snaptrace_region_end();
  snaptrace_region_begin("outer");
  char* first = allocate(1);
  snaptrace_region_begin("inner");
  allocate(2);
  snaptrace_mark("middle");
  snaptrace_region_end();
  allocate(3);
  snaptrace_region_end();

  snaptrace_pause();
  allocate(4);
  cudaFree(first);
  snaptrace_resume();
  use_a_pool();
  if (snaptrace_find()) use_a_meter(snaptrace_find());

  for (int i = argc > 1 ? atoi(argv[1]) : 0; i > 0; --i) {
    char name[32];
    snprintf(name, sizeof name, "step %d", i);
    snaptrace_region_begin(name);
    cudaFree(allocate(5));
    if (i > 1000) snaptrace_region_end();
  }
  return 0;
}
