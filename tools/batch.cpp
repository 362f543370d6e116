// A window of threads that slides along the list of traces.
#include "tools/batch.h"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <deque>
#include <future>

#include "proto/error.h"
#include "tools/progress.h"
#include "tools/terminal.h"
#include "tools/text.h"

namespace snaptrace {
namespace {

// Schedulers give a job only some of a machine's cores.
size_t usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

void save(const Trace& trace) {
  if (trace.file.being_written() || trace.file.damaged()) return;
  write_trace(trace, trace.path);
  const bool took_ring = std::ranges::any_of(trace.file.chunks(), [](const Chunk& chunk) {
    return !chunk.on_disk && chunk.header.kind == ChunkKind::kEvents;
  });
  if (took_ring) unlink((trace.path + std::string(kRingSuffix)).c_str());
}

void add_symbols(Trace& trace, Symbolizer& symbolizer, BatchOptions::Symbols wanted) {
  if (wanted == BatchOptions::Symbols::kAsStored || trace.symbolized) return;
  try {
    symbolizer.symbolize(trace);
    if (wanted == BatchOptions::Symbols::kInPlace) save(trace);
  } catch (const Error& error) {
    warn(error.what());  // the figures are still good
  }
}

}  // namespace

std::vector<std::string> process_traces(const std::vector<std::string>& paths, const BatchOptions& options,
                                        const TraceWork& work) {
  Progress progress("Reading " + count_text(paths.size(), "trace"));
  const ProgressCallback within_trace = [&](uint64_t done, uint64_t total) {
    if (paths.size() == 1) progress.update(done, total);
  };
  SymbolizeOptions symbolize = options.symbolize;
  symbolize.progress = [&](size_t done, size_t total, std::string_view) { within_trace(done, total); };
  Symbolizer symbolizer(std::move(symbolize));

  std::vector<std::string> failures;
  const auto process = [&](const std::string& path) -> std::function<void()> {
    std::string failure;
    try {
      Trace trace = open_trace(path);
      add_symbols(trace, symbolizer, options.symbols);
      return work(trace, within_trace);
    } catch (const Error& error) {
      failure = error.what();
    } catch (const std::bad_alloc&) {
      failure = fmt::format("{}: not enough memory to read it", path);
    }
    return [&failures, failure] { warn(failures.emplace_back(failure)); };
  };

  const size_t width = usable_cores() + 1;
  std::deque<std::future<std::function<void()>>> running;
  for (size_t done = 0; done < paths.size(); ++done) {
    while (running.size() < width && done + running.size() < paths.size()) {
      running.push_back(std::async(std::launch::async, process, paths[done + running.size()]));
    }
    running.front().get()();
    running.pop_front();
    progress.update(done + 1, paths.size());
  }
  return failures;
}

}  // namespace snaptrace
