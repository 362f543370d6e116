// Lets the paths that ticked all through the stretch vote on how many iterations it had.
#include "analysis/diagnose/loop.h"

#include <algorithm>

namespace snaptrace {
namespace {

struct Voter {
  const Beat* beat = nullptr;
  double ticks = 0;  // in the stretch
  double allocations = 0;
};

std::vector<Voter> voters_in(const Activity& activity, uint64_t from, uint64_t to) {
  std::vector<Voter> voters;
  const uint64_t third = (to - from) / 3;
  activity.beats().for_each([&](BeatId, const Beat& beat) {
    if (beat.ticks.count() < 3 || beat.ticks.samples().front().events > from + third ||
        beat.last_tick < to - third) {
      return;
    }
    const double ticks = beat.position(to) - beat.position(from);
    const double each = static_cast<double>(beat.allocations) / static_cast<double>(beat.ticks.count());
    if (ticks >= 1.5) voters.push_back({&beat, ticks, ticks * each});
  });
  std::ranges::stable_sort(voters, {}, &Voter::ticks);
  return voters;
}

// False for a path that dies away while the busiest goes on, as a cache's misses do.
bool keeps_time(const Beat& beat, const Beat& busiest) {
  const double from = busiest.position(beat.ticks.samples().front().events);
  const std::vector<Beat::Tick>& ticks = busiest.ticks.samples();
  const double middle = (from + static_cast<double>(busiest.ticks.count() - 1)) / 2;
  const double early = beat.position(ticks[static_cast<size_t>(middle) / busiest.ticks.stride()].events);
  return static_cast<double>(beat.ticks.count()) - early >= 0.85 * early;
}

// Layers tick many times an iteration, and logging or evaluation less than once. So the clock is the
// slowest rhythm that a fair share of the paths, or of the allocations, keep.
const Beat* elect(std::vector<Voter> voters) {
  constexpr double kFairShare = 0.25;
  if (voters.empty()) return nullptr;
  const Beat* busiest = std::ranges::max(voters, {}, &Voter::allocations).beat;
  std::erase_if(voters, [&](const Voter& voter) { return !keeps_time(*voter.beat, *busiest); });
  double allocations = 0;
  for (const Voter& voter : voters) allocations += voter.allocations;
  const Beat* best = nullptr;
  double best_share = 0;
  for (size_t first = 0, end = 0; first < voters.size() && best_share < kFairShare; first = end) {
    double theirs = 0;
    for (; end < voters.size() && voters[end].ticks <= voters[first].ticks * 1.02 + 1; ++end) {
      theirs += voters[end].allocations;
    }
    const double paths =
        end - first < 2 ? 0 : static_cast<double>(end - first) / static_cast<double>(voters.size());
    const double share = std::max(theirs / allocations, paths);
    if (share <= best_share) continue;
    best_share = share;
    // The one that ran longest knows best where the loop began and ended.
    best = std::max_element(voters.begin() + first, voters.begin() + end, [](const Voter& a, const Voter& b) {
             return a.beat->ticks.count() < b.beat->ticks.count();
           })->beat;
  }
  return best;
}

}  // namespace

Loop find_loop(const Activity& activity, uint64_t from_event, uint64_t to_event) {
  const std::vector<Voter> voters = voters_in(activity, from_event, to_event);
  Loop loop;
  const Voter* trainer = nullptr;
  for (const Voter& voter : voters) {
    loop.of_layers &= voter.beat->inside;
    loop.allocations += voter.allocations;
    if (voter.beat->backward && (!trainer || voter.allocations > trainer->allocations)) trainer = &voter;
  }
  loop.trains = trainer != nullptr;
  loop.of_layers &= !loop.trains;
  loop.clock = trainer ? trainer->beat : elect(voters);
  return loop;
}

}  // namespace snaptrace
