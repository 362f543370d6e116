// What a program says of itself: regions, modules, marks and other notes. A null name is an empty one.
#pragma once

#include <cstdint>

namespace snaptrace {
class Session;
struct ThreadCache;
}  // namespace snaptrace

namespace snaptrace::api {

void region_begin(const char* name) noexcept;
void region_end() noexcept;
// These start no trace. A region that begins before there is one waits for the thread's first event.
void region_begin_lazily(const char* name) noexcept;
void region_end_lazily() noexcept;
void begin_waiting_regions(Session& session, ThreadCache& thread);
void module_begin(const char* name) noexcept;
void module_end() noexcept;
void module_return(const char* name, uint64_t output, const char* type) noexcept;
void mark(const char* name) noexcept;
void annotate(int kind, uint64_t address, const char* text) noexcept;
void pause() noexcept;
void resume() noexcept;

}  // namespace snaptrace::api
