// Finds, starts and stops croc.
#include "tools/share/croc.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstring>
#include <sstream>

#include "proto/error.h"
#include "proto/file.h"
#include "tools/terminal.h"
#include "tools/text.h"

namespace snaptrace {
namespace {

namespace fs = std::filesystem;

constexpr size_t kShortestCode = 6;
constexpr std::array kEndingSignals = {SIGINT, SIGTERM, SIGHUP};

std::array<sighandler_t, kEndingSignals.size()> earlier_handlers;
std::atomic<bool> interrupted;
std::atomic<pid_t> running_croc;

void interrupt(int /*signal*/) {
  interrupted = true;
  if (const pid_t croc = running_croc) kill(croc, SIGTERM);
}

fs::path croc_path() {
  std::istringstream folders{std::string(variable("PATH"))};
  for (std::string folder; std::getline(folders, folder, ':');) {
    const fs::path path = fs::path(folder) / "croc";
    std::error_code error;
    if (fs::is_regular_file(path, error) && access(path.c_str(), X_OK) == 0) return fs::absolute(path);
  }
  throw Error(
      "croc, which carries the traces, is not on PATH. Install version 10 or later on both machines, as with "
      "conda install -c conda-forge croc, or brew install croc. A symbolized trace can also be copied with "
      "scp");
}

std::string last_line(std::string_view output) {
  output = trimmed(output);
  return shortened(trimmed(output.substr(output.find_last_of("\r\n") + 1)), 200);
}

}  // namespace

void require_croc() { croc_path(); }

std::string transfer_code(const std::string& typed) {
  std::string code(trimmed(typed.empty() ? variable("CROC_SECRET") : typed));
  if (!code.empty() && code.size() < kShortestCode)
    throw Error(fmt::format("a code needs at least {} characters", kShortestCode));
  return code;
}

StagingFolder::StagingFolder(const fs::path& parent) {
  std::string name = fs::absolute(parent) / ".snaptrace-transfer-XXXXXX";
  if (!mkdtemp(name.data()))
    throw Error(fmt::format("cannot write to {}: {}", parent.string(), std::strerror(errno)));
  path_ = name;
}

StagingFolder::~StagingFolder() {
  std::error_code ignored;
  if (!path_.empty()) fs::remove_all(path_, ignored);
}

Interruptions::Interruptions() {
  interrupted = false;
  for (size_t i = 0; i < kEndingSignals.size(); ++i) {
    earlier_handlers[i] = std::signal(kEndingSignals[i], interrupt);
    if (earlier_handlers[i] == SIG_IGN) std::signal(kEndingSignals[i], SIG_IGN);  // as under nohup
  }
}

Interruptions::~Interruptions() {
  for (size_t i = 0; i < kEndingSignals.size(); ++i) std::signal(kEndingSignals[i], earlier_handlers[i]);
}

bool Interruptions::happened() const { return interrupted; }

CrocResult run_croc(const Interruptions& interruptions, std::vector<std::string> arguments,
                    const std::string& code, const fs::path& folder, bool quiet) {
  std::string program = croc_path();
  std::vector<char*> words{program.data()};
  for (std::string& word : arguments) words.push_back(word.data());
  words.push_back(nullptr);
  const Descriptor nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
  const Descriptor output(quiet ? memfd_create("croc", MFD_CLOEXEC)
                                : fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0));
  std::signal(SIGCHLD, SIG_DFL);  // if it is ignored, there is no status to wait for

  const pid_t child = fork();
  if (child < 0) throw Error(fmt::format("cannot start croc: {}", std::strerror(errno)));
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setenv("CROC_SECRET", code.c_str(), 1);  // any user can read a command line
    dup2(nothing.get(), STDIN_FILENO);
    dup2(output.get(), STDOUT_FILENO);
    dup2(output.get(), STDERR_FILENO);
    if (chdir(folder.c_str()) == 0) execv(words[0], words.data());
    std::perror(words[0]);
    _exit(127);
  }
  running_croc = child;
  if (interruptions.happened()) kill(child, SIGKILL);
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  running_croc = 0;

  if (interruptions.happened()) return {false, "it was interrupted"};
  if (WIFSIGNALED(status)) return {false, fmt::format("croc was ended by signal {}", WTERMSIG(status))};
  if (status == 0) return {true};
  const std::string said =
      quiet && lseek(output.get(), 0, SEEK_SET) == 0 ? last_line(read_to_end(output.get())) : "";
  return {false, said.empty() ? fmt::format("croc exited with status {}", WEXITSTATUS(status))
                              : "croc says: " + said};
}

}  // namespace snaptrace
