// The ring under many producers and a stuck consumer. Built with ThreadSanitizer.
#include "interpose/output/ring.h"

#include <thread>
#include <vector>

#include "tests/support/catch.h"

namespace snaptrace {
namespace {

struct TestRing {
  explicit TestRing(size_t slots)
      : memory(Ring::bytes_for(slots) / sizeof(Line)), ring(memory.data(), slots, 1) {}

  struct alignas(64) Line {
    char bytes[64];
  };
  std::vector<Line> memory;
  Ring ring;
};

std::string message_for(uint32_t producer, uint64_t number) {
  return std::to_string(producer) + ":" + std::to_string(number) + ":" + std::string(number % 200, 'x');
}

TEST_CASE("every event and message of many producers arrives once, whole and in its producer's order") {
  constexpr uint32_t kProducers = 8;
  constexpr uint64_t kEach = 10'000;
  constexpr uint64_t kMessageEvery = 37;
  TestRing test(1024);
  std::atomic<int> refused = 0;
  std::vector<std::jthread> producers;
  for (uint32_t producer = 0; producer < kProducers; ++producer) {
    producers.emplace_back([&, producer] {
      for (uint64_t i = 0; i < kEach; ++i) {
        const bool taken = i % kMessageEvery == 0
                               ? test.ring.push(SlotKind::kDefinitions, message_for(producer, i))
                               : test.ring.push({EventKind::kAllocate, producer, 0, i, ~i});
        refused += taken ? 0 : 1;
      }
    });
  }

  std::vector<uint64_t> next(kProducers);
  uint64_t wrong = 0;
  uint64_t position = 0;
  Micros latest = 0;
  for (uint64_t received = 0; received + refused < kProducers * kEach;) {
    const uint8_t kind = test.ring.view().kind_at(position);
    if (kind == 0) {
      test.ring.release(position);
      std::this_thread::yield();
      continue;
    }
    if (RingView::is_event(kind)) {
      const Event event = test.ring.view().event_at(position++, kind, latest);
      wrong += event.address != next.at(event.ref)++ || event.value != ~event.address;
    } else {
      std::string message;
      position += test.ring.view().message_at(position, message);
      const uint32_t producer = std::stoul(message);
      wrong += message != message_for(producer, next.at(producer)++);
    }
    ++received;
  }
  CHECK(wrong == 0);
  CHECK(refused == 0);
  CHECK(next == std::vector<uint64_t>(kProducers, kEach));
  CHECK(test.ring.lost_events() == 0);
}

TEST_CASE("a stuck consumer costs events, which are counted, until it moves again") {
  TestRing test(64);
  int taken = 0;
  // Were each refusal to wait its second, this would outlast the test's time limit.
  for (int i = 0; i < 10'000; ++i) taken += test.ring.push({EventKind::kFree}) ? 1 : 0;
  CHECK(taken == 64);
  CHECK(test.ring.lost_events() == 10'000 - 64);
  CHECK_FALSE(test.ring.flush());

  test.ring.release(64);
  CHECK(test.ring.push({EventKind::kFree}));
}

TEST_CASE("a slot from the previous lap is not taken for a new one") {
  TestRing test(64);
  for (int i = 0; i < 64; ++i) test.ring.push({EventKind::kFree});
  CHECK(test.ring.view().kind_at(0) == raw(EventKind::kFree));
  CHECK(test.ring.view().kind_at(64) == 0);
}

}  // namespace
}  // namespace snaptrace
