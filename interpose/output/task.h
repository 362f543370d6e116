// Work that a thread of the program hands to the flusher, in order with its events.
#pragma once

#include <functional>
#include <memory>

#include "interpose/output/ring.h"

namespace snaptrace {

class Flusher;
using Task = std::function<void(Flusher&)>;

// The ring carries only the task's address, which is why recovery passes over requests.
inline bool post(Ring& ring, Task task) {
  Task* const address = new Task(std::move(task));
  const auto word = reinterpret_cast<uintptr_t>(address);
  const bool taken = ring.push(SlotKind::kRequest, {reinterpret_cast<const char*>(&word), sizeof word});
  if (!taken) delete address;
  return taken;
}

inline std::unique_ptr<Task> posted_at(const RingView& ring, uint64_t position) {
  return std::unique_ptr<Task>(reinterpret_cast<Task*>(ring.slot(position).words[0]));
}

}  // namespace snaptrace
