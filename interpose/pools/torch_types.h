// Records the dtype and shape of a tensor, as proto/torch_events.h spells them.
#pragma once

#include <span>
#include <string>

#include "proto/torch_events.h"

namespace snaptrace {

inline constexpr size_t kMostDimensions = 16;

// Of a c10::ScalarType; zero if it is not one that we know.
uint64_t element_bytes(uint8_t dtype) noexcept;

// Such as "float32 8,128". Empty for an unknown dtype, or too many dimensions.
std::string type_text(uint8_t dtype, std::span<const int64_t> sizes);

// Does nothing where that is empty.
void record_type(TorchEvent kind, uint64_t address, uint8_t dtype, std::span<const int64_t> sizes) noexcept;

}  // namespace snaptrace
