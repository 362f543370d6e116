// Words and sizes as people type them, for the commands' flags and the recorder's settings alike.
#pragma once

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>
#include <string>

#include "ledger/types.h"

namespace snaptrace {

// Without the white space at either end.
inline std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n\f\v";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

// Of ASCII letters only, whatever locale the traced program has set.
inline std::string lower_case(std::string_view text) {
  std::string out(text);
  for (char& c : out) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return out;
}

using Units = std::map<std::string, double, std::less<>>;

// Takes a number and its unit off the front of lower-case text.
inline std::optional<double> take_quantity(std::string_view& text, const Units& units) {
  double number = 0;
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), number, std::chars_format::fixed);
  if (error != std::errc() || !(number >= 0)) return std::nullopt;
  text = trimmed(text.substr(end - text.data()));
  const size_t letters = std::min(text.find_first_of("0123456789 "), text.size());
  const auto unit = units.find(text.substr(0, letters));
  if (unit == units.end()) return std::nullopt;
  text = trimmed(text.substr(letters));
  return number * unit->second;
}

inline bool fits_a_count(double number) { return number < 0x1p63; }

// "8G", "1.5 GiB", "512mb". All units are binary.
inline std::optional<Bytes> read_size(std::string_view text) {
  Units units = {{"", 1}, {"b", 1}, {"bytes", 1}};
  double factor = 1;
  for (const std::string prefix : {"k", "m", "g", "t", "p"}) {
    factor *= 1024;
    for (const char* suffix : {"", "b", "i", "ib"}) units[prefix + suffix] = factor;
  }
  const std::string lower = lower_case(trimmed(text));
  std::string_view rest = lower;
  const std::optional<double> size = take_quantity(rest, units);
  if (!size || !rest.empty() || !fits_a_count(*size)) return std::nullopt;
  const auto whole = static_cast<uint64_t>(*size);  // not llround, which is in libm
  return Bytes{whole + (*size - static_cast<double>(whole) >= 0.5 ? 1 : 0)};
}

}  // namespace snaptrace
