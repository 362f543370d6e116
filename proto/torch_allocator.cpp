// Reads settings as PyTorch does in c10/core/AllocatorConfig.cpp and c10/cuda/CUDAAllocatorConfig.cpp.
#include "proto/torch_allocator.h"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdlib>
#include <optional>
#include <vector>

#include "base/quantity.h"

namespace snaptrace {
namespace {

constexpr uint64_t kSmallestBlock = 512;
constexpr int kMebibyteBits = 20;

struct Setting {
  std::string key;
  std::string value;
};

// Up to the separator, or to a closing bracket if one opens first.
std::string_view take_until(std::string_view& text, char separator) {
  size_t end = text.find(separator);
  if (text.substr(0, end).find('[') != text.npos) end = text.find(separator, text.find(']'));
  const std::string_view taken = text.substr(0, end);
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

// "a:1,b:[2:3,4:5]". White space counts for nothing, even inside a word.
std::vector<Setting> split_settings(std::string_view text) {
  std::string compact(text);
  std::erase_if(compact, [](unsigned char c) { return std::isspace(c) != 0; });
  std::vector<Setting> settings;
  for (std::string_view rest = compact; !rest.empty();) {
    std::string_view value = take_until(rest, ',');
    const std::string_view key = take_until(value, ':');
    settings.push_back({std::string(key), std::string(value)});
  }
  return settings;
}

std::string join_settings(const std::vector<Setting>& settings) {
  std::string text;
  for (const auto& [key, value] : settings)
    text.append(text.empty() ? "" : ",").append(key).append(":").append(value);
  return text;
}

void put_setting(std::vector<Setting>& settings, const Setting& setting) {
  bool replaced = false;
  for (Setting& old : settings) {
    if (old.key != setting.key) continue;
    old = setting;
    replaced = true;
  }
  if (!replaced) settings.push_back(setting);
}

bool is_word(std::string_view value) { return !value.empty() && value.find_first_of(",:[]") == value.npos; }

std::optional<std::vector<Setting>> list_in(std::string_view value) {
  if (!value.starts_with('[') || !value.ends_with(']')) return std::nullopt;
  return split_settings(value.substr(1, value.size() - 2));
}

// As with std::stoull and std::stod, what follows the number is ignored: "128MB" is 128.
template <typename Number>
std::optional<Number> number_in(const std::string& value) {
  char* end = nullptr;
  errno = 0;
  Number number{};
  if constexpr (std::is_integral_v<Number>) {
    number = std::strtoull(value.c_str(), &end, 10);
  } else {
    number = std::strtod(value.c_str(), &end);
  }
  return is_word(value) && errno == 0 && end != value.c_str() ? std::optional(number) : std::nullopt;
}

uint64_t count_in(const std::string& value) { return number_in<uint64_t>(value).value_or(0); }

bool set_size(Bytes& size, const std::string& value, Bytes least) {
  const Bytes typed{std::min<uint64_t>(count_in(value), UINT32_MAX) << kMebibyteBits};
  if (typed >= least) size = typed;
  return typed >= least;
}

// "4", or "[256:1,1024:4,>:8]", in which the first also holds for smaller sizes, and 0 turns rounding off.
bool set_divisions(std::array<uint32_t, 16>& divisions, const std::string& value) {
  const auto bounded = [](uint64_t count) {
    return static_cast<uint32_t>(std::min<uint64_t>(count, 1U << 31));
  };
  const std::optional<std::vector<Setting>> list = list_in(value);
  if (!list) {
    const bool valid = std::has_single_bit(count_in(value));
    if (valid) divisions.fill(bounded(count_in(value)));
    return valid;
  }
  size_t last = 0;
  bool first = true;
  for (const auto& [from, typed] : *list) {
    if (std::popcount(number_in<uint64_t>(typed).value_or(UINT64_MAX)) > 1) return false;
    const uint32_t count = bounded(count_in(typed));
    if (from == ">") {
      std::fill(divisions.begin() + last + 1, divisions.end(), count);
      continue;
    }
    if (!std::has_single_bit(count_in(from))) return false;
    last = std::min<size_t>(std::bit_width(count_in(from)) - 1, divisions.size() - 1);
    std::fill(divisions.begin() + (first ? 0 : last), divisions.begin() + last + 1, count);
    first = false;
  }
  return true;
}

// What a setting takes, if it cannot take the value that it was given.
using Refusal = std::optional<std::string>;

Refusal unless(bool taken, std::string wanted) { return taken ? std::nullopt : Refusal(std::move(wanted)); }

Refusal check_switch(std::string_view value) {
  return unless(value == "True" || value == "False", "takes True or False, spelt just so");
}

// These do not bear on which device blocks there are, so their values are only checked.
Refusal check_idle(std::string_view key, const std::string& value) {
  constexpr std::array<std::string_view, 8> kSwitches = {
      "graph_capture_record_stream_reuse", "pinned_free_catch_all",        "pinned_use_background_threads",
      "pinned_use_cuda_host_register",     "pinned_use_hip_host_register", "release_lock_on_cudamalloc",
      "release_lock_on_hipmalloc",         "throw_on_cudamalloc_oom"};
  constexpr uint64_t kMostThreads = 128;
  if (std::ranges::count(kSwitches, key) > 0) return check_switch(value);
  if (key == "backend") return unless(value == "native", "can only be native here");
  if (key == "pinned_num_register_threads")
    return unless(std::has_single_bit(count_in(value)) && count_in(value) <= kMostThreads,
                  "takes a power of two up to 128");
  if (key == "pinned_reserve_segment_size_mb")
    return unless(count_in(value) > 0, "takes a whole number of MiB above 0");
  if (key == "pinned_max_round_threshold_mb" || key == "pinned_max_cached_size_mb")
    return unless(number_in<uint64_t>(value).has_value(), "takes a whole number of MiB");
  if (key == "expandable_segments_reserve")
    return unless(is_word(value), "takes a fraction, or a size such as 40G");
  if (key == "expandable_segments_reserve_by_class")
    return unless(list_in(value).has_value(), "takes a list such as [name:40G]");
  if (key.empty()) return "is no setting: a comma or a colon has nothing before it";
  return key == lower_case(key) ? "is no setting of PyTorch's allocator"
                                : "is no setting of PyTorch's allocator, whose names are in lower case";
}

Refusal set(AllocatorSettings& s, std::string_view key, const std::string& value) {
  if (key == "expandable_segments") {
    s.expandable_segments = value == "True";
    return check_switch(value);
  }
  if (key == "max_split_size_mb" || key == "max_non_split_rounding_mb") {
    return unless(
        set_size(key == "max_split_size_mb" ? s.max_split : s.max_non_split_rounding, value, s.large_segment),
        "takes a whole number of MiB, no less than a large segment's " +
            std::to_string(s.large_segment.value >> kMebibyteBits));
  }
  if (key == "large_segment_size_mb") {
    const bool taken = set_size(s.large_segment, value, {11 << kMebibyteBits});
    s.max_non_split_rounding = s.large_segment;
    return unless(taken, "takes a whole number of MiB above 10");
  }
  if (key == "roundup_power2_divisions")
    return unless(set_divisions(s.divisions, value), "takes a power of two, or a list such as [256:1,>:4]");
  const double share = number_in<double>(value).value_or(-1);
  if (key == "garbage_collection_threshold") {
    const bool valid = share > 0 && share < 1;
    if (valid) s.garbage_collection_threshold = share;
    return unless(valid, "takes a number above 0 and below 1");
  }
  if (key == "per_process_memory_fraction") {
    const bool valid = share >= 0 && share <= 1;
    if (valid) s.memory_fraction = share;
    return unless(valid, "takes a number from 0 to 1");
  }
  return check_idle(key, value);
}

}  // namespace

std::string AllocatorSettings::apply(std::string_view text) {
  // PyTorch forgets these each time, and keeps the others.
  max_split = kNoLimit;
  divisions = {};
  garbage_collection_threshold = 0;
  std::string problem =
      text.find(';') == text.npos ? "" : "PyTorch parts its settings with commas, not semicolons";
  std::vector<Setting> settings = split_settings(text);
  // It is read first wherever it stands, since it bounds the other sizes.
  std::stable_partition(settings.begin(), settings.end(),
                        [](const Setting& s) { return s.key == "large_segment_size_mb"; });
  for (const auto& [key, value] : settings) {
    const Refusal refusal = set(*this, key, value);
    if (refusal && problem.empty()) problem.append("'").append(key).append("' ").append(*refusal);
  }
  return problem;
}

std::string settings_in_effect(std::string_view texts) {
  if (texts.find(';') == texts.npos) return std::string(texts);
  std::vector<Setting> kept;
  while (!texts.empty()) {
    std::erase_if(kept, [](const Setting& s) {
      return s.key == "max_split_size_mb" || s.key == "roundup_power2_divisions" ||
             s.key == "garbage_collection_threshold";
    });
    for (const Setting& setting : split_settings(take_until(texts, ';'))) put_setting(kept, setting);
  }
  return join_settings(kept);
}

std::string with_settings(std::string_view text, std::string_view more) {
  std::vector<Setting> settings = split_settings(text);
  for (const Setting& setting : split_settings(more)) put_setting(settings, setting);
  return join_settings(settings);
}

Bytes AllocatorSettings::rounded(Bytes requested) const {
  const uint64_t size = std::max(requested.value, kSmallestBlock);
  const int interval = std::clamp(static_cast<int>(std::bit_width(size)) - 1 - kMebibyteBits, 0, 15);
  const uint64_t count = divisions.at(interval);
  const uint64_t step =
      count > 1 && size > kSmallestBlock * count ? std::bit_floor(size) / count : kSmallestBlock;
  return {(size + step - 1) / step * step};
}

bool AllocatorSettings::splits(Bytes block, Bytes request, bool expandable) const {
  const Bytes rest = excess(block, request);
  if (request <= kSmallRequest || expandable) return rest.value >= kSmallestBlock;
  return request < max_split && rest > kSmallRequest;
}

}  // namespace snaptrace
