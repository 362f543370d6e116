// A word that threads wait on, never for ever. In shared memory it works between processes too.
#pragma once

#include <atomic>
#include <cstdint>

namespace snaptrace {

// Keeps errno, and is safe in a signal handler.
class Signal {
 public:
  uint32_t value() const { return word_.load(std::memory_order_acquire); }
  // Adds one and wakes every waiter.
  void raise();
  // Goes back to zero and wakes every waiter.
  void reset();
  // True if the value is no longer `seen`; false if the time ran out first.
  bool wait(uint32_t seen, int milliseconds);

 private:
  std::atomic<uint32_t> word_{0};
};

}  // namespace snaptrace
