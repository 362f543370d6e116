// Writes what a search for keepers has found into the trace. It runs once the inspector has ended.
#pragma once

#include "interpose/keepers/keepers.h"

namespace snaptrace {

class Session;

// Of PyTorch's heaps. Nothing if the flusher does not answer.
std::optional<inspect::BlockSizes> live_tensor_blocks(Session& session);

// Hold the GIL, since the lines come from the job's code objects.
void record_keepers(Session& session, const inspect::Keepers& keepers);

}  // namespace snaptrace
