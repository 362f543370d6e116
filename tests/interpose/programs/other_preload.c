// Another tool's preload: it wraps dlsym, the resolver and cuMemAlloc, and counts what reaches it.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

static int (*real_allocate)(void*, size_t);
static int (*real_resolve)(const char*, void**, int, uint64_t, void*);
static int allocations;

static int allocate(void* out, size_t bytes) {
  ++allocations;
  return real_allocate(out, bytes);
}

static int resolve(const char* name, void** function, int version, uint64_t flags, void* status) {
  const int result = real_resolve(name, function, version, flags, status);
  if (strcmp(name, "cuGetProcAddress") == 0 && version >= 12000) *function = (void*)resolve;
  if (strcmp(name, "cuMemAlloc") == 0) {
    real_allocate = *function;
    *function = (void*)allocate;
  }
  return result;
}

void* dlsym(void* handle, const char* name) {
  void* (*libc_dlsym)(void*, const char*) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
  void* (*next)(void*, const char*) = libc_dlsym(RTLD_NEXT, "dlsym");
  void* found = next(handle, name);
  if (!found || strcmp(name, "cuGetProcAddress_v2") != 0) return found;
  real_resolve = found;
  return (void*)resolve;
}

__attribute__((destructor)) static void tell(void) {
  if (allocations > 0) printf("the other preload saw %d\n", allocations);
}
