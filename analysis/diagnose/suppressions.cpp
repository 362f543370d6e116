// Reads the rules, and matches them as shell patterns.
#include "analysis/diagnose/suppressions.h"

#include <fmt/core.h>
#include <fnmatch.h>
#include <strings.h>

#include <cerrno>
#include <charconv>
#include <cstring>

#include "proto/error.h"
#include "proto/quantity.h"
#include "proto/source_text.h"

namespace snaptrace {
namespace {

std::optional<FindingKind> kind_named(std::string_view word) {
  for (size_t i = 0; i < kFindingKindNames.size(); ++i) {
    const std::string_view name = kFindingKindNames[i];
    if (word.size() == name.size() && strncasecmp(word.data(), name.data(), name.size()) == 0)
      return FindingKind(i);
  }
  return std::nullopt;
}

bool matches(const std::string& glob, std::string_view text) {
  return !text.empty() && (glob == text || fnmatch(glob.c_str(), std::string(text).c_str(), 0) == 0);
}

// The whole path, or any tail of it that begins at a folder.
bool matches_path(const std::string& glob, std::string_view path) {
  return matches(glob, path) || matches("*/" + glob, path);
}

// With or without its parameters, and its namespaces or class.
bool matches_function(const std::string& glob, std::string_view function) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)";
  const size_t anonymous = function.find(kAnonymous);
  const size_t from = anonymous == function.npos ? 0 : anonymous + kAnonymous.size();
  const std::string_view name = function.substr(0, function.find('(', from));
  return matches(glob, function) || matches(glob, name) || matches("*::" + glob, name);
}

}  // namespace

void Suppressions::read(const std::string& path) {
  const std::optional<std::string> text = read_regular(path, 1 << 20);
  if (!text)
    throw Error(fmt::format("{}: {}", path, errno == EINVAL ? "not a regular file" : std::strerror(errno)));
  if (text->find('\0') != std::string::npos) {
    throw Error(fmt::format("{}: this is UTF-16 or binary; save it as UTF-8", path));
  }
  size_t number = 0;
  for (std::string_view line : split_lines(*text)) {
    ++number;
    line = trimmed(line.substr(0, std::min(line.find(" #"), line.find("\t#"))));
    if (line.empty() || line.starts_with('#')) continue;
    Rule rule{FindingKind::kLeak};
    const size_t colon = line.find(':');
    const std::optional<FindingKind> kind = kind_named(trimmed(line.substr(0, colon)));
    if (kind && colon != line.npos && !line.substr(colon).starts_with("::")) {
      rule.kind = *kind;
      line = trimmed(line.substr(colon + 1));
    }
    if (const size_t last = line.rfind(':'); last != line.npos && line.find("::") == line.npos) {
      const std::string_view digits = trimmed(line.substr(last + 1));
      const auto [end, error] = std::from_chars(digits.begin(), digits.end(), rule.line);
      if (error != std::errc() || end != digits.end() || rule.line == 0) {
        throw Error(fmt::format("{}:{}: '{}' is neither KIND:PATTERN, such as leak:load_model, nor FILE:LINE",
                                path, number, line));
      }
      line = trimmed(line.substr(0, last));
    }
    if (line.empty()) throw Error(fmt::format("{}:{}: the pattern is missing", path, number));
    rule.glob = line;
    rules_.push_back(std::move(rule));
  }
}

bool Suppressions::covers(FindingKind kind, const Frames& frames, StackId stack) const {
  for (const Rule& rule : rules_) {
    if (rule.kind != kind) continue;
    for (const ResolvedFrame* frame : frames.whole(stack)) {
      if (rule.line != 0
              ? frame->line == rule.line && matches_path(rule.glob, frame->file)
              : matches_function(rule.glob, frame->function) || matches_path(rule.glob, frame->file) ||
                    matches_path(rule.glob, frame->library)) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace snaptrace
