// Prints one entry for each trace, as text or as a JSON document of "processes".
#pragma once

#include <cstdio>

#include "tools/batch.h"
#include "tools/options.h"

namespace snaptrace {

// `render` gives a trace's text, or its JSON object. Returns kFailed if any trace could not be read.
ExitStatus print_each(std::FILE* stream, const std::vector<std::string>& paths, const BatchOptions& options,
                      Format format,
                      const std::function<std::string(Trace&, const ProgressCallback&)>& render);

}  // namespace snaptrace
