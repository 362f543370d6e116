// The `export` command: chooses a format and the heaps, and feeds it the traces in order.
#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "base/error.h"
#include "base/quantity.h"
#include "proto/read/redaction.h"
#include "tools/cli/options.h"
#include "tools/cli/source_setting.h"
#include "tools/cli/values.h"
#include "tools/commands/export/exporter.h"
#include "tools/render/caveats.h"
#include "tools/render/names.h"
#include "tools/render/printable.h"
#include "tools/render/terminal.h"
#include "tools/render/units.h"
#include "tools/traces/batch.h"
#include "tools/traces/inputs.h"
#include "tools/traces/outputs.h"
#include "tools/traces/selection.h"

namespace snaptrace {

#define X(name) ExportFormat name##_format();
#include "export_formats.inc"
#undef X

namespace {

struct Settings {
  std::vector<ExportFormat> formats = {
#define X(name) name##_format(),
#include "export_formats.inc"
#undef X
  };
  const ExportFormat* format = nullptr;
  std::string output;
  ExportOptions options;
  std::vector<std::string> used;  // those of the options that not every format heeds
  HeapFilter heaps;
  bool all_runs = false;
  bool force = false;

  std::vector<std::string> format_names(const std::string& heeding = {}) const {
    std::vector<std::string> names;
    for (const ExportFormat& each : formats) {
      if (heeding.empty() || std::ranges::count(each.options, heeding) > 0) names.push_back(each.name);
    }
    return names;
  }
};

const ExportFormat& format_of(const Settings& settings) {
  if (settings.format) return *settings.format;
  const std::string suffix = lower_case(std::filesystem::path(settings.output).extension().string());
  for (const ExportFormat& format : settings.formats) {
    if (std::ranges::count(format.suffixes, suffix) > 0) return format;
  }
  throw Error(fmt::format("export needs --format, one of {}", fmt::join(settings.format_names(), ", ")));
}

void check(const Settings& settings, const ExportFormat& format, const std::vector<std::string>& paths) {
  for (const std::string& option : settings.used) {
    if (std::ranges::count(format.options, option) > 0) continue;
    throw Error(fmt::format("{} is for {}, not for {}", option,
                            fmt::join(settings.format_names(option), ", "), format.name));
  }
  if (format.one_heap && settings.heaps.names.size() > 1)
    throw Error(fmt::format("{} takes one --heap, since its readers would add them together", format.name));
  if (settings.output == "-" && format.binary && isatty(STDOUT_FILENO))
    throw Error(fmt::format("{} is binary and would garble the terminal; give -o FILE", format.name));
  require_other_file(settings.output, paths);
  if (settings.output != "-") require_replaceable(settings.output, settings.force);
}

// Leaves the summary the heaps that are to be exported. If none, says why.
std::string choose_heaps(const Trace& trace, const Settings& settings, bool one_name, Summary& summary) {
  if (summary.heaps.empty()) return why_empty(trace);
  const std::vector<HeapId> left_out = apply_filter(trace, settings.heaps, summary);
  if (summary.heaps.empty()) return no_match_text(trace, left_out);
  if (summary.missing) warn_of_missing_moment(trace, *summary.missing);
  if (!summary.has_selected) return "it lacks that moment";
  if (one_name) keep_heaps_named_as_main(trace, summary);
  return {};
}

int run(const Settings& settings, const std::vector<std::string>& operands) {
  if (settings.output.empty()) throw Error("export needs -o FILE, or -o - for standard output");
  const ExportFormat& format = format_of(settings);
  const std::vector<std::string> paths = find_traces(operands, settings.all_runs);
  check(settings, format, paths);
  std::signal(SIGXFSZ, SIG_IGN);  // so that a limit on file size gets a message

  ExportOutput out(settings.output);
  const std::unique_ptr<Exporter> exporter = format.make(out, settings.options);
  size_t added = 0;
  Matches matches(settings.heaps);
  const auto add = [&](Trace& trace, Summary& summary, const ProgressCallback& progress) {
    matches.look_at(trace);
    const std::string process = process_name(trace.header);
    if (const std::string why = choose_heaps(trace, settings, format.one_heap, summary); !why.empty()) {
      warn(fmt::format("left out {}: {}", process, why));
      return;
    }
    exporter->add({trace, Frames(trace), summary, progress});
    for (const std::string& caveat : caveats(trace)) warn(process + ": " + shortened(caveat, 600));
    ++added;
  };
  const std::vector<Unreadable> failures =
      process_traces(paths, {}, [&](Trace& opened, const ProgressCallback& progress) {
        if (settings.options.no_source) drop_arguments_and_keys(opened);
        // The output is a stream, so the trace has to stay open until its turn.
        const auto trace = std::make_shared<Trace>(std::move(opened));
        return [&, trace, summary = summarize(*trace, settings.options.when.value_or(When{}))]() mutable {
          add(*trace, summary, progress);
        };
      });
  if (added == 0) throw Error("there is nothing to export, so nothing was written");
  if (failures.empty()) matches.require_all();
  exporter->finish();
  const Bytes written{out.commit()};
  if (settings.output != "-") {
    warn(fmt::format("wrote {} ({}, {}); {}", settings.output, count_text(added, "trace"), size_text(written),
                     format.next_step));
  }
  return failures.empty() ? kFine : kFailed;
}

}  // namespace

Command export_command() {
  const auto settings = std::make_shared<Settings>();
  Settings& s = *settings;
  ExportOptions& options = s.options;
  const auto of_some_formats = [&s](Option option) {
    option.help += fmt::format(" ({})", fmt::join(s.format_names(option.names), ", "));
    option.take = [&s, name = option.names, take = std::move(option.take)](const std::string& value) {
      s.used.push_back(name);
      take(value);
    };
    return option;
  };
  const auto take_entries = [&options](const std::string& text) {
    const uint64_t count = parse_count(text);
    options.max_entries = count == 0 ? SIZE_MAX : count;
  };
  return {
      .name = "export",
      .summary = "Write traces in the format of another tool",
      .operands = "[TRACE|DIR]...",
      .example =
          "snaptrace export traces/ --format pytorch --at oom -o oom.pickle\n"
          "snaptrace export traces/ -o memory.svg",
      .options = {choice_option("--format", s.format_names(), "Default: as the output's suffix implies",
                                [&s](size_t index) { s.format = &s.formats[index]; }),
                  text_option("-o,--output", "FILE", "The file to write; - for standard output", s.output),
                  force_option(s.force), heap_option(s.heaps), device_option(s.heaps),
                  of_some_formats(moment_option(
                      "--at", "The moment, as in report. Default: peak; for pytorch, the end", options.when)),
                  of_some_formats(
                      {"--max-entries", "N", "For each heap; 0 for all. Default: 100,000", take_entries}),
                  of_some_formats(choice_option("--axis", {"time", "event"}, "Default: time",
                                                [&options](size_t index) { options.axis = Axis(index); })),
                  of_some_formats(all_frames_option(options.all_frames)),
                  of_some_formats(no_source_option(options.no_source)), all_runs_option(s.all_runs)},
      .run = [settings](const std::vector<std::string>& paths) { return run(*settings, paths); }};
}

}  // namespace snaptrace
