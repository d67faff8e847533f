// A CSR matrix on the device.
#pragma once

#include <cstdint>

#include "common/load.cuh"

namespace sparse {

// Columns and values are padded with zeros to a multiple of this many entries.
constexpr unsigned kCsrAlignment = 8;

template <typename T>
struct Csr {
  // Entries per load: as many as keep both their columns and their values within one instruction.
  static constexpr unsigned kPack = kWidestLoadBytes / (sizeof(T) > 4 ? sizeof(T) : 4);
  static_assert(kCsrAlignment % kPack == 0, "the last pack would leave the arrays");

  const uint32_t* offsets;
  const uint32_t* columns;
  const T* values;
};

}  // namespace sparse
