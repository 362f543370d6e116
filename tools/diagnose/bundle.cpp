// Copies symbolized traces, and describes the environment that they recorded, not this machine's.
#include "tools/diagnose/bundle.h"

#include <fmt/core.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "proto/error.h"
#include "symbolizer/atomic_file.h"
#include "symbolizer/symbolizer.h"
#include "tools/describe_json.h"

namespace snaptrace {

namespace fs = std::filesystem;

Bundle::Bundle(const std::string& folder, bool with_source) : with_source_(with_source) {
  std::error_code error;
  folder_ = fs::weakly_canonical(fs::absolute(folder, error), error);
  if (!folder_.has_filename()) folder_ = folder_.parent_path();
  if (fs::exists(folder_, error) && !(fs::is_directory(folder_, error) && fs::is_empty(folder_, error))) {
    throw Error(fmt::format("{}: a bundle needs a new or empty folder", folder));
  }
  fs::create_directories(folder_.parent_path(), error);
  std::string staging = folder_.string() + ".partial-XXXXXX";
  if (!mkdtemp(staging.data())) throw Error(fmt::format("{}: {}", folder, std::strerror(errno)));
  staging_ = staging;
}

Bundle::~Bundle() {
  std::error_code ignored;
  if (!staging_.empty()) fs::remove_all(staging_, ignored);
}

std::string Bundle::add_trace(const Trace& trace, size_t index) const {
  // Traces from two folders may have one name.
  const std::string name = fmt::format("{}-{}", index, fs::path(trace.path).stem().string() + ".snaptrace");
  write_trace(trace, staging_ / name, with_source_);
  JsonWriter json;
  json.object([&] {
    write_process_fields(json, trace);
    json.field("file", name)
        .field("directory", trace.header.directory)
        .field("start_unix_us", trace.header.start_unix_micros)
        .field("recorder_version", trace.header.recorder_version);
    json.key("variables").object([&] {
      for (const auto& [variable, value] : trace.header.environment) json.field(variable, value);
    });
    json.key("facts").object([&] {
      for (const auto& [fact, value] : trace.facts) json.field(fact, value);
    });
    std::vector<std::string_view> libraries;
    trace.modules.for_each([&](ModuleId, const Module& module) { libraries.push_back(module.path); });
    json.key("libraries").array(libraries);
  });
  return json.take();
}

void Bundle::finish(std::string_view text, std::string_view json, const std::vector<std::string>& processes) {
  const auto write = [&](const char* name, std::string_view content) {
    AtomicFile file(staging_ / name);
    file.write(content);
    file.commit();
  };
  JsonWriter environment;
  environment.object([&] {
    environment.key("processes").array(processes, [&](const std::string& entry) {
      environment.verbatim(entry);
    });
  });
  write("findings.txt", text);
  write("findings.json", json);
  write("environment.json", environment.take() + '\n');
  std::error_code error;
  fs::rename(staging_, folder_, error);
  if (error) throw Error(fmt::format("{}: {}", folder_.string(), error.message()));
  staging_.clear();
}

}  // namespace snaptrace
