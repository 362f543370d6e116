// Allocates from many shapes of stack, and prints for each what glibc's backtrace() makes of it.
#include <alloca.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <atomic>
#include <csignal>
#include <random>
#include <string>
#include <thread>

#include "tests/interpose/programs/program.h"

namespace {

std::atomic<size_t> next_size{1};

// Prints the size, then the callers of this function, as addresses within their modules.
[[gnu::noinline]] void leaf() {
  const size_t size = next_size++;
  void* block = nullptr;
  EXPECT(cudaMalloc(&block, size) == cudaSuccess);
  void* frames[512];
  const int count = backtrace(frames, 512);
  std::string line = std::to_string(size);
  for (int i = 1; i < count; ++i) {
    Dl_info info{};
    link_map* module = nullptr;
    EXPECT(dladdr1(frames[i], &info, reinterpret_cast<void**>(&module), RTLD_DL_LINKMAP) != 0);
    line += " " + std::to_string(reinterpret_cast<uintptr_t>(frames[i]) - module->l_addr);
  }
  std::puts(line.c_str());
  cudaFree(block);
}

void keep(const void* memory) { asm volatile("" : : "r"(memory) : "memory"); }

void descend(uint64_t path, int depth);

// These two have equal frames, so only their return addresses tell them apart.
template <int kCopy>
[[gnu::noinline]] void plain(uint64_t path, int depth) {
  const int copy = kCopy;
  descend(path, depth);
  keep(&copy);
}

[[gnu::noinline]] void variable_sized(uint64_t path, int depth) {
  void* memory = alloca(16 + next_size % 3 * 48);
  descend(path, depth);
  keep(memory);
}

// GCC finds such a frame's caller through a pointer, not an offset.
[[gnu::noinline]] void realigned(uint64_t path, int depth) {
  alignas(256) char aligned[256];
  void* memory = alloca(16 + path % 2 * 16);
  keep(aligned);
  descend(path, depth);
  keep(memory);
}

[[gnu::noinline]] void descend(uint64_t path, int depth) {
  constexpr void (*kSteps[])(uint64_t, int) = {plain<0>, plain<1>, variable_sized, realigned};
  depth == 0 ? leaf() : kSteps[path % 4](path / 4, depth - 1);
  keep(&depth);
}

void random_stacks(unsigned seed) {
  std::mt19937_64 random(seed);
  for (int i = 0; i < 1500; ++i) {
    // Few enough paths that most recur, and share long stretches with others.
    uint64_t path = 0;
    for (int turn = 0; turn < 2; ++turn) path |= random() % 4 << 2 * (random() % 8);
    descend(path, static_cast<int>(6 + random() % 3));
  }
}

[[gnu::noinline]] void recurse(int depth) {
  depth == 0 ? allocate_and_free(7) : recurse(depth - 1);
  keep(&depth);
}

[[gnu::noinline]] void eight_bytes() {
  allocate_and_free(8);
  keep(nullptr);
}

// Claims to keep a frame pointer, and calls on with this in it instead.
extern "C" void call_with_frame_pointer(void (*function)(), uintptr_t junk);
asm(R"(
  .text
call_with_frame_pointer:
  .cfi_startproc
  push %rbp
  .cfi_def_cfa %rbp, 16
  .cfi_offset %rbp, -16
  mov %rsi, %rbp
  call *%rdi
  pop %rbp
  ret
  .cfi_endproc
)");

void through_junk(char**) {
  auto* pages = static_cast<char*>(mmap(nullptr, 8192, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(pages + 4096, 4096, PROT_NONE);
  const auto edge = reinterpret_cast<uintptr_t>(pages + 4096);
  for (const uintptr_t junk : {uintptr_t{0}, uintptr_t{0x1234}, edge - 8, edge - 12, edge, ~uintptr_t{15}}) {
    call_with_frame_pointer(eight_bytes, junk);
  }
  // push rbp; call rdi; pop rbp; ret: code that belongs to no module.
  const unsigned char code[] = {0x55, 0xFF, 0xD7, 0x5D, 0xC3};
  mprotect(pages, 4096, PROT_READ | PROT_WRITE);
  std::memcpy(pages, code, sizeof code);
  mprotect(pages, 4096, PROT_READ | PROT_EXEC);
  reinterpret_cast<void (*)(void (*)())>(pages)(eight_bytes);
}

void on_a_fiber(char**) {
  static char stack[1 << 16];
  ucontext_t home;
  ucontext_t fiber;
  getcontext(&fiber);
  fiber.uc_stack = {stack, 0, sizeof stack};
  fiber.uc_link = &home;
  makecontext(&fiber, eight_bytes, 0);
  swapcontext(&home, &fiber);
}

}  // namespace

int main(int, char** argv) {
  return run_scenario(argv, {{"random",
                              [](char**) {
                                const std::jthread other(random_stacks, 2);
                                random_stacks(1);
                              }},
                             {"signal",
                              [](char**) {
                                std::signal(SIGUSR1,
                                            [](int) { descend(27, 3); });  // NOLINT: raised, not sent
                                while (next_size <= 3) std::raise(SIGUSR1);
                              }},
                             {"deep", [](char** depth) { recurse(std::atoi(depth[0])); }},
                             {"junk", through_junk},
                             {"fiber", on_a_fiber}});
}
