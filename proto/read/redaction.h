// Keeps out of a trace's copies what was masked as it was read, and what --no-source leaves out.
#pragma once

#include "proto/read/trace.h"

namespace snaptrace {

// Takes the program's arguments and its dicts' keys out of the trace in memory.
void drop_arguments_and_keys(Trace& trace);

// The chunk framed anew, to hold no more than the trace in memory does, and without `source` no source text.
// Nothing if it can be copied as it is. Throws Error if it is malformed.
std::optional<std::string> redacted_chunk(const Trace& trace, const Chunk& chunk, bool source);

}  // namespace snaptrace
