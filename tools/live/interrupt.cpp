// The handler and its flag.
#include "tools/live/interrupt.h"

#include <atomic>
#include <csignal>

namespace snaptrace {
namespace {

std::atomic<int> caught;

}  // namespace

void catch_interrupts() {
  struct sigaction action {};
  action.sa_handler = [](int number) { caught = number; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;  // a write that was under way ends whole
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction before {};
    sigaction(number, nullptr, &before);
    if (number != SIGHUP || before.sa_handler != SIG_IGN) sigaction(number, &action, nullptr);
  }
}

int interrupt() { return caught; }

}  // namespace snaptrace
