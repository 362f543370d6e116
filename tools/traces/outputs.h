// Decides whether a command may write to the file that -o names.
#pragma once

#include <string>

#include "tools/cli/command.h"

namespace snaptrace {

// The variable must outlive the command.
Option force_option(bool& force);

// Throws Error unless the path is new, an empty file, a stream, or what some release of snaptrace wrote
// there. `force` allows any file. A run's own trace cannot be made again, so it gives way only to a copy of
// itself: `copied` is the trace of which the output is a copy, if it is one.
void require_replaceable(const std::string& path, bool force, const std::string& copied = {});

// These add a mark by which require_replaceable knows a picture that Graphviz drew for us.
std::string marked_png(std::string png);
std::string marked_pdf(std::string pdf);

}  // namespace snaptrace
