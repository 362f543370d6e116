// A C++ library that allocates while it is loaded and unloaded. Built twice, with different sizes.
#include <dlfcn.h>
#include <pthread.h>

#include <stdexcept>

#include "tests/interpose/programs/program.h"

namespace {

thread_local volatile char tls_ballast[256];
void* held = nullptr;

void* allocate_on_thread(void*) {
  allocate_and_free(PLUGIN_BYTES + 3);
  return nullptr;
}

[[gnu::constructor]] void loaded() {
  if (std::getenv("PLUGIN_THREAD")) {
    // The thread cannot take the loader's lock, which this one holds while it waits.
    pthread_t thread{};
    EXPECT(pthread_create(&thread, nullptr, allocate_on_thread, nullptr) == 0);
    pthread_join(thread, nullptr);
  }
  if (std::getenv("PLUGIN_HOLDS")) held = allocate(PLUGIN_BYTES + 1);
}

[[gnu::destructor]] void unloaded() {
  if (held) cudaFree(held);
}

struct Announce {
  ~Announce() { std::puts("destructor ran"); }
};

}  // namespace

extern "C" {

void PLUGIN_FUNCTION() {
  tls_ballast[0] = 1;
  allocate_and_free(PLUGIN_BYTES);
  tls_ballast[0] = 0;
}

void plugin_allocate() {
  PLUGIN_FUNCTION();
  tls_ballast[1] = 0;
}

void plugin_throw() {
  try {
    const Announce announce;
    allocate_and_free(PLUGIN_BYTES);
    throw std::runtime_error("caught");
  } catch (const std::exception& error) {
    std::puts(error.what());
  }
}

void plugin_exit_thread() {
  const Announce announce;
  allocate_and_free(PLUGIN_BYTES);
  pthread_exit(nullptr);
}

void plugin_be_cancelled() {
  const Announce announce;
  pthread_cancel(pthread_self());
  allocate_and_free(PLUGIN_BYTES);
  std::puts("cudaMalloc is no cancellation point");
  pthread_testcancel();
}

// Succeeds only if the loader knows who is asking: the name is found through this library's RUNPATH,
// and the symbol among this library's private dependencies.
void plugin_look_around() {
  EXPECT(dlopen("libplugin_b.so", RTLD_NOW) != nullptr);
  EXPECT(dlsym(RTLD_DEFAULT, "cudaGetLastError") != nullptr);
  EXPECT(dlsym(RTLD_NEXT, "cudaGetLastError") != nullptr);
  EXPECT(dlsym(RTLD_DEFAULT, "cudaMalloc") != nullptr);
  std::puts("found");
}
}
