// One link in a chain of libraries that each add to a function's result and forward through RTLD_NEXT.
#define _GNU_SOURCE
#include <dlfcn.h>

// The name begins as CUDA's do, but is not one of them.
int cudnnChained(void) {
  int (*next)(void) = dlsym(RTLD_NEXT, "cudnnChained");
  return LINK + (next ? next() : 0);
}
