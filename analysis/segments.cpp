// Finds the pool's address ranges among the live blocks, and lays its own blocks into them.
#include "analysis/segments.h"

#include <algorithm>
#include <set>

namespace snaptrace {
namespace {

constexpr Bytes kSmallSegment{2 << 20};  // also the page of a small expandable segment

void sort_by_address(std::vector<Block>& blocks) { std::ranges::sort(blocks, {}, &Block::address); }

void add_ranges(const std::vector<Block>& ranges, bool torch, std::vector<Segment>& segments) {
  for (const Block& range : ranges) {
    const bool expandable = range.space == Space::kMapping;
    const bool small = torch && range.size == kSmallSegment;
    Segment* last = segments.empty() ? nullptr : &segments.back();
    if (last && expandable && last->expandable && last->small == small &&
        last->address + last->size.value == range.address) {
      last->size += range.size;
    } else {
      segments.push_back({range.address, range.size, range.site, expandable, small});
    }
  }
}

bool fits(const Segment& segment, const Block& block) {
  const uint64_t offset = block.address - segment.address;
  if (block.address < segment.address || offset > segment.size.value) return false;
  const bool overlaps = !segment.blocks.empty() &&
                        block.address - segment.blocks.back().address < segment.blocks.back().size.value;
  return !overlaps && block.size.value <= segment.size.value - offset;
}

void find_holes(Segment& segment) {
  uint64_t offset = 0;
  const auto hole_up_to = [&](uint64_t end) {
    if (end > offset) segment.holes.push_back({segment.address + offset, {end - offset}});
  };
  for (const Block& block : segment.blocks) {
    hole_up_to(block.address - segment.address);
    offset = block.address - segment.address + block.size.value;
    segment.used += block.size;
  }
  hole_up_to(segment.size.value);
}

}  // namespace

Bytes Segment::largest_hole() const {
  return holes.empty() ? Bytes{} : std::ranges::max(holes, {}, &Hole::size).size;
}

PoolSites::PoolSites(const Trace& trace, HeapId pool) : trace_(trace), pool_(pool) {
  // A mapping does not name its handle, so it counts as the pool's if the same binary made both.
  const auto caller = [&](const Site& site) { return trace.frames[trace.stacks[site.stack].frame].module; };
  std::set<ModuleId> creators;
  trace.sites.for_each([&](SiteId, const Site& site) {
    if (site.pool == pool && site.space == Space::kHandle) creators.insert(caller(site));
  });
  const auto part_of = [&](const Site& site) {
    if (site.heap == pool) return PoolPart::kBlock;
    if (site.space == Space::kMapping) {
      const bool ours =
          trace.heaps[site.heap].device == trace.heaps[pool].device && creators.contains(caller(site));
      return ours ? PoolPart::kMapping : PoolPart::kNone;
    }
    return site.pool == pool && site.space != Space::kHandle ? PoolPart::kSegment : PoolPart::kNone;
  };
  trace.sites.for_each([&](SiteId, const Site& site) { parts_.add(part_of(site)); });
}

SegmentMap PoolSites::segment_map(const LedgerState& state) const {
  std::vector<Block> blocks;
  std::vector<Block> ranges;
  state.blocks.for_each([&](const Block& block) {
    if (const PoolPart part = parts_[block.site]; part != PoolPart::kNone)
      (part == PoolPart::kBlock ? blocks : ranges).push_back(block);
  });
  sort_by_address(blocks);
  sort_by_address(ranges);

  SegmentMap map{pool_, state.now};
  add_ranges(ranges, trace_.heaps[pool_].name == heap_name::kTorchCuda, map.segments);
  for (const Block& block : blocks) {
    const auto after = std::ranges::upper_bound(map.segments, block.address, {}, &Segment::address);
    const bool inside = after != map.segments.begin() && fits(after[-1], block);
    (inside ? after[-1].blocks : map.loose).push_back(block);
  }
  for (Segment& segment : map.segments) {
    find_holes(segment);
    map.reserved += segment.size;
    map.used += segment.used;
  }
  return map;
}

}  // namespace snaptrace
