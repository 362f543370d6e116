// The functions that only the Python helper calls; python/snaptrace/torch/recorder.py is the other side. The
// two are installed together, so unlike snaptrace.h this may change.
#include "base/paths.h"
#include "interpose/core/this_thread.h"
#include "interpose/helper/line_maps.h"
#include "interpose/helper/modules.h"
#include "interpose/helper/object_graph.h"
#include "interpose/helper/operators.h"
#include "interpose/output/flusher.h"

namespace snaptrace {
namespace {

uint32_t take_errands() noexcept {
  Session* session = Session::current();
  return session ? session->helper().take() : 0;
}

void run_errand(uint32_t errand) noexcept {
  if (Session* session = Session::current()) session->helper().run(Errand(errand));
}

// The address and size of each live block of PyTorch's, good until the next call. Returns their number.
size_t live_blocks(const uint64_t** pairs) noexcept {
  size_t count = 0;
  const Unnoticed unnoticed;
  on_this_thread(Session::current(), [&](Session& session, ThreadCache&) {
    // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): on_this_thread catches it
    static auto& latest = *new std::shared_ptr<std::vector<uint64_t>>;
    latest = std::make_shared<std::vector<uint64_t>>();
    const auto copy = [found = latest, heaps = session.tensor_heaps()](Flusher& flusher) {
      const Ledger& ledger = flusher.ledger();
      ledger.state().blocks.for_each([&](const Block& block) {
        const SiteKey& site = ledger.sites()[block.site];
        if (site.pool == HeapId{} && heaps.contains(site.heap))
          found->insert(found->end(), {block.address, block.size.value});
      });
    };
    if (post(session.ring(), copy) && session.ring().flush()) {
      *pairs = latest->data();
      count = latest->size() / 2;
    }
    return true;
  });
  return count;
}

void watch_code(const void* call, const void* step) noexcept {
  modules::watched.step = step;
  modules::watched.call = call;
}

void set_fact(const char* key, const char* value) noexcept { record_fact(key, value); }

int is_users_file(const char* path) noexcept { return is_users_path(path) ? 1 : 0; }

// Stores its text, as for a file that a stack names.
void name_file(const char* path) noexcept {
  const Unnoticed unnoticed;
  on_this_thread(Session::current(), [&](Session& session, ThreadCache&) {
    session.name_file(path);
    return true;
  });
}

int keeps_source() noexcept {
  const Session* session = Session::current();
  return session && session->settings().source ? 1 : 0;
}

// Each gives null or 0 for want of memory.
ObjectGraph* graph_begin(const uint64_t* stops, size_t count) noexcept try {
  return new ObjectGraph({stops, count});
} catch (const std::bad_alloc&) {
  return nullptr;
}

int graph_add(ObjectGraph* graph, void* parents, void* held, void* fresh) noexcept try {
  graph->add(parents, held, fresh);
  return 1;
} catch (const std::bad_alloc&) {
  return 0;
}

size_t graph_references(ObjectGraph* graph, const uint64_t* objects, size_t count,
                        const uint64_t** pairs) noexcept try {
  const std::vector<uint64_t>& found = graph->references_to({objects, count});
  *pairs = found.data();
  return found.size() / 2;
} catch (const std::bad_alloc&) {
  return 0;
}

void graph_end(ObjectGraph* graph) noexcept { delete graph; }

struct HelperTable {
  decltype(&HelperThread::set_callback) set_callback = HelperThread::set_callback;
  decltype(&take_errands) take = take_errands;
  decltype(&run_errand) run = run_errand;
  decltype(&live_blocks) blocks = live_blocks;
  decltype(&watch_code) watch = watch_code;
  decltype(&modules::announce) announce = modules::announce;
  decltype(&modules::take_unnamed) take_unnamed = modules::take_unnamed;
  decltype(&set_fact) fact = set_fact;
  decltype(&map_line) map = map_line;
  decltype(&is_users_file) is_users = is_users_file;
  decltype(&name_file) name = name_file;
  decltype(&keeps_source) source = keeps_source;
  decltype(&graph_begin) begin = graph_begin;
  decltype(&graph_add) add = graph_add;
  decltype(&graph_references) references = graph_references;
  decltype(&graph_end) end = graph_end;
  decltype(&operators::describe) describe_operator = operators::describe;
  decltype(&operators::observe) observe_operators = operators::observe;
};

}  // namespace

extern "C" [[gnu::visibility("default")]] const void* snaptrace_helper_table() {
  static constexpr HelperTable kTable;
  return &kTable;
}

}  // namespace snaptrace
