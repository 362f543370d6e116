// The lives of the keeper and the flusher.
#include "interpose/output/output.h"

#include <sys/mman.h>
#include <sys/prctl.h>

#include <bit>
#include <cstdlib>
#include <cstring>

#include "interpose/output/flusher.h"
#include "interpose/output/identity.h"
#include "interpose/startup.h"

namespace snaptrace {
namespace {

constexpr size_t kMostRingBytes = 4 << 20;
constexpr int kOpenMilliseconds = 2000;
constexpr int kKeeperMilliseconds = 100;

constinit thread_local bool is_keeper = false;

size_t ring_slots_within(Bytes cap) {
  return std::bit_floor(std::min<size_t>(kMostRingBytes, cap.value / 8)) / sizeof(RingSlot);
}

// A program whose main thread calls pthread_exit ends with its last thread, and ours must not count.
// Asked without opening a file: a dead main thread has no `exe`, and `task` has a link per thread.
bool only_our_threads_remain(nlink_t ours) {
  constexpr nlink_t kOtherLinks = 2 + 1;  // the folder's own, and the dead main thread
  char unused = 0;
  struct stat tasks {};
  return readlink("/proc/self/exe", &unused, 1) < 0 && errno == ENOENT &&
         stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink == kOtherLinks + ours;
}

}  // namespace

Output::Output(const Settings& settings)
    : settings_(settings),
      ring_slots_(ring_slots_within(settings.max_size)),
      header_(describe_environment()) {
  void* memory =
      mmap(nullptr, Ring::bytes_for(ring_slots_), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  const int error = start_thread(
      [](void* self) -> void* {
        static_cast<Output*>(self)->keep();
        return nullptr;
      },
      this);
  if (error == 0) {
    opened_.wait(0, kOpenMilliseconds);
  } else {
    error_ = error;
    warn(std::string("cannot start a thread (") + std::strerror(error) + "); the program runs on unrecorded");
  }
  if (void* mapped = offered_) {
    munmap(std::exchange(memory, mapped), Ring::bytes_for(ring_slots_));
    ring_is_in_file_ = true;
  }
  ring_.emplace(memory, ring_slots_, header_.nonce);
  if (error_ != 0) ring_->close(error_);
  ring_made_.raise();
}

void Output::keep() {
  is_keeper = true;
  prctl(PR_SET_NAME, "snaptrace");
  for (const std::string& warning : settings_.warnings) warn(warning);
  const auto run_flusher = [](void* argument) -> void* {
    auto* self = static_cast<Output*>(argument);
    try {
      self->error_ = self->flush();
    } catch (const std::bad_alloc&) {
      self->error_ = ENOMEM;
    }
    self->file_.close();
    self->flusher_ended_.raise();
    return nullptr;
  };
  if (const int error = start_thread(run_flusher, this)) {
    error_ = error;
  } else {
    for (bool ended = false, warned = false; !ended;) {
      ended = flusher_ended_.wait(0, kKeeperMilliseconds);
      if (overflowed_ && !std::exchange(warned, true)) warn(kOversizeText);
      if (!ended && only_our_threads_remain(threads_))
        std::exit(0);  // as glibc does when the last thread ends
    }
  }
  if (error_ != 0) {
    warn("cannot write " + (file_.path().empty() ? settings_.output : file_.path()) + " (" +
         std::strerror(error_) + "); the program runs on unrecorded");
  }
  opened_.raise();
  while (!ring_made_.wait(0, kKeeperMilliseconds)) continue;
  keeper_ended_.raise();
  ring_->close(error_);
}

int Output::flush() {
  prctl(PR_SET_NAME, "snaptrace-flush");
  const bool shared_descriptors = !leave_descriptor_table();
  describe_process(header_);
  std::string start = encode_preamble();
  ChunkEncoder().append(start, ChunkKind::kHeader, encode_header(header_));
  if (const int error = file_.create(settings_.output, file_stem(header_), shared_descriptors)) return error;
  if (const int error = file_.append(start)) {
    unlink(file_.path().c_str());
    return error;
  }
  offered_ = file_.map_ring(Ring::bytes_for(ring_slots_));
  opened_.raise();
  while (!ring_made_.wait(0, kKeeperMilliseconds)) continue;
  if (!ring_is_in_file_) file_.remove_ring();

  const int error =
      Flusher(*ring_, file_, settings_.max_size.value - Ring::bytes_for(ring_slots_), overflowed_).run(stop_);
  if (error == 0) file_.remove_ring();
  return error;
}

void Output::finish() {
  stop_ = true;
  if (is_keeper) {
    ring_->work().raise();
    flusher_ended_.wait(0, kOpenMilliseconds);
  } else {
    ring_->wait_for([&] { return keeper_ended_.value() != 0; });
  }
}

}  // namespace snaptrace
