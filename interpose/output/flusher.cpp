// The flusher's loop.
#include "interpose/output/flusher.h"

#include "interpose/output/file_capture.h"

namespace snaptrace {
namespace {

constexpr int kIntervalMilliseconds = 50;
constexpr uint64_t kCheckpointEvents = 1 << 19;
// A checkpoint may add no more than one row for this many events.
constexpr uint64_t kEventsPerCheckpointRow = 16;

}  // namespace

int Flusher::run(const std::atomic<bool>& stop) {
  for (uint32_t seen = ring_.work().value(); !stop && error_ == 0;) {
    drain(ring_.head());
    ring_.work().wait(seen, kIntervalMilliseconds);
    seen = ring_.work().value();
  }
  // Other threads may be between taking a slot and publishing it, and may never get further.
  const uint64_t end = ring_.head();
  for (int naps = 0; !drain(end) && error_ == 0; ++naps) {
    if (naps < 50) {
      ring_.work().wait(ring_.work().value(), 1);
    } else {
      ++progress_.position;
    }
  }
  write_checkpoint();
  encoder_.append(out_, ChunkKind::kEnd, encode_end(""));
  write_out();
  return error_;
}

bool Flusher::drain(uint64_t end) {
  while (error_ == 0 && (progress_.position < end || progress_.lost_events != ring_.lost_events())) {
    const uint64_t start = progress_.position;
    take_batch(std::min(end, start + std::min(ring_.view().capacity() / 4, limits::kEventsPerChunk)));
    if (progress_.position == start && progress_.lost_events == ring_.lost_events()) return false;
    write_batch();
    const LedgerState& state = ledger_.state();
    const uint64_t rows = state.blocks.size() + state.sites.size();
    if (state.now.events - checkpointed_events_ >=
        std::max(kCheckpointEvents, rows * kEventsPerCheckpointRow)) {
      write_checkpoint();
    }
  }
  return true;
}

void Flusher::take_batch(uint64_t end) {
  const RingView view = ring_.view();
  uint64_t position = progress_.position;
  while (position < end) {
    const uint8_t kind = view.kind_at(position);
    if (RingView::is_event(kind)) {
      events_.push_back(view.event_at(position++, kind, latest_));
    } else if (kind == raw(SlotKind::kDefinitions)) {
      position += view.message_at(position, definitions_);
    } else if (kind == raw(SlotKind::kRequest)) {
      message_.clear();
      position += view.message_at(position, message_);
      take_request(message_);
    } else if (kind == raw(SlotKind::kMore)) {
      ++position;  // of a message whose first slot was given up on
    } else {
      break;
    }
  }
  progress_.position = position;
}

void Flusher::take_request(std::string_view request) {
  const std::optional<std::string> file = capture_file(Capture(request[0]), std::string(request.substr(1)));
  if (file) encoder_.append(out_, ChunkKind::kFile, *file);
  write_out();
}

void Flusher::write_batch() {
  if (!definitions_.empty()) encoder_.append(out_, ChunkKind::kDefinitions, definitions_);
  progress_.lost_events = ring_.lost_events();
  message_.clear();
  encode_events(message_, events_, progress_);
  encoder_.append(out_, ChunkKind::kEvents, message_);
  write_out();
  // Only now: until the kernel has the bytes, the ring is what survives a kill.
  if (error_ == 0) ring_.release(progress_.position);

  for (const SiteKey& site : defined_sites(definitions_)) ledger_.add_site(site);
  for (const Event& event : events_) ledger_.apply(event);
  definitions_.clear();
  events_.clear();
}

void Flusher::write_checkpoint() {
  checkpointed_events_ = ledger_.state().now.events;
  encode_checkpoint(ledger_.state(), [&](ChunkKind kind, std::string_view message) {
    encoder_.append(out_, kind, message);
    if (out_.size() >= 1 << 16) write_out();
    ring_.show_progress();
  });
  write_out();
}

void Flusher::write_out() {
  if (error_ == 0) error_ = file_.append(out_);
  out_.clear();
  ring_.show_progress();
}

}  // namespace snaptrace
