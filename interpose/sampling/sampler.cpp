// Takes samples, and tells those that are exact from those that raced with a CUDA call.
#include "interpose/sampling/sampler.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>

#include "interpose/sampling/sampling.h"
#include "interpose/startup.h"

namespace snaptrace {
namespace {

constexpr int kPatienceMilliseconds = 500;
constexpr Micros kBetweenFailureSamples = 20'000;
// A sample that raced may have missed part of a module, so this many more are charged for it too.
constexpr int kMostRacedLoads = 3;

// A forked child inherits this, along with NVML's descriptors and locks, which it must leave alone.
std::atomic<bool> nvml_claimed{false};

EventKind sample_kind(bool raced, bool loaded) {
  if (loaded) return raced ? EventKind::kRacedLoadSample : EventKind::kLoadSample;
  return raced ? EventKind::kRacedSample : EventKind::kSample;
}

}  // namespace

Sampler::Sampler(Output& output, Micros start, Micros interval)
    : output_(output),
      start_(start),
      interval_milliseconds_(static_cast<int>(std::min<Micros>(interval / 1000, INT_MAX))),
      off_(interval == 0 || nvml_claimed) {}

void Sampler::watch(HeapId heap, std::string_view raw_uuid, bool has_context) {
  {
    const std::lock_guard lock(mutex_);
    ++loads_;  // before the thread can see the GPU, so that its very first sample is charged to the context
    Watched& gpu = watched_[heap];
    gpu = {uuid_text(raw_uuid), gpu.has_context || has_context};
  }
  if (started_.exchange(true)) return;
  nvml_claimed = true;
  std::atexit(sampling::stop);
  const auto run_thread = [](void* argument) -> void* {
    auto* self = static_cast<Sampler*>(argument);
    self->output_.count_this_thread();
    try {
      self->run();
    } catch (const std::bad_alloc&) {
      self->in_nvml_ = false;
    }
    self->off_ = true;
    self->progress_.raise();
    // Having been counted, it must stay as long as the keeper, but not keep the process alive after it.
    while (!self->output_.ring().closed()) self->wake_.wait(self->wake_.value(), kPatienceMilliseconds);
    return nullptr;
  };
  if (start_thread(run_thread, this) != 0) off_ = true;
}

void Sampler::note_loading() {
  ++loads_;
  // However many modules load, they bring forward one sample in each interval.
  if (load_may_wake_.exchange(false)) wake_.raise();
}

void Sampler::sample_now() {
  wake_.raise();
  const uint32_t ticket = wake_.value();
  for (;;) {
    const uint32_t seen = progress_.value();
    if (off_ || static_cast<int32_t>(served_ - ticket) >= 0 || stuck_at_ == seen) return;
    if (!progress_.wait(seen, kPatienceMilliseconds)) stuck_at_ = seen;
  }
}

void Sampler::sample_for_failure() {
  if (read_clock(CLOCK_MONOTONIC) < next_failure_sample_) return;
  sample_now();
  next_failure_sample_ = read_clock(CLOCK_MONOTONIC) + kBetweenFailureSamples;
}

void Sampler::stop() {
  // Pairs with in_nvml(): each side announces itself and then looks for the other.
  if (off_.exchange(true)) return;
  const uint32_t seen = progress_.value();
  if (in_nvml_) progress_.wait(seen, 2 * kPatienceMilliseconds);
}

template <typename Work>
void Sampler::in_nvml(Work work) {
  const ForkGate gate;  // or a child would inherit NVML's locks, or the loader's, held
  in_nvml_ = true;
  if (!off_) work();
  in_nvml_ = false;
}

void Sampler::run() {
  prctl(PR_SET_NAME, "snaptrace-nvml");
  std::optional<Nvml> nvml;
  in_nvml([&] {
    nvml = Nvml::load();
    if (nvml) std::atexit(sampling::stop);  // again, so as to run before the handlers that NVML registered
  });
  if (!nvml) return;
  std::map<HeapId, History> histories;
  while (!off_ && !output_.ring().closed()) {
    const uint32_t ticket = wake_.value();
    std::unique_lock lock(mutex_);
    const std::map<HeapId, Watched> watched = watched_;
    lock.unlock();
    for (const auto& [heap, gpu] : watched) sample(*nvml, heap, gpu, histories[heap]);
    served_ = ticket;
    progress_.raise();
    if (!wake_.wait(ticket, interval_milliseconds_)) load_may_wake_ = true;
  }
}

Sampler::Reading Sampler::read(const Nvml& nvml, const Watched& gpu, History& history) {
  Reading reading;
  if (!history.handle) history.handle = nvml.find(gpu.uuid);
  if (!history.handle) return reading;
  const std::optional<NvmlMemory> memory = nvml.memory(*history.handle);
  if (memory) reading.device = memory->used;
  const std::optional<std::vector<NvmlProcess>> processes = nvml.processes(*history.handle);
  if (!processes) return reading;
  const auto own = std::ranges::find(*processes, static_cast<uint32_t>(getpid()), &NvmlProcess::pid);
  if (own == processes->end()) {
    // Either we hold nothing there, or this is a container and the list has the host's PIDs.
    if (history.listed || !gpu.has_context) reading.process = Bytes{};
  } else if (own->used && (!memory || *own->used <= memory->total)) {
    history.listed = true;
    reading.process = own->used;
  }
  return reading;
}

void Sampler::sample(const Nvml& nvml, HeapId heap, const Watched& gpu, History& history) {
  // Every call that the reading can reflect is thus recorded between the previous sample and this one.
  const Traffic::Counts calls = traffic_.begun();
  if (!traffic_.outlast(calls)) return;
  Reading reading;
  in_nvml([&] { reading = read(nvml, gpu, history); });
  if (reading == Reading{} || !traffic_.outlast(traffic_.begun())) return;
  const uint64_t loads = loads_;
  const bool loaded = loads != history.loads && reading.process;  // or else it has nothing to charge
  // After a call, the same figures say something new: that the driver had the memory at hand.
  if (!loaded && history.reading == reading && history.calls == calls) return;

  output_.ring().offer([&] {
    // Asked with our slot in hand, so that a call that begins later is also recorded later.
    const bool raced = traffic_.begun() != calls;
    history.reading = raced ? std::nullopt : std::optional(reading);
    history.calls = calls;
    if (loaded && (!raced || ++history.raced_loads > kMostRacedLoads)) {
      history.loads = loads;
      history.raced_loads = 0;
    }
    return Event{sample_kind(raced, loaded), raw(heap), read_clock(CLOCK_MONOTONIC) - start_,
                 or_unknown(reading.device), or_unknown(reading.process)};
  });
}

}  // namespace snaptrace
