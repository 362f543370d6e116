// Reads source files, and checks each against its recorded hash or, failing that, its date.
#include "symbolizer/sources.h"

#include <strings.h>

#include <cerrno>
#include <filesystem>

#include "base/paths.h"
#include "base/secrets.h"
#include "base/source_text.h"
#include "proto/trace.pb.h"

namespace snaptrace {
namespace {

namespace fs = std::filesystem;

// Keeps a forged trace from drawing a private key or the like into a file that is then passed on.
bool looks_like_source(const fs::path& path) {
  constexpr std::array kSuffixes = {".py",  ".pyx", ".c",   ".cc",  ".cpp", ".cxx", ".c++", ".cu",  ".cuh",
                                    ".h",   ".hh",  ".hpp", ".hxx", ".inc", ".inl", ".ipp", ".tcc", ".tpp",
                                    ".hip", ".s",   ".f",   ".f90", ".cuf", ".rs",  ".go"};
  const std::string suffix = path.extension();
  return path.lexically_normal().native().find("/include/") != std::string::npos ||
         std::ranges::any_of(kSuffixes,
                             [&](const char* known) { return strcasecmp(known, suffix.c_str()) == 0; });
}

std::optional<fs::path> moved(const fs::path& path, const fs::path& from, const fs::path& to) {
  const fs::path rest = path.lexically_normal().lexically_relative(from.lexically_normal());
  if (rest.empty() || *rest.begin() == "..") return std::nullopt;
  return rest == "." ? to : to / rest;
}

// An installed file must match from its package on, or any __init__.py or utils.py would do.
std::optional<std::string> under_root(const fs::path& path, const std::vector<std::string>& roots) {
  if (!looks_like_source(path)) return std::nullopt;
  const bool installed = is_library_path(path.native());
  fs::path rest = path.lexically_normal().relative_path();
  for (; !rest.empty(); rest = rest.lexically_relative(*rest.begin())) {
    if (rest == ".") break;
    for (const std::string& root : roots) {
      if (std::error_code error; *rest.begin() != ".." && fs::is_regular_file(root / rest, error))
        return root / rest;
    }
    if (installed && !is_library_path('/' + rest.native())) break;
    if (*rest.begin() == "..") return under_root(rest.native().substr(3), roots);
  }
  return std::nullopt;
}

void embed(SourceFile& file, std::string_view original, const WantedSource& wanted, bool whole) {
  std::string text = mask_source(original);
  if (whole) {
    file.text = std::move(text);
    file.lines.clear();
    return;
  }
  const std::vector<std::string_view> lines = split_lines(text);
  for (const uint32_t number : wanted.lines) {
    if (number >= 1 && number <= lines.size()) file.lines.emplace(number, lines[number - 1]);
  }
}

}  // namespace

bool SourceFinder::may_read_unchecked(const std::string& path, const WantedSource& wanted) const {
  if (wanted.vouched && options_.user_requested) return true;
  return (wanted.vouched || options_.user_requested) && looks_like_source(path);
}

std::vector<std::string> SourceFinder::places(const std::string& path, const WantedSource& wanted) const {
  // A library's relative paths start where it was built, not where the program ran.
  const fs::path full = wanted.in_user_code ? fs::path(trace_.header.directory) / path : fs::path(path);
  std::vector<std::string> places;
  for (const auto& [from, to] : options_.source_map) {
    std::optional<fs::path> place = moved(path, from, to);
    if (!place) place = moved(full, from, to);
    if (place) places.push_back(*place);
  }
  if (full.is_absolute()) places.push_back(full);
  return places;
}

// The recorder's flag means that even the hash is of an edited file, so a match does not lift it.
bool SourceFinder::flagged_by_recorder(const std::string& path) {
  if (!recorder_flags_) {
    recorder_flags_.emplace();
    for (const Chunk& chunk : trace_.file.chunks()) {
      if (chunk.header.kind == ChunkKind::kEnd) break;
      if (chunk.header.kind != ChunkKind::kFile) continue;
      pb::File record;
      trace_.file.parse(chunk, record);
      (*recorder_flags_)[record.path()] = record.changed();
    }
  }
  return (*recorder_flags_)[path];
}

SourceFinder::Result SourceFinder::find(const std::string& path, const WantedSource& wanted) {
  static const SourceFile kNothing;
  const auto record = trace_.files.find(path);
  const SourceFile& known = record == trace_.files.end() ? kNothing : record->second;
  const std::optional<std::string> rooted =
      options_.source_roots.empty() ? std::nullopt : under_root(path, options_.source_roots);
  std::vector<std::string> candidates;
  if (known.hash || may_read_unchecked(path, wanted)) candidates = places(path, wanted);
  if (rooted) candidates.insert(candidates.begin(), *rooted);
  if (candidates.empty() && !known.hash && !may_read_unchecked(path, wanted)) return {};

  // The first copy that is as it was during the run, else the first that can be read.
  std::optional<std::string> text;
  bool same = false;
  int error = ENOENT;
  for (const std::string& place : candidates) {
    struct stat status {};
    std::optional<std::string> read = read_regular(place, limits::kSourceBytes, &status);
    if (!read) error = errno;
    if (!read || read->empty()) continue;  // as files in /proc claim to be
    // A checkout's dates say nothing.
    same = known.hash ? content_hash(*read) == *known.hash
                      : place == rooted || modified_at(status) <= wanted.unchanged_since;
    if (same || !text) text = std::move(read);
    if (same) break;
  }
  if (!text) return {.error = known.has_text() ? 0 : error};
  // An installed library was built elsewhere: a newer header here is another file, not an edit.
  if (!same && !known.hash && !wanted.in_user_code) return {};

  const auto fact = trace_.facts.find("source");
  const bool withheld = fact != trace_.facts.end() && fact->second == "0";
  const bool may_embed = !withheld || (options_.user_requested && same);
  const bool whole =
      wanted.in_user_code && !is_library_path((fs::path(trace_.header.directory) / path).native());
  SourceFile file = known;
  if (same) {
    if (!known.hash) file = {.hash = content_hash(*text)};
    file.changed = file.changed && flagged_by_recorder(path);
    if (known.hash && known.text) return {};
    if (may_embed) embed(file, *text, wanted, whole);
  } else if (first_time_ || !known.has_text()) {
    // Once a trace has its text, what becomes of the original no longer concerns it.
    file.changed = true;
    if (may_embed && !known.hash && !known.has_text()) embed(file, *text, wanted, whole);
  }
  const auto fields = [](const SourceFile& f) { return std::tie(f.hash, f.text, f.lines, f.changed); };
  if (fields(file) == fields(known)) return {};
  return {std::move(file)};
}

}  // namespace snaptrace
