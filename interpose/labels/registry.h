// What is known of the job's modules, optimizers and weights. It is keyed by their addresses, and refers to
// modules and optimizers only weakly, to hear of each death before the address can come back.
#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "interpose/core/session.h"
#include "interpose/core/shared_state.h"
#include "interpose/inspect/torch_layout.h"

namespace snaptrace::labels {

// All of it belongs to one recording. A forked child's, or a later one, starts afresh.
struct Names {
  struct Module {
    Object root = nullptr;
    std::string path;  // in its model
    // What its allocations are charged to. Empty if that is its caller: it is in no model and has no
    // parameters, as nn.Softmax(1) within a forward().
    std::string label;
    uint64_t number = 0;  // its sites' label is kModuleKey and this; zero until it allocates
    std::vector<inspect::Words> weights;
    Object lone_class = nullptr;  // its class, while it is in no model, has no submodule and is not trained
  };
  // Modules that have had one name in turn share their number, so that their allocations share their sites.
  struct Number {
    uint64_t value = 0;
    bool is_shared = false;
  };
  // A module that no other holds.
  struct Model {
    std::string title;               // before its paths, if another model had the plain ones
    std::string class_name;          // of which the title is made
    std::vector<std::string> names;  // the first parts of its paths
  };
  struct Optimizer {
    std::vector<inspect::Words> weights;  // those that are in no module
    uint64_t digest = 0;                  // of its state's addresses
    uint64_t patience = 0;                // doubles with each inspection that finds nothing new
    uint64_t steps_to_skip = 0;
    bool has_stepped = false;
    // Its gradients are assigned, as by FSDP, and so are labelled only when it is inspected.
    bool has_assigned_gradients = false;
  };
  struct Weight {
    Object owner = nullptr;
    int64_t elements = 0;
    std::string fields;  // of its annotations: a tab, its module, a tab and its name
    uint64_t round = 0;
    bool accumulates = false;  // a backward pass has labelled a gradient of its
  };

  const Session* session = nullptr;
  std::unordered_map<Object, Module> modules;
  std::unordered_map<Object, Model> models;
  std::unordered_map<Object, Optimizer> optimizers;
  std::unordered_map<inspect::Words, Weight> weights;
  std::unordered_map<std::string, Number> numbers;      // by label
  std::unordered_map<std::string, size_t> taken;        // how many models use each first part of a path
  std::unordered_map<std::string, size_t> next_titles;  // by class: no lower number is free
  std::unordered_map<Object, size_t> lone_deaths;       // by class
  uint64_t latest_number = 0;
  uint64_t rounds = 0;

  void drop_weights(Object owner, std::vector<inspect::Words>& owned);
  void drop_model(Object root);
};

struct Registry : Names {
  // Hold the GIL, and the collector. False if it cannot be watched.
  bool watch(Object object);
  void forget(Object reference);

  Object callback = nullptr;
  std::unordered_map<Object, Object> referents;  // by weak reference
  std::unordered_set<Object> watched;
};

// Changes whenever an answer that a thread has cached may have.
inline std::atomic<uint64_t> epoch{0};

// As with_state().
template <typename Work>
auto with_registry(const Session& session, Work work) noexcept {
  return with_state<Registry>([&](Registry& registry) {
    if (registry.session != &session) static_cast<Names&>(registry) = {&session};
    return work(registry);
  });
}

}  // namespace snaptrace::labels
