// The costs of steps, and the search's loop.
#include "interpose/keepers/search.h"

namespace snaptrace::inspect {
namespace {

constexpr uint32_t kUsualCost = 4;
constexpr uint32_t kMostCost = (1 << 30) - 64;
constexpr uint32_t kMostWaysToOneThing = 64;

uint32_t cost_of(Step step) {
  switch (step.kind()) {
    case Step::kSilent: return 0;
    case Step::kMember: return 1;  // so that a weight goes by its model's name, not by its optimizer's
    case Step::kField: return kUsualCost + (*step.label() == '_' ? 1 : 0);
    case Step::kAttribute: return kUsualCost + (starts_with(step.label(), '_') ? 1 : 0);
    case Step::kInside:
    case Step::kDictKey: return kUsualCost + 2;
    case Step::kGraph:
      return 3 * kUsualCost + 1;  // a name for the tensor itself is better, even a longer one
    default: return kUsualCost;
  }
}

// A notebook's Out[3] is also _3, and a method's self has a better name elsewhere.
uint32_t cost_of_name(Object name, const NameScope& scope) {
  const uint32_t cost = starts_with(name, '_')                        ? kUsualCost + 1
                        : equals(name, "self") || equals(name, "cls") ? 1
                                                                      : 0;
  return cost + (scope.kind == "class" ? kUsualCost : 0);
}

// What a notebook adds to its user's names. Everything can be reached through them.
bool is_shell_name(Object name) {
  return equals(name, "get_ipython") || equals(name, "exit") || equals(name, "quit");
}

}  // namespace

uint64_t& AddressSet::word(Thing thing) {
  const uintptr_t number = thing.id() >> kPageBits;
  Page& page = recent_[number % recent_.size()];
  if (page.number != number) {
    uint64_t*& words = pages_[number];
    if (!words) words = static_cast<uint64_t*>(Arena::allocate(kPageWords * sizeof(uint64_t)));
    page = {number, words};
  }
  return page.words[(thing.id() >> kObjectBits) / 64 % kPageWords];
}

Search::Search(References& references, Scopes& scopes, const BlockSizes& blocks)
    : references_(references), scopes_(scopes), blocks_(blocks) {
  for (const Object stop : scopes.stops) reached_.insert({stop, Thing::kPython});
}

void Search::run_from_names() {
  for (const Tier tier : {Tier::kUsers, Tier::kErrors, Tier::kLibraryFrames, Tier::kLibraries}) {
    for (uint32_t scope = 0; scope < scopes_.all.size(); ++scope) attempt([&] { start_at(scope, tier); });
    drain();
    popular_ = {};
  }
}

void Search::start_at(uint32_t index, Tier tier) {
  const NameScope& scope = scopes_.all[index];
  const auto begin = [&](Object value, Step step, uint32_t cost) {
    if (const Thing thing = references_.thing_of(value))
      add({thing, step, Reach::kNone, index, Reach::kNone, cost, false, false});
  };
  const auto begin_named = [&](Object name, Object value) {
    if (is(name, kStr) && (is_shell_name(name) ? Tier::kLibraries : scope.tier) == tier)
      begin(value, Step(Step::kName, name), cost_of_name(name, scope));
  };
  if (scope.tier == tier || (scope.kind == "global" && tier == Tier::kLibraries))
    for_each_entry(scope.names, begin_named);
  if (scope.tier != tier) return;
  if (scope.frame) for_each_variable(scope.frame, begin_named);
  for (const auto& [name, value] : scope.listed) begin(value, Step(Step::kField, name), 0);
}

void Search::run_from(Thing thing, const NameScope& scope, Step step) {
  scopes_.all.push_back(scope);
  add({thing, step, Reach::kNone, static_cast<uint32_t>(scopes_.all.size() - 1), Reach::kNone, 0, false,
       false});
  drain();
}

void Search::reference(Thing to, Step step) {
  const bool behind_graph = current_->is_in_graph;
  const uint32_t cost = std::min<uint32_t>(current_->cost, kMostCost) + (behind_graph ? 0 : cost_of(step));
  add({to, behind_graph ? Step(Step::kSilent) : step, current_index_, current_->scope, Reach::kNone, cost,
       behind_graph || step.kind() == Step::kGraph, false});
}

void Search::add(Reach reach) {
  if (end_ != End::kComplete) return;
  const bool is_reached = reached_.contains(reach.thing);
  Popular& popular = popular_[mix(0, reach.thing.id()) % popular_.size()];
  if (popular.thing != reach.thing) popular = {reach.thing, reach.cost};
  if (++popular.count > kMostWaysToOneThing && (is_reached || reach.cost >= popular.least_cost)) return;
  popular.least_cost = std::min<uint32_t>(popular.least_cost, reach.cost);

  const auto index = static_cast<uint32_t>(reaches_.size());
  reaches_.push_back(reach);
  if (Arena::is_half_full()) end_ = End::kNoMemory;
  if (is_reached) return;
  List& list = queue_[reach.cost % kCosts];
  (list.last == Reach::kNone ? list.first : reaches_[list.last].next) = index;
  list.last = index;
  ++waiting_;
}

// Once a budget is spent nothing more is added, but what is in the queue still counts.
void Search::drain() {
  for (uint32_t cost = 0; waiting_ > 0; ++cost) {
    for (List& list = queue_[cost % kCosts]; list.first != Reach::kNone; --waiting_) {
      const uint32_t index = std::exchange(list.first, reaches_[list.first].next);
      if (list.first == Reach::kNone) list.last = Reach::kNone;
      settle(index);
    }
  }
}

void Search::settle(uint32_t index) {
  Reach& reach = reaches_[index];
  if (reached_.contains(reach.thing)) return;
  reached_.insert(reach.thing);
  reach.is_best = true;
  if (++settled_ == kMostObjects) end_ = End::kTooManyObjects;
  if (reach.thing.kind() == Thing::kTensor) {
    attempt([&] {
      if (const uint64_t data = TorchLayout::data_of(reach.thing.words()); blocks_.contains(data))
        holders_[data].push_back(index);
    });
  }
  current_ = &reach;
  current_index_ = index;
  if (end_ == End::kComplete) references_.visit(reach.thing, *this);
}

}  // namespace snaptrace::inspect
