// Adds branches to the memo.
#include "interpose/stacks/native_memo.h"

#include <algorithm>
#include <span>

namespace snaptrace {

void NativeMemo::add(Origin origin, uintptr_t limit, const NativeStack& stack, uint64_t identity) {
  const bool fits = std::ranges::all_of(stack.words, [&](const StackWord& word) {
    return word.value <= kValueMask && static_cast<size_t>(word.at - origin.frame) >> (64 - kValueBits) == 0;
  });
  if (!fits) return;
  if (arena_.size() >= kMostWords) clear();
  const Search found = search(origin, limit);
  if (found.identity != 0 || found.words_read > stack.words.size()) return;

  const std::span<const StackWord> rest = std::span(stack.words).subspan(found.words_read);
  const size_t start = arena_.size();
  arena_.insert(arena_.end(), {identity, rest.size()});
  for (const StackWord& word : rest) {
    arena_.push_back(static_cast<uint64_t>(word.at - origin.frame) << kValueBits | word.value);
  }
  branches_.put(found.missing_branch, start);
}

void NativeMemo::clear() {
  branches_.clear();
  arena_.clear();
}

}  // namespace snaptrace
