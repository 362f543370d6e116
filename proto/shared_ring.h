// Keeps a ring in System V shared memory. That outlives a killed process as a mapped file would, but
// it cannot be truncated, frozen or run out of room, so a store to it never faults or stalls.
// Whoever next finds the ring of a dead process saves it in its ring file and frees the memory.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "proto/ring_layout.h"

namespace snaptrace {

// Zeroed memory that `nonce` finds again; the nonce is changed if it is taken. Null if the system has none.
void* create_shared_ring(uint64_t& nonce, size_t bytes);
// The memory goes when the last process that has it attached does.
void remove_shared_ring(uint64_t nonce);

// Makes the ring file, with room for the ring, so that a disk that fills later can still take it.
void reserve_ring_file(const std::string& path, RingHeader& ring, size_t bytes);
// False if that is not this ring's file, or it cannot be written.
bool save_ring(const RingHeader& ring, const char* path);

// The bytes of the ring with this nonce: from shared memory, or else from the file.
std::optional<std::string> read_ring(const std::string& path, uint64_t nonce);
// For a ring whose events are now in its trace.
void discard_ring(const std::string& path, uint64_t nonce);
// Saves and frees the rings of this user's dead processes. Only those whose files are on the same file system
// as that of `ours` are saved, since another one may hang.
void collect_abandoned_rings(const RingHeader& ours);

// Asks the process that has this ring to record what keeps its tensors, and waits for that to be in its
// trace. False if it is not on this machine, has no Python helper, or does not answer.
bool request_keepers(uint64_t nonce);

// If that process has a ring, tells its flusher that SIGTERM is coming, and waits a moment for the answer.
// Safe in a signal handler.
void announce_termination(pid_t process);

}  // namespace snaptrace
