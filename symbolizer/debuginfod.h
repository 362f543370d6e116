// Fetches debug files from the servers that the user has named in DEBUGINFOD_URLS.
#pragma once

#include <optional>
#include <string>

namespace snaptrace {

// The path of the file in the client's cache. Without DEBUGINFOD_URLS, the client is not even loaded.
std::optional<std::string> fetch_debug_file(const std::string& build_id);

}  // namespace snaptrace
