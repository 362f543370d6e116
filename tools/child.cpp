// fork, exec, and a wait that takes signals one by one.
#include "tools/child.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>

#include "proto/error.h"
#include "proto/file.h"

namespace snaptrace {
namespace {

// Holds signals back for sigwaitinfo(), and restores what we inherited, for the child as well.
class HeldSignals {
 public:
  HeldSignals() {
    sigfillset(&held_);
    // The shell must see us stop along with the rest of the job.
    for (const int stop : {SIGTSTP, SIGTTIN, SIGTTOU}) sigdelset(&held_, stop);
    sigprocmask(SIG_BLOCK, &held_, &inherited_mask_);
    inherited_on_child_ = std::signal(SIGCHLD, SIG_DFL);  // if it is ignored, there is no status to wait for
  }
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals() {
    // The Ctrl-C that ended the child must not end us before the report.
    const timespec now{};
    while (sigtimedwait(&held_, nullptr, &now) > 0) {
    }
    restore();
  }

  void restore() const {
    std::signal(SIGCHLD, inherited_on_child_);
    sigprocmask(SIG_SETMASK, &inherited_mask_, nullptr);
  }

  siginfo_t next() const {
    siginfo_t info{};
    while (sigwaitinfo(&held_, &info) < 0) {
    }
    return info;
  }

 private:
  sigset_t held_{};
  sigset_t inherited_mask_{};
  sighandler_t inherited_on_child_;
};

bool should_pass_on(const siginfo_t& info, pid_t child) {
  if (info.si_signo == SIGCHLD) return false;
  if (info.si_code != SI_KERNEL) return info.si_pid != child;
  // A terminal signals the whole group, so the child has its own copy. But a hang-up goes to the session's
  // leader alone, as does an alarm that was set before we were started.
  return info.si_signo == SIGHUP ? getsid(0) == getpid() : info.si_signo == SIGALRM;
}

[[noreturn]] void fail(const char* step) { throw Error(fmt::format("{}: {}", step, std::strerror(errno))); }

}  // namespace

ChildResult run_child(std::vector<std::string> command) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail("cannot make a pipe");
  const Descriptor errors_in(ends[0]);
  Descriptor errors_out(ends[1]);

  const HeldSignals signals;
  const pid_t child = fork();
  if (child < 0) fail("cannot start a process");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // the one signal that we cannot pass on
    signals.restore();
    execvp(words[0], words.data());
    const int error = errno;
    write_all(errors_out.get(), {reinterpret_cast<const char*>(&error), sizeof error});
    _exit(1);
  }
  errors_out = Descriptor();

  ChildResult result;
  if (read(errors_in.get(), &result.start_error, sizeof result.start_error) <= 0) result.start_error = 0;
  while (waitpid(child, &result.status, WNOHANG) == 0) {
    const siginfo_t info = signals.next();
    if (should_pass_on(info, child)) kill(child, info.si_signo);
  }
  return result;
}

int end_as(int wait_status) {
  if (!WIFSIGNALED(wait_status)) return WEXITSTATUS(wait_status);
  const int number = WTERMSIG(wait_status);
  prctl(PR_SET_DUMPABLE, 0);  // our core dump would replace the program's
  sigset_t none;
  sigemptyset(&none);
  std::signal(number, SIG_DFL);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  std::raise(number);
  return 128 + number;  // a container's first process cannot kill itself
}

}  // namespace snaptrace
