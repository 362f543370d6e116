// Gives each block and segment a lifetime in kept moments. One that lives between two of them is left out.
#include "tools/view/layout.h"

namespace snaptrace {
namespace {

// Finding the segments visits every live block, and some programs change their segments all the time.
constexpr uint64_t kMostVisits = 20'000'000;

}  // namespace

LayoutTracker::LayoutTracker(const Trace& trace, const LedgerState& state, const BlockRows& rows, size_t most)
    : trace_(trace), state_(state), rows_(rows), most_(most) {
  trace.heaps.for_each([&](HeapId id, const Heap& heap) {
    if (heap.parent != HeapId{}) pools_.emplace_back(trace, id);
  });
  state.blocks.for_each([&](const Block& block) { allocated(block); });
}

bool LayoutTracker::follows(const Block& block) {
  const Site& site = trace_.sites[block.site];
  segments_changed_ |= site.pool != HeapId{} || site.space == Space::kMapping;
  return whole_.everywhere && trace_.heaps[site.heap].parent != HeapId{};
}

void LayoutTracker::allocated(const Block& block) {
  if (!follows(block)) return;
  fresh_[{block.space, block.address}] = block;
  whole_.everywhere = whole_.extents.size() + fresh_.size() <= most_;
}

void LayoutTracker::freed(const Block& block) {
  const BlockKey key{block.space, block.address};
  if (!follows(block) || fresh_.erase(key) > 0) return;
  if (const auto open = open_blocks_.extract(key)) whole_.extents[open.mapped()].to = moment_;
}

void LayoutTracker::keep(bool important) {
  if (whole_.everywhere) {
    for (const auto& [key, block] : std::exchange(fresh_, {})) {
      open_blocks_[key] = whole_.extents.size();
      whole_.extents.push_back(
          {trace_.sites[block.site].heap, rows_.row_of(block), block.address, block.size, moment_});
    }
    if (std::exchange(segments_changed_, false)) update_segments();
  }
  if (important) take_snapshot();
  ++moment_;
}

void LayoutTracker::update_segments() {
  std::map<SegmentKey, size_t> gone = std::exchange(open_segments_, {});
  for (const PoolSites& sites : pools_) {
    const HeapId pool = sites.pool();
    blocks_visited_ += state_.blocks.size();
    for (const Segment& segment : sites.segment_map(state_).segments) {
      const SegmentKey key{pool, segment.address, segment.size};
      if (auto old = gone.extract(key)) {
        open_segments_.insert(std::move(old));
      } else {
        open_segments_[key] = whole_.extents.size();
        whole_.extents.push_back({pool, Extent::kSegment, segment.address, segment.size, moment_});
      }
    }
  }
  for (const auto& [key, index] : gone) whole_.extents[index].to = moment_;
  whole_.everywhere = whole_.extents.size() <= most_ && blocks_visited_ <= kMostVisits;
}

void LayoutTracker::take_snapshot() {
  if (sparse_.extents.size() + state_.blocks.size() > most_) return;
  sparse_.moments.push_back(moment_);
  for (const PoolSites& sites : pools_) {
    const HeapId pool = sites.pool();
    const auto add = [&](int64_t row, uint64_t address, Bytes size) {
      sparse_.extents.push_back({pool, row, address, size, moment_, moment_ + 1});
    };
    const SegmentMap map = sites.segment_map(state_);
    for (const Block& block : map.loose) add(rows_.row_of(block), block.address, block.size);
    for (const Segment& segment : map.segments) {
      add(Extent::kSegment, segment.address, segment.size);
      for (const Block& block : segment.blocks) add(rows_.row_of(block), block.address, block.size);
    }
  }
}

}  // namespace snaptrace
