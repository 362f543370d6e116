// Groups traces by their run's id, and joins the groups that complete each other's ranks.
#include "analysis/job/runs.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <set>
#include <tuple>

namespace snaptrace {
namespace {

struct Run {
  std::vector<const TraceEntry*> entries;
  uint64_t start = UINT64_MAX;
  std::set<uint32_t> ranks;
  std::pair<std::string, std::optional<uint32_t>> job;  // its id and world size

  void add(const TraceEntry& entry) {
    entries.push_back(&entry);
    start = std::min(start, entry.header.start_unix_micros);
    if (!entry.header.rank) return;
    ranks.insert(*entry.header.rank);
    job = {entry.header.job_id, entry.header.world_size};
  }

  bool is_completed_by(const Run& other) const {
    return !ranks.empty() && !other.ranks.empty() && job == other.job &&
           std::ranges::none_of(other.ranks, [&](uint32_t rank) { return ranks.contains(rank); });
  }
};

// Beside its original, an excerpt would count as a second process.
void drop_excerpts(std::vector<TraceEntry>& entries) {
  std::set<std::pair<uint32_t, uint64_t>> originals;
  for (const TraceEntry& entry : entries) {
    if (entry.readable && !entry.header.excerpt) originals.emplace(entry.header.pid, entry.header.nonce);
  }
  std::erase_if(entries, [&](const TraceEntry& entry) {
    return entry.header.excerpt && originals.contains({entry.header.pid, entry.header.nonce});
  });
}

// Puts step_9 before step_10.
struct NumbersInOrder {
  bool operator()(const std::string& a, const std::string& b) const {
    return strverscmp(a.c_str(), b.c_str()) < 0;
  }
};

// Newest first.
std::vector<Run> group_runs(const std::vector<TraceEntry>& entries) {
  std::map<std::string, Run, NumbersInOrder> by_id;
  for (const TraceEntry& entry : entries) {
    if (entry.readable) by_id[entry.header.run_id.empty() ? entry.path : entry.header.run_id].add(entry);
  }
  std::multimap<uint64_t, const Run*, std::greater<>> trees;
  // Of those that began together, as snapshots that were copied at once do, the last by name comes first.
  for (auto tree = by_id.rbegin(); tree != by_id.rend(); ++tree)
    trees.emplace(tree->second.start, &tree->second);

  std::vector<Run> runs;
  for (const auto& [start, tree] : trees) {
    if (runs.empty() || !runs.back().is_completed_by(*tree)) runs.emplace_back();
    for (const TraceEntry* entry : tree->entries) runs.back().add(*entry);
  }
  return runs;
}

}  // namespace

void arrange_traces(std::vector<TraceEntry>& entries) {
  drop_excerpts(entries);
  std::ranges::sort(entries, {}, [](const TraceEntry& e) {
    return std::tie(e.header.rank, e.header.start_unix_micros, e.header.pid, e.path);
  });
}

size_t keep_newest_run(std::vector<TraceEntry>& entries) {
  const std::vector<Run> runs = group_runs(entries);
  if (runs.size() < 2) return runs.size();
  const std::set<const TraceEntry*> newest(runs[0].entries.begin(), runs[0].entries.end());
  std::vector<TraceEntry> kept;
  for (const TraceEntry& entry : entries) {
    if (newest.contains(&entry) || (!entry.readable && entry.header.start_unix_micros >= runs[0].start))
      kept.push_back(entry);
  }
  entries = std::move(kept);
  return runs.size();
}

}  // namespace snaptrace
