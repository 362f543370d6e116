// Narrows the summary to what was asked for, and says when that leaves nothing.
#include "tools/report/report.h"

#include <fmt/format.h>

#include "analysis/jax_pool.h"
#include "tools/describe.h"
#include "tools/describe_tensors.h"
#include "tools/text.h"

namespace snaptrace {

std::vector<std::string> report_hints(const Frames& frames, const Summary& summary) {
  std::vector<std::string> hints;
  for (const HeapSummary& row : summary.heaps) {
    const Holding* pool = find_jax_pool(frames, row.peak.holdings);
    if (!pool) continue;
    hints.push_back(fmt::format("JAX reserved {} of {} in one block, which hides the buffers inside it. {}",
                                size_text(pool->usage.bytes),
                                device_name(frames.trace().heaps[row.id].device), kJaxPoolAdvice));
  }
  return hints;
}

Summary asked_summary(Trace& trace, const ReportOptions& options, const ProgressCallback& progress) {
  Summary summary = summarize(trace, options.when, progress);
  std::vector<std::string> left_out;
  std::erase_if(summary.heaps, [&](const HeapSummary& row) {
    if (options.heaps.admits(trace.heaps[row.id])) return false;
    left_out.push_back(heap_title(trace.heaps[row.id]));
    return true;
  });
  if (summary.heaps.empty() && !left_out.empty()) {
    warn(fmt::format("{}: no heap matches; it has {}", trace.path, fmt::join(left_out, ", ")));
  }
  const When& when = options.when;
  if ((when.kind == When::Kind::kOom && summary.ooms.empty()) ||
      (when.kind == When::Kind::kTime && (when.time < summary.start.time || when.time > summary.last.time))) {
    warn(fmt::format("{}: {}", trace.path, missing_moment(when, summary.start, summary.last)));
  }
  return summary;
}

std::string render_report(Trace& trace, const ReportOptions& options, const ProgressCallback& progress) {
  Summary summary = asked_summary(trace, options, progress);
  if (options.by == GroupBy::kModule || options.by == GroupBy::kCategory) {
    warn_if_unnamed(trace);
    if (!attribute(trace, summary, progress)) warn_of_dropped_moment(trace);
  }
  if (options.by == GroupBy::kRegion && trace.labels.size() == 1) {
    warn(fmt::format("{}: it has no regions; they come from snaptrace.region(), snaptrace.h or NVTX",
                     trace.path));
  }
  const Frames frames(trace);
  return options.format == Format::kJson ? report_json(frames, summary, options)
                                         : report_text(frames, summary, options);
}

}  // namespace snaptrace
