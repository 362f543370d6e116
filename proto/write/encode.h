// Writes the schema's messages with protozero, because the recorder cannot link libprotobuf.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ledger/ledger.h"
#include "proto/format.h"
#include "proto/records.h"

struct ZSTD_CCtx_s;

namespace snaptrace {

// The magic and the format version.
std::string encode_preamble();

// Compresses messages and frames them as chunks.
class ChunkEncoder {
 public:
  ChunkEncoder();
  // The message must be within limits::kChunkBytes.
  void append(std::string& out, ChunkKind kind, std::string_view message);

 private:
  std::unique_ptr<ZSTD_CCtx_s, size_t (*)(ZSTD_CCtx_s*)> context_;
};

struct Header {
  uint32_t pid = 0;
  uint32_t parent_pid = 0;
  std::string host;
  std::vector<std::string> command;
  std::string directory;
  uint64_t start_unix_micros = 0;
  std::string run_id;
  std::optional<uint32_t> rank;
  std::optional<uint32_t> local_rank;
  std::optional<uint32_t> world_size;
  std::string job_id;
  std::vector<std::pair<std::string, std::string>> environment;
  std::string recorder_version;
  uint64_t nonce = 0;
  bool excerpt = false;
  bool worker = false;
  std::string snapshot;
};
std::string encode_header(const Header& header);

// Each appends one definition to a Definitions message. Such messages can be joined end to end.
void define(std::string& out, StringId id, std::string_view text);
void define(std::string& out, BinaryId id, const Binary& binary);
void define(std::string& out, FrameId id, const Frame& frame);
void define(std::string& out, StackId id, const Stack& stack);
void define(std::string& out, ThreadId id, const Thread& thread);
void define(std::string& out, HeapId id, const Heap& heap);
void define(std::string& out, LabelId id, const Label& label);
void define(std::string& out, SiteId id, const Site& site);
void define(std::string& out, const BinaryChange& change);
void define(std::string& out, const Device& device);
void define(std::string& out, const Note& note);
void define_fact(std::string& out, std::string_view key, std::string_view value);

// Tells the flusher's ledger what it needs of a Definitions message that define() wrote.
void define_in(Ledger& ledger, std::string_view definitions);

// How far the trace has caught up with the ring.
struct RingProgress {
  uint64_t position = 0;
  uint64_t lost_events = 0;
};

// Takes at most limits::kEventsPerChunk events, whose times must not fall.
void encode_events(std::string& out, std::span<const Event> events, RingProgress progress);

// Hands each chunk of the checkpoint to `emit`.
void encode_checkpoint(const LedgerState& state,
                       const std::function<void(ChunkKind, std::string_view)>& emit);

// Masks the secrets in `text`. `hash` is of the file as it is, so that it can be known again.
std::string encode_file(std::string_view path, uint64_t hash, std::optional<std::string_view> text,
                        bool changed);
std::string encode_overview(const Overview& overview);
std::string encode_end(std::string_view problem);

}  // namespace snaptrace
