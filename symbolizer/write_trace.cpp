// Saves a trace, with the chunks that were added to it in memory.
#include "proto/trace.pb.h"
#include "symbolizer/atomic_file.h"
#include "symbolizer/symbolizer.h"

namespace snaptrace {

void write_trace(const Trace& trace, const std::string& path, bool source) {
  AtomicFile file(path);
  ChunkEncoder encoder;
  file.write(encode_preamble());
  for (const Chunk& chunk : trace.file.chunks()) {
    if (source || chunk.header.kind != ChunkKind::kFile) {
      file.write(trace.file.framed(chunk));
      continue;
    }
    pb::File record;
    trace.file.parse(chunk, record);
    record.clear_text();
    record.clear_lines();
    std::string framed;
    encoder.append(framed, ChunkKind::kFile, record.SerializeAsString());
    file.write(framed);
  }
  file.commit();
}

}  // namespace snaptrace
