// What /proc tells of a process that is to be attached to.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace snaptrace {

// Throws Error if it plainly cannot be, with the cause.
void require_attachable(uint32_t pid);

// Which of the system's rules has kept a debugger from it.
std::string refusal_cause(uint32_t pid);

// The recorder that it has loaded already, if any.
std::optional<std::string> loaded_recorder(uint32_t pid);

// The files of its glibc, by paths that work from here and under every name that they have.
std::vector<std::filesystem::path> glibc_files(uint32_t pid);

// For a thread that a debugger has stopped: how good a place this is to call dlopen from.
enum class Place { kUnsafe, kRunning, kAsleep };
Place place_of(uint32_t pid, uint32_t thread);

}  // namespace snaptrace
