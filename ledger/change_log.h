// The latest changes to the live set, so that a view of it can catch up without a scan of the whole.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ledger/block_map.h"

namespace snaptrace {

// It is off until a view first reads it, and turns off again once it is as long as a scan. So a scan is
// always paid for by as many events, and a program that needs no view pays for one comparison.
class ChangeLog {
 public:
  struct Change {
    SiteId site{};
    uint64_t address = 0;
  };
  // How far one view has read.
  struct Cursor {
    uint64_t lap = 0;
    size_t position = 0;
  };

  void note(const Block& block) {
    if (room_ == 0) [[likely]] {
      return;
    }
    --room_;
    changes_.push_back({block.site, block.address});
  }

  // What is new to the cursor; nothing if some is missing, and the view has to scan.
  std::optional<std::span<const Change>> read(Cursor& cursor, size_t scan_cost) {
    if (room_ == 0) {
      ++lap_;
      changes_.clear();
      room_ = scan_cost;
    }
    const Cursor before = std::exchange(cursor, {lap_, changes_.size()});
    if (before.lap != lap_) return std::nullopt;
    return std::span<const Change>(changes_).subspan(before.position);
  }

 private:
  size_t room_ = 0;
  uint64_t lap_ = 0;
  std::vector<Change> changes_;
};

}  // namespace snaptrace
