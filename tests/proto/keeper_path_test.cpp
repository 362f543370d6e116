// Keepers' paths, as they are stored now and as the first release spelt them.
#include "proto/keeper_path.h"

#include "proto/keeper_keys.h"
#include "tests/support/catch.h"

namespace snaptrace {
namespace {

std::string kinds_in(std::string_view stored) {
  std::string kinds;
  for (const KeeperEdge& edge : decode_path(stored))
    kinds.append(kinds.empty() ? "" : " ").append(kind_name(edge.kind));
  return kinds;
}

}  // namespace

TEST_CASE("a path that was stored spelt gives its edges, and is spelt as before") {
  const std::pair<const char*, const char*> paths[] = {
      {"history[*].loss.grad_fn", "name items attribute graph"},
      {R"(cache["a.b[0]"][12])", "name key index"},
      {"hook.<closure>.output", "name closure"},
      {"errors[0].__traceback__.<locals of <lambda>>.x", "name index attribute local"},
      {"<cycle of Node>.data.<item>.<key>.<inside>", "cycle attribute set_item dict_key inside"},
      {"mask.<cache>[*][0]", "name cache index"},
      {"head(.next)*.value...", "name chain attribute cut"},
      {"sys.exc_info()[1]", "name attribute name index"},
      {"x.grad_fn_copy", "name attribute"},
      {R"(d["quote\"]"].x)", "name key attribute"}};
  for (const auto& [text, kinds] : paths) {
    CHECK(kinds_in(text) == kinds);
    CHECK(spell(decode_path(text)) == text);
  }
}

TEST_CASE("edges keep their lengths and bounds, and lose only their keys") {
  using Kind = KeeperEdge::Kind;
  const KeeperPath path = {
      {Kind::kName, "jobs"}, {Kind::kKey, R"("a,b")", "", 3}, {Kind::kIndex, "4", "", 5, 8}};
  const KeeperPath read = decode_path(encode_path(path));
  CHECK(spell(read) == R"(jobs["a,b"][4])");
  CHECK((read[1].length == 3U && !read[1].bound && read[2].length == 5U && read[2].bound == 8U));

  const std::string bare = without_keys(encode_path(path) + "\tglobal\t" + encode_path(path));
  const KeeperPath second = decode_path(bare.substr(bare.rfind('\t') + 1));
  CHECK(spell(second) == "jobs[*][4]");
  CHECK(second[1].length == 3U);
  CHECK(bare.find("a,b") == bare.npos);
}

}  // namespace snaptrace
