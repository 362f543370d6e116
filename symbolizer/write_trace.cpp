// Saves a trace, with the chunks that were added to it in memory.
#include "symbolizer/additions.h"
#include "symbolizer/atomic_file.h"
#include "symbolizer/symbolizer.h"

namespace snaptrace {

void write_trace(const Trace& trace, const std::string& path, bool source) {
  AtomicFile file(path);
  ChunkEncoder encoder;
  const auto write = [&](ChunkKind kind, std::string_view message) {
    std::string framed;
    encoder.append(framed, kind, message);
    file.write(framed);
  };

  file.write(encode_preamble());
  bool ended = false;
  for (const Chunk& chunk : trace.file.chunks()) {
    const ChunkKind kind = chunk.header.kind;
    ended |= kind == ChunkKind::kEnd;
    if (kind == ChunkKind::kSymbols) {
      // Only the warnings that still hold are kept, at the end.
      pb::Symbols record;
      trace.file.parse(chunk, record);
      record.clear_warnings();
      if (!record.frames().empty()) write(kind, record.SerializeAsString());
    } else if (kind == ChunkKind::kFile && !source) {
      pb::File record;
      trace.file.parse(chunk, record);
      record.clear_text();
      record.clear_lines();
      write(kind, record.SerializeAsString());
    } else {
      file.write(trace.file.framed(chunk));
    }
  }
  if (!ended) write(ChunkKind::kEnd, encode_end("this copy was made while the program was still running"));
  if (trace.symbolized) file.write(warnings_chunk(trace.symbol_warnings));
  file.commit();
}

}  // namespace snaptrace
