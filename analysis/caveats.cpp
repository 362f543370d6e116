// Gathers a trace's problem, losses, notes and warnings.
#include "analysis/caveats.h"

#include <fmt/core.h>

#include "analysis/op_graph.h"

namespace snaptrace {

std::vector<std::string> caveats(const Trace& trace) {
  std::vector<std::string> all;
  if (!trace.problem.empty()) all.push_back("incomplete: " + trace.problem);
  if (trace.lost_events > 0) {
    all.push_back(fmt::format("incomplete: {} events were lost while recording, so the figures are not exact",
                              trace.lost_events));
  }
  for (const Note& note : trace.notes) all.push_back(note.text);
  if (has_ops(trace)) all.emplace_back("--torch ops can move the peak slightly; --torch modules does not");
  all.insert(all.end(), trace.symbol_warnings.begin(), trace.symbol_warnings.end());
  for (const auto& [path, file] : trace.files) {
    if (!file.changed) continue;
    all.push_back(fmt::format("{} was edited after the program started, so its lines may not match", path));
  }
  return all;
}

}  // namespace snaptrace
