// Ties allocations in a backward pass, which runs on PyTorch's own threads, to their autograd node
// and to the stack that called backward().
#include "interpose/hooks/bodies.h"

namespace snaptrace::hooks {
namespace {

// Each pass overwrites its entry when it starts, so entries are never removed.
class Callers {
 public:
  void set(const void* task, StackId stack) { entry(task) = tag(task) << 32 | raw(stack); }
  StackId get(const void* task) {
    const uint64_t word = entry(task);
    return word >> 32 == tag(task) ? StackId(word) : StackId{};
  }

 private:
  // A forked child must not take its parent's ids for its own.
  static uint64_t tag(const void* task) { return mix(mix(0, recording_identity()), task) >> 32; }
  std::atomic<uint64_t>& entry(const void* task) { return entries_[mix(0, task) % std::size(entries_)]; }

  std::atomic<uint64_t> entries_[1024];
} callers;

struct Evaluation : Scope {
  Backward enclosing = current_backward;

  static void left(Scope& scope, bool) { current_backward = static_cast<Evaluation&>(scope).enclosing; }
};

}  // namespace

void* start_backward(Call& call, void* result, void* engine, void* const* task, void* root, void* inputs) {
  callers.set(*task, capture_stack(call.source().origin));
  return call.direct<void*>(result, engine, task, root, inputs);
}

[[gnu::hot]] void evaluate_node(Call& call, void* engine, void* const* task, const void* node, void* inputs,
                                void* queue) {
  if (!recording_identity() || !node) return call.direct<void>(engine, task, node, inputs, queue);
  Evaluation scope{{Evaluation::left}};
  current_backward = {*static_cast<const void* const*>(node), callers.get(*task)};
  if (current_backward.caller != StackId{}) {
    const Python* python = Python::get();
    current_backward.native_limit = reinterpret_cast<uintptr_t>(&scope);
    current_backward.python_stop = python && !python->finalizing() ? python->top_frame() : nullptr;
  }
  run_in_scope(scope, [&] { call.direct<void>(engine, task, node, inputs, queue); });
}

}  // namespace snaptrace::hooks
