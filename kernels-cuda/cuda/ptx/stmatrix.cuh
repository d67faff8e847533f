// stmatrix: the reverse of `ldmatrix`, with the same layout. All 32 lanes must call. sm_90.
#pragma once

#include <cstdint>

#include "ptx/call_site.cuh"
#include "ptx/shared_address.cuh"

namespace sparse::ptx {

#ifdef SPARSE_EMULATOR
namespace model {

struct MatrixStore {
  uint16_t* row;
  const uint32_t* registers;
};

template <unsigned kCount, bool kTransposed>
EMULATOR_UNCHECKED void store_matrices(MatrixStore* const* lanes, emulator::Team) {
  for (unsigned lane = 0; lane < 32; ++lane) {
    for (unsigned half = 0; half < 2 * kCount; ++half) {
      const unsigned matrix = half / 2, g = lane / 4, element = 2 * (lane % 4) + half % 2;
      MatrixStore* const* rows = lanes + 8 * matrix;
      (kTransposed ? rows[element]->row[g] : rows[g]->row[element]) =
          lanes[lane]->registers[matrix] >> 16 * (half % 2);
    }
  }
}

}  // namespace model
#endif

template <bool kTransposed = false, unsigned kCount>
__device__ __forceinline__ void stmatrix(void* row,
                                         const uint32_t (&registers)[kCount] SPARSE_CALL_SITE) {
  static_assert(kCount == 1 || kCount == 2 || kCount == 4, "stmatrix has no other count");
#ifdef SPARSE_EMULATOR
  // The store is recorded after the meeting, which would otherwise pass for a `__syncwarp` that
  // follows it. The load only checks the address first.
  const bool has_row = emulator::lane() < 8 * kCount;
  if (has_row) emulator::check_load(row, 16, 16, emulator::Space::kShared);
  model::MatrixStore store{static_cast<uint16_t*>(row), registers};
  emulator::meet<model::store_matrices<kCount, kTransposed>>(emulator::at("stmatrix", site),
                                                             emulator::kWarp, store);
  if (has_row) emulator::check_store(row, 16, 16, emulator::Space::kShared);
#else
  const uint32_t to = shared_address(row);
#define SPARSE_STMATRIX(form, list, ...)                                     \
  asm volatile("stmatrix.sync.aligned.m8n8" form ".shared.b16 [%0], " list ";" \
               :                                                             \
               : "r"(to), __VA_ARGS__                                        \
               : "memory")
#define SPARSE_STMATRIX_FORMS(form)                                                          \
  if constexpr (kCount == 1) {                                                               \
    SPARSE_STMATRIX(".x1" form, "{%1}", "r"(registers[0]));                                  \
  } else if constexpr (kCount == 2) {                                                        \
    SPARSE_STMATRIX(".x2" form, "{%1, %2}", "r"(registers[0]), "r"(registers[1]));           \
  } else {                                                                                   \
    SPARSE_STMATRIX(".x4" form, "{%1, %2, %3, %4}", "r"(registers[0]), "r"(registers[1]),    \
                    "r"(registers[2]), "r"(registers[3]));                                   \
  }
  if constexpr (kTransposed) {
    SPARSE_STMATRIX_FORMS(".trans")
  } else {
    SPARSE_STMATRIX_FORMS("")
  }
#undef SPARSE_STMATRIX_FORMS
#undef SPARSE_STMATRIX
#endif
}

}  // namespace sparse::ptx
