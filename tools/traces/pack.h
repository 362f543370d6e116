// Copies of traces that stand alone, and one file that holds those of a whole job.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace snaptrace {

// Writes symbolized copies, and returns how many could not be read. Throws Error if it is interrupted.
size_t copy_traces(const std::vector<std::string>& paths, const std::filesystem::path& folder, bool source);

// A pack is a tar archive of traces, and goes by its name.
bool is_pack(std::string_view path);
// Whether it is an archive as write_pack makes them.
bool holds_only_traces(const std::string& path);
// Both throw Error. write_pack uses up the folder.
void write_pack(const std::filesystem::path& folder, const std::string& path);
// The folder that it gives lasts until the command ends.
std::string unpack(const std::string& path);
// The paths that it has been given.
const std::vector<std::string>& unpacked_packs();

}  // namespace snaptrace
