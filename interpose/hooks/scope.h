// Per-thread state that must be put back even if an exception or pthread_exit passes through a hook.
//
// Destructors cannot do that here. They would resume through our static copy of libgcc, in the middle
// of an unwind that the program's copy began. So hooks are compiled without exceptions, and one frame
// has a personality routine of our own, which only calls `leave`.
#pragma once

#include <cstdint>

namespace snaptrace {

struct Scope {
  void (*leave)(Scope&, bool unwinding);
  Scope* outer = nullptr;
  uintptr_t seal = 0;
};

// Calls work(argument), then scope.leave.
void run_in_scope(Scope& scope, void (*work)(void*), void* argument);

template <typename Work>
void run_in_scope(Scope& scope, Work work) {
  run_in_scope(
      scope, [](void* w) { (*static_cast<Work*>(w))(); }, &work);
}

// The scope that the calling thread is innermost in, if any.
Scope* innermost_scope();

}  // namespace snaptrace
