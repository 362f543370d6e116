// Reads Python's objects where they lie. Nothing here changes a reference count or runs the job's code.
#pragma once

#include <cstring>
#include <optional>
#include <span>
#include <string_view>

#include "interpose/inspect/inspector.h"
#include "interpose/stacks/python.h"
#include "interpose/stacks/python_api.h"

namespace snaptrace::inspect {

template <typename T = Object>
T field(const void* object, ptrdiff_t offset) {
  T value;
  // NOLINTNEXTLINE(bugprone-sizeof-expression): T may be a pointer
  std::memcpy(&value, static_cast<const char*>(object) + offset, sizeof value);
  return value;
}

inline const PythonLayout& layout() { return py.layout; }

// A field that is counted from the end of PyObject.
template <typename T = Object>
T body(Object object, ptrdiff_t offset) {
  return field<T>(object, layout().object_header() + offset);
}

// Bits of a type's flags.
enum TypeFlag : uint64_t {
  kInlineValues = 1 << 2,
  kManagedDict = 1 << 4,
  kHeapType = 1 << 9,
  kCollected = 1 << 14,  // the garbage collector knows its instances
  kList = 1 << 25,
  kTuple = 1 << 26,
  kBytes = 1 << 27,
  kStr = 1 << 28,
  kDict = 1 << 29,
  kException = 1 << 30,
  kType = uint64_t{1} << 31,
};

inline Object type_of(Object object) { return body(object, -static_cast<ptrdiff_t>(sizeof(Object))); }
inline uint64_t flags_of(Object type) { return body<uint64_t>(type, python_offset::after_header::kFlags); }
inline bool is(Object object, TypeFlag flag) { return object && (flags_of(type_of(object)) & flag) != 0; }
// Of a list, a tuple, a deque or a dict.
inline size_t length_of(Object object) { return body<size_t>(object, python_offset::after_header::kLength); }
// Zero while it is being destroyed. A free-threaded build splits the count, and there it is always 1.
inline uint32_t reference_count(Object object) {
  return layout().free_threaded ? 1 : field<uint32_t>(object, 0);
}

// Of a list or a tuple; else empty. One that is being filled has null items.
std::span<const Object> items_of(Object sequence);

// As C spells it, such as "collections.deque".
inline std::string_view native_name(Object type) {
  return body<const char*>(type, python_offset::after_header::kTypeName);
}
String qualified_name(Object type);
// The type, and all that it derives from.
inline std::span<const Object> lineage(Object type) {
  return items_of(body(type, python_offset::after_header::kMro));
}
bool derives_from(Object type, Object base);
inline Object namespace_of_class(Object type) { return body(type, python_offset::after_header::kTypeDict); }

// These take any object or null, and are empty or false unless it is a str.
String text_of(Object string, size_t most = 4096);
bool equals(Object string, std::string_view ascii);
bool starts_with(Object string, char first);

std::optional<int64_t> integer_of(Object object);

// Calls visit(key, value). It does nothing unless that is a dict.
template <typename Visit>
void for_each_entry(Object dict, Visit visit) {
  if (!is(dict, kDict)) return;
  Object key = nullptr;
  Object value = nullptr;
  for (ssize_t place = 0; py.dict_next(dict, &place, &key, &value) != 0;) visit(key, value);
}
// Null if there is none. It looks at each key in turn, since hashing could run the job's code.
Object entry(Object dict, std::string_view key);

// An instance's attributes are in its dict, or from 3.11 they may lie beside it until it needs one.
struct Attributes {
  Object dict = nullptr;
  std::span<const Object> values;
  const Object* names = nullptr;  // every second word
};
Attributes attributes_of(Object object);

template <typename Visit>
void for_each_attribute(const Attributes& attributes, Visit visit) {
  for_each_entry(attributes.dict, visit);
  for (size_t i = 0; i < attributes.values.size(); ++i) {
    if (attributes.values[i]) visit(attributes.names[2 * i], attributes.values[i]);
  }
}
// Null unless the instance itself has it.
Object attribute(Object object, std::string_view name);

}  // namespace snaptrace::inspect
