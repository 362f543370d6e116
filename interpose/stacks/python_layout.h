// Where CPython keeps what we read, for each supported version, as its own headers have it on x86-64.
#pragma once

#include <cstdint>

namespace snaptrace {

// Offsets in bytes; zero where a version has no such field, unless the field is really the first.
struct PythonLayout {
  int minor;
  // PyThreadState
  uint16_t top_frame;  // in 3.11 and 3.12 this is in the cframe
  uint16_t cframe;
  uint16_t cframe_previous;
  // Frames
  uint16_t previous;
  uint16_t code;
  uint16_t instruction;  // an int until 3.10, then a pointer
  uint16_t owner;
  // PyCodeObject
  uint16_t file;
  uint16_t name;
  uint16_t bytecode;
  uint16_t first_traceable;
  // The sizes of the headers of str
  uint16_t ascii_header;
  uint16_t compact_header;
  // The collector's flag in PyInterpreterState. From 3.13 the runtime states it in a table of
  // offsets, and these are the places in that table of the two to be added.
  uint16_t collecting;
  uint16_t stated_gc;
  uint16_t stated_collecting;
};

inline constexpr PythonLayout kPythonLayouts[] = {
    {9, 24, 0, 0, 24, 32, 104, 0, 104, 112, 0, 0, 48, 72, 816, 0, 0},
    {10, 24, 48, 8, 24, 32, 96, 0, 104, 112, 0, 0, 48, 72, 816, 0, 0},
    {11, 8, 56, 16, 48, 32, 56, 69, 112, 120, 184, 168, 48, 72, 848, 0, 0},
    {12, 0, 56, 8, 8, 0, 56, 70, 112, 120, 192, 176, 40, 56, 312, 0, 0},
    {13, 72, 0, 0, 8, 0, 56, 70, 112, 120, 200, 184, 40, 56, 0, 80, 576},
    {14, 72, 0, 0, 8, 0, 56, 74, 112, 120, 208, 192, 40, 56, 0, 88, 656},
};

// The same in every version that has them.
namespace python_offset {
inline constexpr int kInterpreter = 16;   // in PyThreadState
inline constexpr int kIsEntry = 68;       // in a frame of 3.11
inline constexpr int kLength = 16;        // in str
inline constexpr int kState = 32;         // in str
inline constexpr int kDealloc = 48;       // in a type
inline constexpr int kFlags = 168;        // in a type
inline constexpr int kFreeThreaded = 16;  // in the runtime's table of offsets
}  // namespace python_offset

}  // namespace snaptrace
