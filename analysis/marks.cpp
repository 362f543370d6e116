// Finds marks by replaying, since no checkpoint holds them.
#include "analysis/marks.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <deque>
#include <optional>
#include <set>

#include "analysis/replay.h"

namespace snaptrace {
namespace {

constexpr size_t kNamesShown = 8;
constexpr size_t kNameWidth = 40;

// Keeps one occurrence of one name: counted from 1, or back from -1.
class Occurrence {
 public:
  Occurrence(std::string_view name, int64_t number) : name_(name), number_(number) {}

  void offer(std::string_view name, Moment at) {
    if (name != name_) return;
    ++count_;
    if (number_ < 0 || count_ == number_) kept_.push_back(at);
    if (number_ < 0 && std::ssize(kept_) + number_ > 0) kept_.pop_front();
  }
  std::optional<Moment> found() const {
    return kept_.empty() || count_ + number_ < 0 ? std::nullopt : std::optional(kept_.front());
  }
  std::string_view name() const { return name_; }
  int64_t count() const { return count_; }

 private:
  std::string_view name_;
  int64_t number_;
  int64_t count_ = 0;
  std::deque<Moment> kept_;
};

std::optional<Occurrence> numbered(std::string_view text) {
  const size_t sign = text.rfind('#');
  if (sign == text.npos) return std::nullopt;
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin() + sign + 1, text.end(), number);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return Occurrence(text.substr(0, sign), number);
}

struct MarkFinder : LedgerObserver {
  MarkFinder(const Trace& trace, const Ledger& ledger, std::string_view name)
      : trace(trace), ledger(ledger), literal(name, -1), nth(numbered(name)) {}

  void applied(const Event& event) override {
    if (event.kind != EventKind::kMark) return;
    const std::string_view name = trace.strings[event.text()];
    literal.offer(name, ledger.state().now);
    if (nth) nth->offer(name, ledger.state().now);
    if (names.size() <= kNamesShown) names.insert(name.substr(0, kNameWidth));
  }

  const Trace& trace;
  const Ledger& ledger;
  Occurrence literal;  // a name may itself end in #3
  std::optional<Occurrence> nth;
  std::set<std::string_view> names;
};

}  // namespace

std::string region_path(const Trace& trace, LabelId region) {
  std::vector<std::string_view> names;
  for (; region != LabelId{}; region = trace.labels[region].parent) {
    names.push_back(trace.strings[trace.labels[region].name]);
  }
  return fmt::format("{}", fmt::join(names.rbegin(), names.rend(), "/"));
}

Moment find_mark(Trace& trace, std::string_view name) {
  Replay replay(trace);
  MarkFinder finder(trace, replay.ledger(), name);
  replay.play_to({}, &finder);
  if (const std::optional<Moment> at = finder.literal.found()) return *at;
  if (finder.nth && finder.nth->count() > 0) {
    if (const std::optional<Moment> at = finder.nth->found()) return *at;
    throw MissingMark(fmt::format("there is no '{}': the marks named '{}' run from #1 to #{}", name,
                                  finder.nth->name(), finder.nth->count()));
  }
  std::vector<std::string_view> names(finder.names.begin(), finder.names.end());
  if (names.size() > kNamesShown) names.back() = "...";
  throw MissingMark(fmt::format(
      "'{}' is not peak, end, oom, a time such as 1.5s, or a mark; {}", name,
      names.empty() ? "this trace has no marks" : fmt::format("its marks are: {}", fmt::join(names, ", "))));
}

}  // namespace snaptrace
