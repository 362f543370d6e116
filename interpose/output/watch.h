// Follows the heaps' totals between events, for the program's meters and the overview of the run.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "ledger/ledger.h"
#include "proto/records.h"

namespace snaptrace {

struct Meter {
  struct Reading {
    Bytes before;
    Bytes after;
    Bytes peak;
  };
  Table<HeapId, Reading> heaps;  // the flusher's alone until `done`
  std::atomic<bool> done{false};
};

class Watch : public LedgerObserver {
 public:
  explicit Watch(const Ledger& ledger) : ledger_(ledger) {}

  void start(const std::shared_ptr<Meter>& meter);
  void stop(const std::shared_ptr<Meter>& meter);
  // Of all the events so far.
  const Overview& overview();

  void allocated(const Block& block, const Event& cause) override;
  void freed(const Block& block, const Event& cause) override;

 private:
  void reach(Micros time);

  const Ledger& ledger_;
  std::vector<std::shared_ptr<Meter>> meters_;
  Overview overview_{.step = 1000};
  Table<HeapId, Bytes> held_;  // before the event that is being applied
  size_t stretches_ = 0;
  Micros stretch_end_ = 0;
};

}  // namespace snaptrace
