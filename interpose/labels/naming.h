// Gives each module its path within its model, and labels parameters, buffers, gradients and optimizer state.
// A label holds for the whole life of its block.
#pragma once

#include "interpose/inspect/models.h"

namespace snaptrace {

class Session;

namespace labels {

// Hold the GIL from before the inspection that found these, so that they are still alive; and the collector.
void name_and_label(Session& session, const inspect::Models& found);

// For the inspector: the root under which a module has been named, or null. Only the GIL's holder changes
// that.
Object model_of(const Session& session, Object module);

}  // namespace labels
}  // namespace snaptrace
