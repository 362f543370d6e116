// snaptrace-symbolize: makes traces self-contained, in place or as copies.
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/atomic_file.h"
#include "base/error.h"
#include "proto/snapshot/snapshot.h"
#include "symbolizer/symbolizer.h"
#include "tools/cli/command.h"
#include "tools/cli/options.h"
#include "tools/cli/source_setting.h"
#include "tools/cli/values.h"
#include "tools/render/printable.h"
#include "tools/render/terminal.h"
#include "tools/render/units.h"
#include "tools/system/staging_folder.h"
#include "tools/traces/inputs.h"
#include "tools/traces/outputs.h"
#include "tools/traces/pack.h"
#include "tools/traces/parallel.h"
#include "tools/traces/store.h"

namespace snaptrace {
namespace {

namespace fs = std::filesystem;

struct Settings {
  SymbolizeOptions options{.user_requested = true, .patient = true, .notice = warn};
  std::string output;
  bool no_source = false;
  bool all_runs = false;
  bool force = false;
};

struct Job {
  std::string input;
  std::string output;
};

std::string existing_path(const std::string& option, const std::string& path) {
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
  return {typed.substr(0, split), existing_path("--source-map", parse_path(typed.substr(split + 1)))};
}

std::vector<Job> plan(const std::vector<std::string>& traces, const std::string& output, bool force) {
  if (output.empty() && !unpacked_packs().empty())
    throw Error(unpacked_packs().front() + " is a pack; -o names a folder for its traces");
  require_no_input(output, {});
  std::error_code error;
  const bool folder =
      !output.empty() && (traces.size() > 1 || output.ends_with('/') || fs::is_directory(output, error));
  std::vector<Job> jobs;
  std::set<std::string> outputs;
  for (const std::string& trace : traces) {
    // A snapshot gets a trace beside it.
    const fs::path own =
        has_snapshot_suffix(trace) ? fmt::format("{}{}", snapshot_stem(trace), kTraceSuffix) : trace;
    const std::string target = folder ? (fs::path(output) / own.filename()).string() : output;
    jobs.push_back({trace, output.empty() ? own.string() : target});
    if (output.empty() && own != trace && fs::exists(own, error))
      throw Error(
          fmt::format("{} exists already; -o names another file for the trace of {}", own.native(), trace));
    if (folder && !outputs.insert(target).second)
      throw Error("two traces would both be written to " + target);
    if (!output.empty() && !fs::equivalent(trace, target, error)) require_replaceable(target, force, trace);
  }
  if (folder && !fs::create_directories(output, error) && error) {
    throw Error(fmt::format("cannot make the folder {}: {}", output, error.message()));
  }
  return jobs;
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
    embedded += file.has_text();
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
    std::vector<std::string> inputs(jobs_.size());
    std::ranges::transform(jobs_, inputs.begin(), &Job::input);
    return in_parallel(inputs, progress_, [this](size_t i) { return process(jobs_[i]); }).empty() ? kFine
                                                                                                  : kFailed;
  }

 private:
  SymbolizeOptions with_progress(SymbolizeOptions options) {
    options.source = source_;
    options.source_roots = source_roots();
    options.progress = [this](size_t done, size_t total) {
      if (jobs_.size() == 1) progress_.update(done, total);
    };
    return options;
  }

  std::function<void()> process(const Job& job) {
    Trace trace = open_trace(job.input);
    std::error_code error;
    const bool in_place = fs::equivalent(job.input, job.output, error);
    if (in_place) check_replaceable(trace);
    if (!in_place) Replay(trace).play_to();  // finds damage in the events, before anything is added after it
    if (!trace.problem.empty()) warn(fmt::format("{}: {}", job.input, trace.problem));
    std::optional<StagingFolder> staging;
    if (trace.file.damaged()) {
      // Its tables may have rows from the rejected chunks, to which the copy must not refer.
      const std::string readable =
          staging.emplace(fs::temp_directory_path()).path() / fs::path(job.input).filename();
      write_trace(trace, readable, source_);
      trace = open_trace(readable);
    }

    symbolizer_.symbolize(trace);
    const bool wrote = store_trace(trace, job.output, source_);
    return [this, log = is_stream(job.output) ? stderr : stdout, warnings = trace.symbol_warnings,
            line = fmt::format("{}: {}; {}{}\n", printable(job.output), summary(trace),
                               source_ ? source_summary(trace) : "no source",
                               wrote ? "" : " (nothing to add)")] {
      for (const std::string& warning : warnings) {
        if (warned_.insert(warning).second) warn(warning);  // the ranks of a job all have the same ones
      }
      write_text(log, line);
    };
  }

  bool source_;
  std::vector<Job> jobs_;
  Progress progress_{"symbolizing"};
  Symbolizer symbolizer_;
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
                              "Write here instead of in place; a folder if there are several traces",
                              s.output),
                  force_option(s.force),
                  {"--debug-dir", "DIR", "Look here too for debug files and moved binaries; may be repeated",
                   [&s](const std::string& typed) { s.options.debug_dirs.push_back(debug_dir(typed)); }},
                  {"--source-map", "OLD=NEW", "Read source that was under OLD from NEW; may be repeated",
                   [&s](const std::string& typed) { s.options.source_map.push_back(source_mapping(typed)); }},
                  no_source_option(s.no_source),
                  source_root_option(),
                  all_runs_option(s.all_runs)},
      .run = [&s](const std::vector<std::string>& operands) {
        return Batch(s, plan(find_traces(operands, s.all_runs), s.output, s.force)).run();
      }};
}

}  // namespace
}  // namespace snaptrace

int main(int argc, char** argv) {
  snaptrace::Settings settings;
  return snaptrace::command_main(snaptrace::symbolize_command(settings), argc, argv);
}
