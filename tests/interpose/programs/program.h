// What the test programs share: checks that end the program, and a choice of scenario by name.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

#define EXPECT(condition)                                                  \
  do {                                                                     \
    if (!(condition)) {                                                    \
      std::fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition); \
      std::_Exit(99);                                                      \
    }                                                                      \
  } while (false)

// Tests tell allocations apart by their sizes.
inline void* allocate(size_t bytes) {
  void* block = nullptr;
  EXPECT(cudaMalloc(&block, bytes) == cudaSuccess);
  return block;
}

inline void allocate_and_free(size_t bytes) { EXPECT(cudaFree(allocate(bytes)) == cudaSuccess); }

struct Scenario {
  const char* name;
  void (*run)(char** arguments);
};

inline int run_scenario(char** argv, std::initializer_list<Scenario> scenarios) {
  for (const Scenario& scenario : scenarios) {
    if (argv[1] && std::strcmp(argv[1], scenario.name) == 0) {
      scenario.run(argv + 2);
      return 0;
    }
  }
  std::fputs("unknown scenario\n", stderr);
  return 98;
}
