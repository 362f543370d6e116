// Ties allocations in a backward pass, which runs on PyTorch's own threads, to their autograd node
// and to the stack and the region that called backward().
#include "interpose/hooks/bodies.h"

namespace snaptrace::hooks {
namespace {

// Each pass overwrites its entry when it starts, so entries are never removed.
template <typename Id>
class ByPass {
 public:
  void set(const void* task, Id id) { entry(task) = tag(task) << 32 | raw(id); }
  Id get(const void* task) {
    const uint64_t word = entry(task);
    return word >> 32 == tag(task) ? Id(word) : Id{};
  }

 private:
  // A forked child must not take its parent's ids for its own.
  static uint64_t tag(const void* task) { return mix(mix(0, recording_identity()), task) >> 32; }
  std::atomic<uint64_t>& entry(const void* task) { return entries_[mix(0, task) % std::size(entries_)]; }

  std::atomic<uint64_t> entries_[1024];
};

ByPass<StackId> callers;
ByPass<LabelId> regions;

struct Evaluation : Scope {
  Backward enclosing = current_backward;
  Owners enclosing_owners = current_owners;

  static void left(Scope& scope, bool) {
    const auto& self = static_cast<Evaluation&>(scope);
    current_backward = self.enclosing;
    current_owners = self.enclosing_owners;
  }
};

}  // namespace

void* start_backward(Call& call, void* result, void* engine, void* const* task, void* root, void* inputs) {
  callers.set(*task, capture_stack(call.source().origin));
  regions.set(*task, current_owners.region);
  return call.direct<void*>(result, engine, task, root, inputs);
}

[[gnu::hot]] void evaluate_node(Call& call, void* engine, void* const* task, const void* node, void* inputs,
                                void* queue) {
  if (!recording_identity() || !node) return call.direct<void>(engine, task, node, inputs, queue);
  Evaluation scope{{Evaluation::left}};
  current_backward = {*static_cast<const void* const*>(node), callers.get(*task)};
  if (current_backward.caller != StackId{}) {
    current_owners.region = regions.get(*task);
    const Python* python = Python::get();
    current_backward.native_limit = reinterpret_cast<uintptr_t>(&scope);
    current_backward.python_stop = python && !python->finalizing() ? python->top_frame() : nullptr;
  }
  run_in_scope(scope, [&] { call.direct<void>(engine, task, node, inputs, queue); });
}

}  // namespace snaptrace::hooks
