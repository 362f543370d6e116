// Saves a trace, with the chunks that were added to it in memory.
#include <algorithm>

#include "base/atomic_file.h"
#include "base/error.h"
#include "proto/read/events.h"
#include "proto/read/redaction.h"
#include "symbolizer/additions.h"
#include "symbolizer/symbolizer.h"

namespace snaptrace {
namespace {

// A chunk to copy, or else one that was framed anew.
struct Piece {
  const Chunk* kept = nullptr;
  std::string framed;
};

// The recorder writes what it has twenty times a second. Joined, those chunks compress three times as well,
// since each step of a loop repeats the one before.
class EventJoiner {
 public:
  EventJoiner(const Trace& trace, std::vector<Piece>& pieces) : trace_(trace), pieces_(pieces) {}

  // False if the chunk is to be kept as it is.
  bool take(const Chunk& chunk) {
    constexpr size_t kSmallChunk = 1 << 17;
    if (chunk.header.kind != ChunkKind::kEvents || chunk.header.raw_bytes > kSmallChunk) return false;
    RingProgress progress;
    try {
      progress = read_events(trace_, chunk, read_);
    } catch (const Error&) {
      return false;
    }
    // One from a later release may have more in it than we read.
    if (encoded(read_, progress).size() != chunk.header.raw_bytes) return false;
    if (joined_.size() + read_.size() > limits::kEventsPerChunk) finish();
    joined_.insert(joined_.end(), read_.begin(), read_.end());
    progress_ = progress;
    return true;
  }

  void finish() {
    if (progress_)
      encoder_.append(pieces_.emplace_back().framed, ChunkKind::kEvents, encoded(joined_, *progress_));
    joined_.clear();
    progress_.reset();
  }

 private:
  static std::string encoded(std::span<const Event> events, RingProgress progress) {
    std::string message;
    encode_events(message, events, progress);
    return message;
  }

  const Trace& trace_;
  std::vector<Piece>& pieces_;
  ChunkEncoder encoder_;
  std::vector<Event> read_;
  std::vector<Event> joined_;
  std::optional<RingProgress> progress_;
};

// All that follows the header and the summary.
std::vector<Piece> body_of(const Trace& trace, bool source) {
  std::vector<Piece> pieces;
  ChunkEncoder encoder;
  const auto add = [&](ChunkKind kind, std::string_view message) {
    encoder.append(pieces.emplace_back().framed, kind, message);
  };
  EventJoiner joiner(trace, pieces);
  bool ended = false;
  for (const Chunk& chunk : std::span(trace.file.chunks()).subspan(1)) {
    if (joiner.take(chunk)) continue;
    joiner.finish();
    const ChunkKind kind = chunk.header.kind;
    ended |= kind == ChunkKind::kEnd;
    if (kind == ChunkKind::kSymbols) {
      // Only the warnings that still hold are kept, at the end.
      pb::Symbols record;
      trace.file.parse(chunk, record);
      record.clear_warnings();
      if (!record.frames().empty()) add(kind, record.SerializeAsString());
    } else if (kind != ChunkKind::kSummary && kind != ChunkKind::kHeader) {
      std::optional<std::string> redacted = redacted_chunk(trace, chunk, source);
      pieces.push_back(redacted ? Piece{nullptr, std::move(*redacted)} : Piece{&chunk});
    }
  }
  joiner.finish();
  if (!ended) add(ChunkKind::kEnd, encode_end("this copy was made while the program was still running"));
  if (trace.symbolized) pieces.push_back({nullptr, warnings_chunk(trace.symbol_warnings)});
  return pieces;
}

}  // namespace

void write_trace(Trace& trace, const std::string& path, bool source, const StoredSummary* summary) {
  AtomicFile file(path);
  if (!source) drop_arguments_and_keys(trace);
  const std::vector<Piece> body = body_of(trace, source);
  file.write(encode_preamble());
  const auto is_header = [](const Chunk& chunk) { return chunk.header.kind == ChunkKind::kHeader; };
  const std::vector<Chunk>& chunks = trace.file.chunks();
  const Chunk& header = *std::find_if(chunks.rbegin(), chunks.rend(), is_header);
  file.write(redacted_chunk(trace, header, source).value_or(trace.file.framed(header)));
  if (summary) {
    uint64_t bytes = 0;
    for (const Piece& piece : body) {
      bytes += piece.kept ? sizeof(ChunkHeader) + piece.kept->header.stored_bytes : piece.framed.size();
    }
    file.write(summary_chunk(*summary, bytes));
  }
  for (const Piece& piece : body) file.write(piece.kept ? trace.file.framed(*piece.kept) : piece.framed);
  file.commit();
}

}  // namespace snaptrace
