// The thread that `snaptrace attach` has a debugger start in a job. All the work is done here, once the
// debugger has gone. Python may end the thread at its own end, so nothing on its stack has a destructor.
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <cstdio>

#include "interpose/core/recorder.h"
#include "interpose/helper/boot.h"
#include "interpose/late/adoption.h"
#include "interpose/late/recording.h"
#include "proto/attachment.h"

namespace snaptrace {
namespace {

constexpr int kLooksPerSecond = 50;

char meeting[PATH_MAX];
char traces[PATH_MAX];
std::atomic<bool> is_attached{false};

struct Inside {
  char path[PATH_MAX + 16];

  explicit Inside(const char* name) { std::snprintf(path, sizeof path, "%s/%s", meeting, name); }
};

// False if it failed.
bool tell_helper(const char* function) {
  if (!boot::is_possible()) return true;
  const int gil = py.take_gil();
  const bool succeeded = boot::call(function);
  py.give_gil_back(gil);
  return succeeded;
}

void wait_to_stop() {
  timespec touched{};
  for (int silent = 0; silent < attachment::kSilentSeconds * kLooksPerSecond && recording_identity();
       ++silent) {
    struct stat status {};
    if (stat(meeting, &status) != 0 || access(Inside(attachment::kStop).path, F_OK) == 0) return;
    if (status.st_mtim.tv_sec != touched.tv_sec) silent = 0;
    touched = status.st_mtim;
    usleep(1'000'000 / kLooksPerSecond);
  }
}

void* serve_attachment(void*) {
  prctl(PR_SET_NAME, "snaptrace-join");
  if (late::start(traces) == 0) {
    if (!tell_helper("attach")) adoption::note_failure();
    late::settle();
    mkdir(Inside(attachment::kRecording).path, 0700);
    wait_to_stop();
    tell_helper("leave");
    late::stop();
  }
  const Inside ended(attachment::kEnded);
  is_attached = false;
  mkdir(ended.path, 0700);
  return nullptr;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] int snaptrace_attach(const char* folder) {
  const std::string_view path = folder;
  if (path.size() >= PATH_MAX) return ENAMETOOLONG;
  if (is_preloaded() || recording_identity() || is_attached.exchange(true)) return EBUSY;
  meeting[path.copy(meeting, path.size())] = 0;
  traces[path.copy(traces, path.rfind('/') + 1)] = 0;
  const int error = access(traces, W_OK) != 0 || access(meeting, W_OK) != 0
                        ? errno
                        : start_thread(serve_attachment, nullptr);
  if (error != 0) is_attached = false;
  return error;
}

}  // namespace snaptrace
