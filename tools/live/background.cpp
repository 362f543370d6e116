// Spawns and reaps.
#include "tools/live/background.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "proto/error.h"

namespace snaptrace {
namespace {

std::vector<char*> pointers(std::vector<std::string>& words) {
  std::vector<char*> list(words.size() + 1);
  std::ranges::transform(words, list.begin(), [](std::string& word) { return word.data(); });
  return list;
}

}  // namespace

Background::Background(std::vector<std::string> command, std::vector<std::string> variables, int output,
                       Fate fate)
    : fate_(fate) {
  for (char** inherited = environ; *inherited; ++inherited) {
    const std::string_view name(*inherited, std::strcspn(*inherited, "=") + 1);
    const auto replaces = [&](const std::string& variable) { return variable.starts_with(name); };
    if (std::ranges::none_of(variables, replaces)) variables.emplace_back(*inherited);
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  const int error = posix_spawn(&pid_, command[0].c_str(), &actions, &attributes, pointers(command).data(),
                                pointers(variables).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw Error(fmt::format("cannot start {}: {}", command[0], std::strerror(error)));
}

Background::~Background() {
  if (status() || fate_ == Fate::kLeave) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

std::optional<int> Background::status() {
  constexpr int kSignalled = 128;
  // An error means that SIGCHLD is ignored, and that it has ended without leaving a status.
  if (int raw = 0; !status_ && waitpid(pid_, &raw, WNOHANG) != 0) {
    status_ = WIFEXITED(raw) ? WEXITSTATUS(raw) : kSignalled + WTERMSIG(raw);
  }
  return status_;
}

}  // namespace snaptrace
