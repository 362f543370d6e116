// Tells the user's own files from those of libraries, the same way in the recorder and the tools.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace snaptrace {

inline std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

// True for source files and binaries that were installed rather than written by the user.
inline bool is_library_path(std::string_view path) {
  constexpr std::array<std::string_view, 8> kPrefixes = {
      "<frozen ", "/usr/include/",   "/usr/lib",        "/lib/",
      "/lib64/",  "/usr/local/lib/", "/usr/local/cuda", "/usr/local/include/"};
  constexpr std::array<std::string_view, 8> kParts = {
      "/python/snaptrace/_", "/site-packages/", "/dist-packages/", "/lib/python3/",
      "/lib/python3.",       "/lib64/python3.", "/include/c++/",   "/targets/x86_64-linux/"};
  return std::ranges::any_of(kPrefixes, [&](auto prefix) { return path.starts_with(prefix); }) ||
         std::ranges::any_of(kParts, [&](auto part) { return path.find(part) != path.npos; });
}

}  // namespace snaptrace
