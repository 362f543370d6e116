// Keeps a trace under its size cap, by copying all but its oldest events to a file that replaces it.
//
// The old file stays whole, and is still appended to, until the copy has caught up and is renamed over
// it. So a kill loses nothing, the program never waits for a whole copy, and both must fit in the cap.
#pragma once

#include <optional>
#include <vector>

#include "interpose/output/trace_file.h"
#include "proto/format.h"

namespace snaptrace {

class Trimmer {
 public:
  // `budget` is for the trace and its copy together. The file holds its header and nothing more.
  Trimmer(TraceFile& file, uint64_t budget);

  // Hears of each chunk before it is written, with its framing.
  void add(ChunkKind kind, size_t bytes);
  // Checkpoints must be close enough together that a trim finds one about where it wants to cut.
  bool wants_checkpoint() const { return size_ - checkpoint_end_ >= budget_ / 12; }
  bool wants_trim() const { return !copy_ && !checkpoints_.empty() && size_ >= budget_ / 20 * 11; }
  // True once what may not be dropped has forced the budget up.
  bool overflowed() const { return overflowed_; }

  // These return 0 or an errno. All chunks that were added must have been written.
  int begin(std::string_view overview_chunk);
  // Copies a little more, if a trim is under way.
  int step();
  bool busy() const { return copy_.has_value(); }
  void abandon();

 private:
  struct Range {
    uint64_t start;
    uint64_t end;
  };

  uint64_t kept_before(uint64_t offset) const;
  int finish();

  TraceFile& file_;
  uint64_t budget_;
  uint64_t size_;
  bool overflowed_ = false;
  std::vector<Range> kept_;            // the header, definitions and source text
  std::vector<uint64_t> checkpoints_;  // where each begins
  uint64_t checkpoint_end_ = 0;
  bool in_checkpoint_ = false;

  std::optional<TraceFile> copy_;
  std::vector<Range> to_copy_;  // last first; the one at the front has no end
  std::string overview_;
  uint64_t cut_ = 0;
};

}  // namespace snaptrace
