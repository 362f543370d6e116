// Leaves the archive to tar.
#include "tools/traces/pack.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <list>
#include <set>

#include "base/atomic_file.h"
#include "base/error.h"
#include "base/quantity.h"
#include "base/source_text.h"
#include "tools/cli/values.h"
#include "tools/render/terminal.h"
#include "tools/system/interrupt.h"
#include "tools/system/process.h"
#include "tools/system/staging_folder.h"
#include "tools/traces/batch.h"

namespace snaptrace {
namespace {

std::vector<std::string> packs;

// Returns what it printed.
std::string run_tar(const std::string& subject, std::vector<std::string> command) {
  const Descriptor said(memfd_create("tar", MFD_CLOEXEC));
  command.insert(command.begin(), {"tar", "--force-local"});
  const int status = Process({.command = std::move(command), .output = said.get()}).wait();
  std::string text = read_to_end(said.get());
  if (status == 0) return text;
  throw Error(fmt::format("{}: {}", subject, text.substr(0, text.find('\n'))));
}

}  // namespace

size_t copy_traces(const std::vector<std::string>& paths, const std::filesystem::path& folder, bool source) {
  std::set<std::string> names;
  const BatchOptions options{.symbolize = {.source = source, .user_requested = true}};
  const TraceWork work = [&](Trace& opened, const ProgressCallback&) {
    return [&, trace = std::make_shared<Trace>(std::move(opened))] {
      if (interrupt() != 0) throw Error("it was interrupted");
      const std::string stem = std::filesystem::path(trace->path).stem();
      std::string name = stem;
      for (size_t n = 2; !names.insert(name).second; ++n) name = fmt::format("{}-{}", stem, n);
      const std::string copy = folder / (name + std::string(kTraceSuffix));
      write_trace(*trace, copy, source);
      if (trace->file.damaged())
        warn(fmt::format("{}: only what precedes its damage is copied", trace->path));
    };
  };
  return process_traces(paths, options, work).size();
}

bool is_pack(std::string_view path) { return lower_case(path).ends_with(".tar"); }

void write_pack(const std::filesystem::path& folder, const std::string& path) {
  const std::string whole = folder.native() + ".tar";
  run_tar(path, {"-C", folder, "-cf", whole, "."});
  std::filesystem::remove_all(folder);  // so that the disk holds two copies at most
  struct stat status {};
  const Descriptor archive = open_regular(whole, status);
  AtomicFile file(path);
  constexpr off_t kPieceBytes = 1 << 20;
  for (off_t done = 0; done < status.st_size;) {
    const std::string piece = read_at(archive.get(), done, kPieceBytes);
    if (piece.empty()) throw Error(fmt::format("{}: {}", whole, std::strerror(errno)));
    file.write(piece);
    done += std::ssize(piece);
  }
  file.commit();
}

bool holds_only_traces(const std::string& path) {
  try {
    const std::string listing = run_tar(path, {"-tf", path});
    const std::vector<std::string_view> names = split_lines(listing);
    return names.size() > 1 && std::ranges::all_of(names, [](std::string_view name) {
             return name == "./" || (name.rfind('/') == 1 && name.ends_with(kTraceSuffix));
           });
  } catch (const Error&) {
    return false;
  }
}

std::string unpack(const std::string& path) {
  static std::list<StagingFolder> unpacked;
  const std::filesystem::path& folder = unpacked.emplace_back(std::filesystem::temp_directory_path()).path();
  run_tar(path, {"--no-same-owner", "--no-overwrite-dir", "-C", folder, "--wildcards", "--transform=s,.*/,,",
                 "-xf", path, fmt::format("*{}", kTraceSuffix)});
  packs.push_back(path);
  return folder;
}

const std::vector<std::string>& unpacked_packs() { return packs; }

}  // namespace snaptrace
