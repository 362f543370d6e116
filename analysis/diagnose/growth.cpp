// A strand leaks if its floor rises again and again, does not fall back, and is still rising when its
// loop ends. Blocks are counted where their number grows, since that is blind to varying batch sizes.
#include "analysis/diagnose/growth.h"

#include <algorithm>
#include <cmath>

#include "analysis/diagnose/loop.h"

namespace snaptrace {
namespace {

constexpr size_t kMostSuspects = 512;  // each costs a search for its loop
constexpr size_t kFewestRises = 3;     // where the growth is plain in other ways
constexpr size_t kRises = 5;
constexpr size_t kRisesInSize = 6;
constexpr double kManyBlocks = 16;

struct Point {
  const Floor* floor = nullptr;
  double iteration = 0;
  double level = 0;    // blocks or bytes
  double settled = 0;  // the least level from here on
};

struct Curve {
  std::vector<Point> points;
  std::vector<size_t> rises;  // of the settled level

  double growth() const { return points.back().settled - points.front().settled; }
  const Point& rise(size_t i) const { return points[rises[i]]; }

  void settle() {
    rises.clear();
    double least = INFINITY;
    for (size_t i = points.size(); i-- > 0;) points[i].settled = least = std::min(least, points[i].level);
    for (size_t i = 1; i < points.size(); ++i) {
      if (points[i].settled > points[i - 1].settled) rises.push_back(i);
    }
  }

  double settled_at(double iteration) const {
    const auto after = std::ranges::upper_bound(points, iteration, {}, &Point::iteration);
    return (after == points.begin() ? after : after - 1)->settled;
  }

  double deepest_fall() const {
    double fall = 0;
    for (const Point& point : points) fall = std::max(fall, point.level - point.settled);
    return fall;
  }
};

Curve curve_of(const Strand& strand, bool by_size) {
  Curve curve;
  for (const Floor& floor : strand.floors.samples()) {
    curve.points.push_back(
        {&floor, 0, static_cast<double>(by_size ? floor.held.bytes.value : floor.held.count)});
  }
  curve.settle();
  return curve;
}

// Activations pile up within each iteration. Only the lowest floor of a whole one says what stays.
void keep_troughs(Curve& curve) {
  std::vector<Point> troughs;
  for (size_t i = 0; i < curve.points.size(); ++i) {
    const Point& point = curve.points[i];
    Point least = point;
    for (size_t j = i; j-- > 0 && curve.points[j].iteration > point.iteration - 1.5;) {
      if (curve.points[j].level <= least.level) least = curve.points[j];
    }
    if (troughs.empty() || least.iteration >= troughs.back().iteration + 0.5) troughs.push_back(least);
  }
  curve.points = std::move(troughs);
  curve.settle();
}

// True if its requests get steadily larger.
bool scales(const Strand& strand) {
  const std::vector<Floor>& floors = strand.floors.samples();
  if (floors.size() < kRisesInSize) return false;
  size_t falls = 0;
  for (size_t i = 1; i < floors.size(); ++i) falls += floors[i].request < floors[i - 1].request;
  return falls * 5 <= floors.size() && ratio(floors.back().request, floors[1].request) > 1.25 &&
         floors[floors.size() / 2].request > floors[1].request;
}

class Trial {
 public:
  Trial(const Case& c, const Strand& strand, bool by_size)
      : c_(c), strand_(strand), by_size_(by_size), curve_(curve_of(strand, by_size)) {}

  std::optional<Leak> run() {
    if (curve_.rises.size() < kFewestRises) return std::nullopt;
    // The first rise is often only the previous iteration's tensor, still in its variable.
    look_for_loop(*curve_.rise(1).floor, *curve_.points[curve_.rises.back()].floor);
    // Two rises may be too close together to show a loop.
    if (!loop_.clock) look_for_loop(*curve_.points.front().floor, *curve_.points.back().floor);
    place_points();
    const bool leaks =
        rises_enough() && lasts() && !used_up() && keeps_pace() && heap_grows() && loop_counts();
    return leaks ? std::optional(measure()) : std::nullopt;
  }

 private:
  void look_for_loop(const Floor& from, const Floor& to) {
    loop_ = find_loop(c_.activity, from.at.events, to.at.events);
    const double kept = static_cast<double>(to.heap.count) - static_cast<double>(from.heap.count);
    only_fills_ = !loop_.clock || kept >= 0.9 * loop_.allocations;
  }

  // With no clock the strand is alone in its loop, and each of its allocations is an iteration.
  void place_points() {
    const Beat* clock = loop_.clock;
    const auto stride = static_cast<double>(strand_.floors.stride());
    for (size_t i = 0; i < curve_.points.size(); ++i) {
      Point& point = curve_.points[i];
      point.iteration = clock ? clock->position(point.floor->at.events) : static_cast<double>(i) * stride;
    }
    const auto visits = static_cast<double>(strand_.floors.count());
    end_ = (clock ? static_cast<double>(clock->ticks.count()) : visits) - 1;
    const double span = curve_.points.back().iteration - curve_.points.front().iteration;
    blur_ = stride > 1 ? 2 * span / static_cast<double>(curve_.points.size()) : 0;
    if (clock && visits > 1.3 * (span + blur_ + 1)) {
      keep_troughs(curve_);
      blur_ += 2;
    }
  }

  bool rises_enough() const {
    const double growth = curve_.growth();
    if (by_size_) return curve_.rises.size() >= kRisesInSize && growth >= 5 * curve_.deepest_fall();
    const bool fatal = c_.ended_in_oom && ratio(strand_.most.bytes, heap().peak) >= 0.1;
    const bool plain = fatal || growth >= kManyBlocks;
    const bool garbage = 2 * static_cast<double>(strand_.collected) >= growth;
    const double fall = curve_.deepest_fall();
    return !garbage && (plain ? curve_.rises.size() >= kFewestRises && growth > 2 * fall
                              : curve_.rises.size() >= kRises && fall == 0);
  }

  // A cache stops growing while its loop goes on.
  bool lasts() const {
    const size_t count = curve_.rises.size();
    const double last = curve_.rise(count - 1).iteration;
    const double span = last - curve_.rise(1).iteration;
    double longest_gap = 0;
    for (size_t i = std::max<size_t>(count / 2, 2); i < count; ++i) {
      longest_gap = std::max(longest_gap, curve_.rise(i).iteration - curve_.rise(i - 1).iteration);
    }
    // A few blocks near the end may be a queue that happens to be long.
    const double share = by_size_ || curve_.growth() < kManyBlocks ? 0.3 : 0.1;
    return span >= std::max(0.9, share * end_) && end_ - last <= 1.5 * longest_gap + blur_ + 1;
  }

  // A loader may gain on its loop to the last. Then the loop takes what is in the queue.
  bool used_up() const {
    return loop_.clock && strand_.drained != 0 && strand_.drained < loop_.clock->last_tick;
  }

  // One that fills with random keys slows down.
  bool keeps_pace() const {
    const double start = curve_.rise(0).iteration;
    const double end = std::max(curve_.points.back().iteration, end_ - blur_);
    const auto level = [&](double share) { return curve_.settled_at(start + share * (end - start)); };
    const double step = (curve_.points.back().settled - curve_.rise(0).settled) /
                        static_cast<double>(curve_.rises.size() - 1);
    return curve_.points.back().settled - level(0.5) + step >= 0.55 * (level(0.5) - level(0));
  }

  // A bounded buffer may take in this strand's blocks as it drops those of another.
  bool heap_grows() const {
    const std::vector<Point>& points = curve_.points;
    const size_t width = std::max<size_t>(points.size() / 4, 1);
    const auto lowest = [&](size_t first) {
      Floor floor = *points[first].floor;
      for (size_t i = first; i < first + width; ++i) floor.absorb(*points[i].floor);
      return floor;
    };
    const Floor before = lowest(width);
    const Floor after = lowest(points.size() - width);
    const auto grows = [&](auto of) {
      return 4 * (of(after.heap) - of(before.heap)) >= of(after.held) - of(before.held);
    };
    const bool in_bytes = grows([](Usage usage) { return as_real(usage.bytes); });
    const bool in_blocks = grows([](Usage usage) { return static_cast<double>(usage.count); });
    return by_size_ ? in_bytes : in_blocks || (in_bytes && c_.ended_in_oom);
  }

  // Loading a model, passing through its layers, or collecting one evaluation's results is a loop too.
  bool loop_counts() const {
    const Doing& phase = strand_.phase;
    const Floor& first = strand_.floors.samples().front();
    // A model has more parameters than layers.
    const bool outnumbers_layers = curve_.growth() > 1.5 * static_cast<double>(first.heap.count);
    if (loop_.of_layers && (phase.building || phase.updating || (phase.forward && !outnumbers_layers)))
      return false;

    const Activity& activity = c_.activity;
    const uint64_t from = loop_.clock ? loop_.clock->ticks.samples().front().events : first.at.events;
    const uint64_t to = std::max(loop_.clock ? loop_.clock->last_tick : 0, strand_.last.events);
    const auto length = static_cast<double>(to - from);
    const double share =
        length / static_cast<double>(activity.last_allocation() - activity.first_allocation() + 1);
    const bool final =
        static_cast<double>(activity.last_allocation() - to) <= 2 * length / std::max(end_, 1.0) + 8;
    const bool kept = ratio(strand_.held.bytes, strand_.most.bytes) >= 0.5;
    if (only_fills_ && c_.ended_in_oom) {
      // It must be the filling that failed, not something that came after it.
      const StrandId failed = activity.strand_of(c_.ledger.state().ooms.back().site);
      return final && activity.strands()[failed].last.events >= from;
    }
    if (final && (c_.ended_in_oom || (kept && !c_.trace.problem.empty()))) return true;
    if (phase.generating && !kept) return false;
    if (only_fills_) {
      // Native programs fill arrays of buffers this way. Those that they never free are reported anyway.
      const bool returned = strand_.held.count == 0 && c_.is_python(strand_.stack);
      return final && share >= 0.5 && (returned || ratio(strand_.held.bytes, strand_.most.bytes) >= 0.9);
    }
    return share >= (loop_.trains ? 0.1 : kept ? 0.5 : 0.6);
  }

  Leak measure() const {
    const Point& from = curve_.rise(std::max<size_t>(curve_.rises.size() / 4, 1));
    const Point& to = curve_.points[curve_.rises.back()];
    const double bytes = as_real(excess(to.floor->held.bytes, from.floor->held.bytes));
    const double seconds =
        static_cast<double>(std::max<Micros>(to.floor->at.time - from.floor->at.time, 1)) / 1e6;
    const double iterations = std::max(to.iteration - from.iteration, 1.0);
    // The floors stop short of the last allocation.
    const double rest = (end_ + 1 - to.iteration) / iterations;
    const Usage& base = curve_.points.front().floor->held;
    const Usage& top = to.floor->held;
    const double blocks = static_cast<double>(top.count) - static_cast<double>(from.floor->held.count);
    Usage held{std::min(top.bytes + Bytes{as_whole(rest * bytes)}, strand_.most.bytes),
               std::min(top.count + as_whole(rest * blocks), strand_.most.count)};
    // What it holds at the end is exact, unless that was freed or includes an iteration's temporaries.
    if (strand_.held.bytes >= top.bytes && strand_.held.count <= held.count + 1) held = strand_.held;
    return {.heap = strand_.heap,
            .stack = strand_.stack,
            .leaked = {excess(held.bytes, base.bytes),
                       by_size_ ? top.count : held.count - std::min(base.count, held.count)},
            .at = strand_.last,
            .growing = true,
            .by_size = by_size_,
            .iterations = as_whole(end_ + 1),
            .per_iteration = bytes / iterations,
            .per_second = bytes / seconds};
  }

  const HeapTotals& heap() const { return c_.ledger.state().heaps[strand_.heap]; }

  const Case& c_;
  const Strand& strand_;
  bool by_size_;
  Curve curve_;
  Loop loop_;
  bool only_fills_ = false;  // the loop does nothing else
  double end_ = 0;           // the loop's last iteration
  double blur_ = 0;          // the iterations that the curve may lag behind
};

}  // namespace

std::vector<StrandLeak> find_growth(const Case& c) {
  const auto& strands = c.activity.strands();
  std::vector<std::pair<Bytes, StrandId>> suspects;
  std::map<BeatId, size_t> scaling;
  strands.for_each([&](StrandId id, const Strand& strand) {
    if (strand.floors.count() <= kFewestRises) return;
    if (scales(strand)) ++scaling[strand.beat];
    const Curve curve = curve_of(strand, true);
    if (curve.rises.size() >= kFewestRises) suspects.emplace_back(Bytes{as_whole(curve.growth())}, id);
  });
  std::ranges::sort(suspects, std::greater());
  suspects.resize(std::min(suspects.size(), kMostSuspects));

  std::vector<StrandLeak> found;
  for (const auto& [bytes, id] : suspects) {
    const Strand& strand = strands[id];
    std::optional<Leak> leak = Trial(c, strand, false).run();
    // When other lines' blocks grow too, it is the inputs that grow, as when they are sorted by length.
    const bool appends = c.frames.digest(strand.stack).op == "cat" || scaling.size() == 1;
    if (!leak && appends && scales(strand)) leak = Trial(c, strand, true).run();
    if (leak && leak->leaked.bytes != Bytes{}) found.push_back({id, *leak});
  }
  return found;
}

}  // namespace snaptrace
