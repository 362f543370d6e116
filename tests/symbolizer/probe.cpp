// Prints its own stack as a recorder would store it: each frame's module, and an address inside the call.
#include <execinfo.h>
#include <link.h>

#include <cstdio>

extern "C" void probe() {
  void* stack[64];
  const int depth = backtrace(stack, 64);
  for (int i = 1; i < depth; ++i) {
    Dl_info info;
    link_map* module = nullptr;
    dladdr1(stack[i], &info, reinterpret_cast<void**>(&module), RTLD_DL_LINKMAP);
    std::printf("%lu %s\n", reinterpret_cast<unsigned long>(stack[i]) - 1 - module->l_addr, module->l_name);
  }
}
