// Unwinds through the hooks, from a runtime that throws and exits threads.
#include <pthread.h>

#include <exception>

#include "tests/interpose/programs/program.h"

namespace {

struct AllocatesWhenDestroyed {
  ~AllocatesWhenDestroyed() {
    void* block = nullptr;
    cudaMallocHost(&block, 20);
    std::puts("destructor ran");
  }
};

}  // namespace

int main() {
  try {
    const AllocatesWhenDestroyed guard;
    allocate(666);
  } catch (const std::exception& error) {
    std::puts(error.what());
  }
  pthread_t thread{};
  const auto exits = [](void*) -> void* {
    const AllocatesWhenDestroyed guard;
    return allocate(667);
  };
  pthread_create(&thread, nullptr, exits, nullptr);
  pthread_join(thread, nullptr);
  allocate_and_free(30);
}
