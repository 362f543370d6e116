// The settings of PyTorch's caching allocator, and how they decide the size of a block.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "base/bytes.h"

namespace snaptrace {

// PyTorch serves requests up to this size from small segments, and larger ones never.
inline constexpr Bytes kSmallRequest{1 << 20};
inline constexpr Bytes kSmallSegment{2 << 20};  // also the page of a small expandable segment

struct AllocatorSettings {
  static constexpr Bytes kNoLimit{UINT64_MAX};

  bool expandable_segments = false;
  Bytes large_segment{20 << 20};  // also the page of a large expandable segment
  Bytes max_split = kNoLimit;
  Bytes max_non_split_rounding{20 << 20};
  std::array<uint32_t, 16> divisions{};  // for requests from 1 MiB, from 2 MiB, and so on
  double garbage_collection_threshold = 0;
  double memory_fraction = 1;

  // Takes text such as PYTORCH_CUDA_ALLOC_CONF holds. Returns why PyTorch would refuse it, or nothing. The
  // settings that are in order are taken even so.
  std::string apply(std::string_view text);

  Bytes rounded(Bytes requested) const;
  // Whether the rest of a free block is cut off when it serves a rounded request.
  bool splits(Bytes block, Bytes request, bool expandable) const;

  bool operator==(const AllocatorSettings&) const = default;
};

// One text that has the effect of several that were given in turn. A trace parts those by semicolons.
std::string settings_in_effect(std::string_view texts);

// `text` with the settings of `more`, each in place of any that has its name.
std::string with_settings(std::string_view text, std::string_view more);

}  // namespace snaptrace
