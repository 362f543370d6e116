// The handler and its flag.
#include "tools/system/interrupt.h"

#include <sys/prctl.h>

#include <atomic>
#include <csignal>

namespace snaptrace {
namespace {

std::atomic<int> caught;

}  // namespace

void catch_interrupts() {
  struct sigaction action {};
  action.sa_handler = [](int number) { caught = number; };
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    // A write that was under way ends whole. timeout(1) sends its one SIGTERM twice.
    action.sa_flags = SA_RESTART | (number == SIGINT ? SA_RESETHAND : 0);
    struct sigaction before {};
    sigaction(number, nullptr, &before);
    if (number != SIGHUP || before.sa_handler != SIG_IGN) sigaction(number, &action, nullptr);
  }
}

int interrupt() { return caught; }

void die_of(int signal) {
  prctl(PR_SET_DUMPABLE, 0);  // our core dump would replace that of the program that we ran
  sigset_t none;
  sigemptyset(&none);
  std::signal(signal, SIG_DFL);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  std::raise(signal);
}

}  // namespace snaptrace
