// Finds the pool's address ranges among the live blocks, and lays its own blocks into them.
#include "analysis/segments.h"

#include <algorithm>
#include <set>

namespace snaptrace {
namespace {

constexpr Bytes kSmallSegment{2 << 20};  // also the page of a small expandable segment

// The binary that made the call.
ModuleId caller_of(const Trace& trace, const Site& site) {
  return trace.frames[trace.stacks[site.stack].frame].module;
}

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

SegmentMap segment_map(const Trace& trace, const LedgerState& state, HeapId pool) {
  std::vector<Block> blocks;
  std::vector<Block> ranges;
  std::vector<Block> mappings;
  std::set<ModuleId> creators;  // of the pool's handles, which have no addresses
  state.blocks.for_each([&](const Block& block) {
    const Site& site = trace.sites[block.site];
    if (site.heap == pool) {
      blocks.push_back(block);
    } else if (site.pool == pool && site.space == Space::kHandle) {
      creators.insert(caller_of(trace, site));
    } else if (site.pool == pool) {
      ranges.push_back(block);
    } else if (site.space == Space::kMapping && trace.heaps[site.heap].device == trace.heaps[pool].device) {
      mappings.push_back(block);
    }
  });
  for (const Block& mapping : mappings) {
    if (creators.contains(caller_of(trace, trace.sites[mapping.site]))) ranges.push_back(mapping);
  }
  sort_by_address(blocks);
  sort_by_address(ranges);

  SegmentMap map{pool, state.now};
  add_ranges(ranges, trace.heaps[pool].name == heap_name::kTorchCuda, map.segments);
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
