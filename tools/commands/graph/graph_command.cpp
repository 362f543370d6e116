// The `graph` command: draws one step's operators, through Graphviz.
#include <fmt/core.h>
#include <sys/mman.h>

#include <cstring>
#include <filesystem>
#include <memory>

#include "base/atomic_file.h"
#include "base/error.h"
#include "base/quantity.h"
#include "tools/cli/options.h"
#include "tools/cli/values.h"
#include "tools/commands/graph/dot.h"
#include "tools/render/json/tensors.h"
#include "tools/render/names.h"
#include "tools/render/terminal.h"
#include "tools/render/units.h"
#include "tools/system/process.h"
#include "tools/traces/batch.h"
#include "tools/traces/inputs.h"
#include "tools/traces/outputs.h"

namespace snaptrace {
namespace {

// Graphviz's layout takes minutes beyond this.
constexpr size_t kMostNodesLaidOut = 5000;

struct Settings {
  std::string output = "model.svg";
  std::optional<size_t> step;
  size_t max_depth = SIZE_MAX;
  bool no_modules = false;
  bool backward = false;
  bool all_runs = false;
  bool force = false;
};

struct Drawing {
  std::string text;  // for Graphviz, unless JSON is wanted
  size_t nodes = 0;
  std::string subject;
};

std::string format_of(const std::string& path) {
  const std::string suffix = lower_case(std::filesystem::path(path).extension().native());
  if (suffix == ".svg" || suffix == ".png" || suffix == ".pdf" || suffix == ".dot" || suffix == ".json")
    return suffix.substr(1);
  throw Error(fmt::format("{}: the name must end in .svg, .png, .pdf, .dot or .json", path));
}

Drawing draw_first(const std::vector<std::string>& paths, const Settings& settings) {
  for (const std::string& path : paths) {
    std::optional<Drawing> drawing;
    const auto errors = process_traces({path}, {}, [&](Trace& trace, const ProgressCallback& progress) {
      if (has_ops(trace)) {
        const OpGraph graph =
            folded(op_graph(trace, settings.step, progress), settings.max_depth, settings.backward);
        drawing = {format_of(settings.output) == "json" ? graph_json(trace, graph)
                                                        : dot_text(trace, graph, !settings.no_modules),
                   graph.nodes.size(),
                   fmt::format("step {} of {}, {}", graph.step, graph.steps, process_name(trace.header))};
      }
      return [] {};
    });
    if (drawing) return *drawing;
    if (!errors.empty() && path == paths.back()) throw Error("no graph was drawn");
  }
  throw Error(fmt::format("{} no operators; record them with: snaptrace run --torch ops -- python ...",
                          paths.size() == 1 ? paths[0] + " has" : "these traces have"));
}

std::string laid_out(const Drawing& drawing, const std::string& format) {
  if (drawing.nodes > kMostNodesLaidOut) {
    throw Error(fmt::format(
        "{} nodes are too many to lay out (the most is {}); use --max-depth, or write a .dot file",
        number_text(drawing.nodes), number_text(kMostNodesLaidOut)));
  }
  const Descriptor source(memfd_create("graph.dot", 0));
  const Descriptor picture(memfd_create("graph", 0));
  if (!source || !picture || !write_all(source.get(), drawing.text))
    throw Error(fmt::format("cannot hand the graph to Graphviz: {}", std::strerror(errno)));
  const auto path = [](const Descriptor& file) { return fmt::format("/proc/self/fd/{}", file.get()); };
  try {
    if (Process({.command = {"dot", "-T" + format, "-o" + path(picture), path(source)}}).wait() != 0)
      throw Error("Graphviz's dot could not draw the graph");
  } catch (const StartError& error) {
    throw Error(fmt::format("{}; install graphviz, or write a .dot file", error.what()));
  }
  std::string bytes = read_to_end(picture.get());
  if (format == "png") return marked_png(std::move(bytes));
  if (format == "pdf") return marked_pdf(std::move(bytes));
  return bytes;
}

int graph(const Settings& settings, const std::vector<std::string>& operands) {
  const std::string format = format_of(settings.output);
  if (settings.no_modules && settings.max_depth != SIZE_MAX) {
    throw Error("--max-depth folds modules and --no-modules leaves them out: give only one");
  }
  require_replaceable(settings.output, settings.force);
  const Drawing drawing = draw_first(find_traces(operands, settings.all_runs), settings);
  AtomicFile file(settings.output);
  file.write(format == "dot" || format == "json" ? drawing.text : laid_out(drawing, format));
  file.commit();
  warn(fmt::format("wrote {}: {} for {}", settings.output, count_text(drawing.nodes, "node"),
                   drawing.subject));
  return kFine;
}

}  // namespace

Command graph_command() {
  const auto settings = std::make_shared<Settings>();
  return {
      .name = "graph",
      .summary = "Draw one step's PyTorch operators and tensors, with the memory of each",
      .operands = "[TRACE|DIR]...",
      .example =
          "snaptrace run --torch ops -o traces -- python train.py\n"
          "snaptrace graph traces/ -o model.svg --max-depth 3",
      .options = {text_option("-o,--output", "FILE",
                              "An .svg, .png, .pdf, .dot or .json file. Default: model.svg",
                              settings->output),
                  force_option(settings->force),
                  max_depth_option(settings->max_depth),
                  flag_option("--no-modules", "Draw no boxes around modules", settings->no_modules),
                  flag_option("--backward", "Draw each operator of the backward pass and the optimizer too",
                              settings->backward),
                  {"--step", "N", "Which step, from 1. Default: the one with the highest peak",
                   [settings](const std::string& text) { settings->step = parse_count(text); }},
                  all_runs_option(settings->all_runs)},
      .run = [settings](const std::vector<std::string>& operands) { return graph(*settings, operands); }};
}

}  // namespace snaptrace
