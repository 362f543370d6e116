// The options that several commands share, so that they are spelled and parsed alike everywhere.
#pragma once

#include <optional>

#include "analysis/summary.h"
#include "tools/command.h"

namespace snaptrace {

enum class Format { kText, kJson };

struct HeapFilter {
  std::vector<std::string> names;
  std::vector<int> devices;

  bool empty() const { return names.empty() && devices.empty(); }
  bool admits(const Heap& heap) const;
};

// The value of --at. Throws Error, with what it takes.
When parse_when(const std::string& text);

// As with those in command.h, the variable must outlive the command.
Option format_option(Format& format);
Option all_runs_option(bool& all_runs);
Option all_frames_option(bool& all_frames);
Option at_option(When& when);
Option heap_option(HeapFilter& filter);
Option device_option(HeapFilter& filter);
Option max_depth_option(size_t& max_depth);
// `--top 0` stores SIZE_MAX.
Option top_option(std::optional<size_t>& top, std::string help);

}  // namespace snaptrace
