// snaptrace-symbolize: makes traces self-contained, in place or as copies.
#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <mutex>
#include <set>
#include <thread>

#include "proto/error.h"
#include "symbolizer/symbolizer.h"
#include "tools/command.h"
#include "tools/inputs.h"
#include "tools/progress.h"
#include "tools/terminal.h"
#include "tools/text.h"

namespace snaptrace {
namespace {

namespace fs = std::filesystem;

struct Settings {
  SymbolizeOptions options{.user_requested = true};
  std::string output;
  bool no_source = false;
  bool all_runs = false;
};

struct Job {
  std::string input;
  std::string output;
};

// A shell leaves the ~ in OLD=~/src and --debug-dir=~/debug as it is.
std::string existing_path(const std::string& option, std::string path) {
  const char* home = std::getenv("HOME");
  if (home && (path == "~" || path.starts_with("~/"))) path.replace(0, 1, home);
  std::error_code error;
  if (!fs::exists(fs::status(path, error)))
    throw Error(fmt::format("{}: {}: {}", option, path, error.message()));
  return path;
}

std::string debug_dir(const std::string& typed) {
  std::string path = existing_path("--debug-dir", typed);
  if (!fs::is_directory(path)) throw Error(fmt::format("--debug-dir: {} is not a folder", path));
  return path;
}

std::pair<std::string, std::string> source_mapping(const std::string& typed) {
  const size_t split = typed.find('=');
  if (split == typed.npos || split == 0 || split + 1 == typed.size()) {
    throw Error(fmt::format("--source-map takes OLD=NEW, such as /build/app=./app, not '{}'", typed));
  }
  return {typed.substr(0, split), existing_path("--source-map", typed.substr(split + 1))};
}

std::vector<Job> plan(const std::vector<std::string>& traces, const std::string& output) {
  std::error_code error;
  const bool folder =
      !output.empty() && (traces.size() > 1 || output.ends_with('/') || fs::is_directory(output, error));
  std::vector<Job> jobs;
  std::set<std::string> outputs;
  for (const std::string& trace : traces) {
    const std::string target = folder ? (fs::path(output) / fs::path(trace).filename()).string() : output;
    // A ring file lies beside the trace itself, not beside a link to it.
    const fs::path real = fs::is_symlink(trace, error) ? fs::canonical(trace, error) : fs::path();
    jobs.push_back({real.empty() ? trace : real.string(), output.empty() ? trace : target});
    if (folder && !outputs.insert(target).second)
      throw Error("two traces would both be written to " + target);
  }
  if (folder && !fs::create_directories(output, error) && error) {
    throw Error(fmt::format("cannot make the folder {}: {}", output, error.message()));
  }
  return jobs;
}

void check_replaceable(const Trace& trace) {
  if (trace.file.being_written()) {
    throw Error(trace.path + ": still being written; wait for the program to end, or write a copy with -o");
  }
  if (trace.file.damaged()) {
    throw Error(fmt::format("{}: {}; it is left as it is, and -o writes a copy of what can be read",
                            trace.path, trace.file.problem()));
  }
}

bool holds_source(const Trace& trace) {
  return std::ranges::any_of(trace.files,
                             [](const auto& file) { return file.second.text || !file.second.lines.empty(); });
}

std::string summary(const Trace& trace) {
  size_t native = 0;
  size_t named = 0;
  size_t with_lines = 0;
  trace.frames.for_each([&](FrameId id, const Frame& frame) {
    if (frame.kind != FrameKind::kNative) return;
    ++native;
    named += !trace.symbols[id].empty();
    with_lines += std::ranges::any_of(trace.symbols[id], [](const Location& at) { return at.line != 0; });
  });
  return fmt::format("{}, {} named, {} with lines", count_text(native, "native frame"), number_text(named),
                     number_text(with_lines));
}

std::string source_summary(const Trace& trace) {
  size_t embedded = 0;
  size_t changed = 0;
  for (const auto& [path, file] : trace.files) {
    embedded += file.text || !file.lines.empty();
    changed += file.changed;
  }
  return fmt::format("source from {}{}", count_text(embedded, "file"),
                     changed ? fmt::format(", {} changed since the run", number_text(changed)) : "");
}

class Batch {
 public:
  Batch(const Settings& settings, std::vector<Job> jobs)
      : source_(!settings.no_source), jobs_(std::move(jobs)), symbolizer_(with_progress(settings.options)) {}

  int run() {
    {
      std::vector<std::jthread> helpers;
      const size_t threads = std::min<size_t>(jobs_.size(), std::thread::hardware_concurrency());
      while (helpers.size() + 1 < threads) helpers.emplace_back([this] { work(); });
      work();
    }
    return failed_ ? kFailed : kFine;
  }

 private:
  SymbolizeOptions with_progress(SymbolizeOptions options) {
    options.source = source_;
    options.progress = [this](size_t done, size_t total, std::string_view) {
      if (jobs_.size() == 1) progress_.update(done, total);
    };
    return options;
  }

  void work() {
    for (size_t i = 0; (i = next_++) < jobs_.size();) {
      try {
        process(jobs_[i]);
      } catch (const std::exception& error) {
        warn(error.what());
        failed_ = true;
      }
      if (++done_ < jobs_.size()) progress_.update(done_, jobs_.size());
    }
  }

  void process(const Job& job) {
    Trace trace = open_trace(job.input);
    std::error_code error;
    const bool in_place = fs::equivalent(job.input, job.output, error);
    if (in_place) check_replaceable(trace);
    if (!trace.problem.empty()) warn(fmt::format("{}: {}", job.input, trace.problem));
    if (trace.file.damaged()) {
      // Its tables may have rows from the rejected chunks, to which the copy must not refer.
      write_trace(trace, job.output, source_);
      trace = open_trace(job.output);
    }
    const bool took_ring = std::ranges::any_of(trace.file.chunks(), [](const Chunk& chunk) {
      return !chunk.on_disk && chunk.header.kind == ChunkKind::kEvents;
    });

    symbolizer_.symbolize(trace);
    const bool write = !in_place || !trace.file.chunks().back().on_disk || (!source_ && holds_source(trace));
    if (write) write_trace(trace, job.output, source_);
    if (in_place && took_ring) fs::remove(job.input + std::string(kRingSuffix), error);

    for (const std::string& warning : trace.symbol_warnings) warn_once(warning);
    write_text(stdout,
               fmt::format("{}: {}; {}{}\n", printable(job.output), summary(trace),
                           source_ ? source_summary(trace) : "no source", write ? "" : " (nothing to add)"));
  }

  // The ranks of a job all have the same ones.
  void warn_once(const std::string& warning) {
    const std::lock_guard lock(mutex_);
    if (warned_.insert(warning).second) warn(warning);
  }

  bool source_;
  std::vector<Job> jobs_;
  Progress progress_{"symbolizing"};
  Symbolizer symbolizer_;
  std::atomic<size_t> next_ = 0;
  std::atomic<size_t> done_ = 0;
  std::atomic<bool> failed_ = false;
  std::mutex mutex_;
  std::set<std::string> warned_;
};

Command symbolize_command(Settings& s) {
  return {
      .name = "snaptrace-symbolize",
      .summary = "Add functions, lines and source text to traces, so that they read the same on any machine.",
      .operands = "[TRACE|DIR]...",
      .example =
          "snaptrace-symbolize traces/\n"
          "snaptrace-symbolize app.snaptrace --debug-dir dbg --source-map /build=. -o share.snaptrace",
      .options = {text_option("-o,--output", "PATH",
                              "write here instead of in place; a folder if there are several traces",
                              s.output),
                  {"--debug-dir", "DIR", "look here too for debug files and moved binaries; may be repeated",
                   [&s](const std::string& typed) { s.options.debug_dirs.push_back(debug_dir(typed)); }},
                  {"--source-map", "OLD=NEW", "read source that was under OLD from NEW; may be repeated",
                   [&s](const std::string& typed) { s.options.source_map.push_back(source_mapping(typed)); }},
                  flag_option("--no-source", "embed no source text, and remove what the trace has",
                              s.no_source),
                  flag_option("--all-runs", "take every run in a folder, not only the newest", s.all_runs)},
      .run = [&s](const std::vector<std::string>& operands) {
        return Batch(s, plan(find_traces(operands, s.all_runs), s.output)).run();
      }};
}

}  // namespace
}  // namespace snaptrace

int main(int argc, char** argv) {
  snaptrace::Settings settings;
  return snaptrace::command_main(snaptrace::symbolize_command(settings), argc, argv);
}
