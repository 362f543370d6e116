// Loads elfutils' client on demand, as libdw does: it is optional, and brings in libcurl.
#include "symbolizer/debuginfod.h"

#include <dlfcn.h>

#include <cstdlib>
#include <memory>

#include "proto/file.h"

namespace snaptrace {

std::optional<std::string> fetch_debug_file(const std::string& build_id) {
  constexpr size_t kLongestBuildId = 64;
  const char* servers = std::getenv("DEBUGINFOD_URLS");
  if (!servers || !*servers || build_id.empty() || build_id.size() > kLongestBuildId) return std::nullopt;
  static void* const library = dlopen("libdebuginfod.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) return std::nullopt;
  const auto begin = reinterpret_cast<void* (*)()>(dlsym(library, "debuginfod_begin"));
  const auto end = reinterpret_cast<void (*)(void*)>(dlsym(library, "debuginfod_end"));
  const auto find =
      reinterpret_cast<int (*)(void*, const char*, int, char**)>(dlsym(library, "debuginfod_find_debuginfo"));
  if (!begin || !end || !find) return std::nullopt;

  const std::unique_ptr<void, void (*)(void*)> client(begin(), end);
  if (!client) return std::nullopt;
  char* found = nullptr;
  const Descriptor file(find(client.get(), build_id.data(), static_cast<int>(build_id.size()), &found));
  const std::unique_ptr<char, void (*)(void*)> path(found, std::free);
  if (!file || !path) return std::nullopt;
  return path.get();
}

}  // namespace snaptrace
