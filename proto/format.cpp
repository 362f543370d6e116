// The format's two hashes.
#include "proto/format.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace snaptrace {

uint64_t content_hash(std::string_view bytes) { return XXH64(bytes.data(), bytes.size(), 0); }

uint32_t chunk_checksum(const ChunkHeader& header, std::string_view stored) {
  const uint64_t seed = XXH64(&header, offsetof(ChunkHeader, checksum), 0);
  return static_cast<uint32_t>(XXH64(stored.data(), stored.size(), seed));
}

}  // namespace snaptrace
