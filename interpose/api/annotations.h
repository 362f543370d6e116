// What a program says of itself: regions, modules, marks and other notes. A null name is an empty one.
#pragma once

#include <cstdint>

namespace snaptrace::api {

void region_begin(const char* name) noexcept;
void region_end() noexcept;
void module_begin(const char* name) noexcept;
void module_end() noexcept;
void mark(const char* name) noexcept;
void annotate(int kind, uint64_t address, const char* text) noexcept;
void pause() noexcept;
void resume() noexcept;

}  // namespace snaptrace::api
