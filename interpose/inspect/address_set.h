// A set of objects as a bit for each address at which one could be. It stays in the cache, as no hash table
// would.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "interpose/inspect/inspector.h"

namespace snaptrace::inspect {

class AddressSet {
 public:
  bool contains(const void* object) { return (word(object) & bit(object)) != 0; }
  void insert(const void* object) { word(object) |= bit(object); }

  // Gives each address rounded down to 16 bytes, at which all that the collector tracks are aligned.
  template <typename Visit>
  void for_each(Visit visit) const {
    for (const auto& [number, words] : pages_) {
      for (size_t at = 0; at < kPageWords; ++at) {
        for (uint64_t bits = words[at]; bits != 0; bits &= bits - 1)
          visit(reinterpret_cast<const char*>(number << kPageBits | (at * 64 + std::countr_zero(bits))
                                                                        << kObjectBits));
      }
    }
  }

 private:
  static constexpr int kObjectBits = 4;  // none is smaller than 16 bytes
  static constexpr int kPageBits = 20;
  static constexpr size_t kPageWords = 1 << (kPageBits - kObjectBits - 6);
  struct Page {
    uintptr_t number = UINTPTR_MAX;
    uint64_t* words = nullptr;
  };

  static uintptr_t place(const void* object) { return reinterpret_cast<uintptr_t>(object) >> kObjectBits; }
  static uint64_t bit(const void* object) { return uint64_t{1} << place(object) % 64; }

  uint64_t& word(const void* object) {
    const uintptr_t number = place(object) >> (kPageBits - kObjectBits);
    Page& page = recent_[number % recent_.size()];
    if (page.number != number) [[unlikely]]
      page = find_page(number);
    return page.words[place(object) / 64 % kPageWords];
  }

  [[gnu::noinline]] Page find_page(uintptr_t number) {
    uint64_t*& words = pages_[number];
    if (!words) words = static_cast<uint64_t*>(Arena::allocate(kPageWords * sizeof(uint64_t)));
    return {number, words};
  }

  Map<uintptr_t, uint64_t*> pages_;
  std::array<Page, 1024> recent_;
};

}  // namespace snaptrace::inspect
