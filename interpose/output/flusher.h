// Moves what is in the ring into the trace, and keeps the ledger from which checkpoints are written.
#pragma once

#include "interpose/output/ring.h"
#include "interpose/output/trace_file.h"
#include "proto/encode.h"

namespace snaptrace {

class Flusher {
 public:
  Flusher(Ring& ring, TraceFile& file) : ring_(ring), file_(file) {}

  // Works until `stop` is set, then ends the trace. Returns 0, or the errno that stopped it early.
  int run(const std::atomic<bool>& stop);

 private:
  // Writes all that precedes `end`, or as much as has been published. True if it got there.
  bool drain(uint64_t end);
  void take_batch(uint64_t end);
  void take_request(std::string_view request);
  void write_batch();
  void write_checkpoint();
  void write_out();

  Ring& ring_;
  TraceFile& file_;
  ChunkEncoder encoder_;
  Ledger ledger_;
  RingProgress progress_;
  Micros latest_ = 0;
  uint64_t checkpointed_events_ = 0;
  int error_ = 0;

  std::vector<Event> events_;
  std::string definitions_;
  std::string message_;
  std::string out_;
};

}  // namespace snaptrace
