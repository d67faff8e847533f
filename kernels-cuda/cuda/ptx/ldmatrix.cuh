// ldmatrix: a warp loads one, two or four 8 x 8 matrices of 16-bit elements from shared memory.
//
// Lanes 8r to 8r + 7 each give one row of matrix r: 16 bytes, aligned to 16. The other lanes'
// addresses are unused. With g = lane / 4 and t = lane % 4, register r receives elements 2t and
// 2t + 1 of row g or, when transposed, element g of rows 2t and 2t + 1. All 32 lanes must call.
#pragma once

#include <cstdint>

#include "ptx/call_site.cuh"

namespace sparse::ptx {

#ifdef SPARSE_EMULATOR
namespace model {

struct MatrixLoad {
  const uint16_t* row;
  uint32_t* registers;
};

template <unsigned kCount, bool kTransposed>
EMULATOR_UNCHECKED void load_matrices(MatrixLoad* const* lanes, emulator::Team) {
  for (unsigned lane = 0; lane < 32; ++lane) {
    const unsigned g = lane / 4, t = lane % 4;
    for (unsigned matrix = 0; matrix < kCount; ++matrix) {
      MatrixLoad* const* rows = lanes + 8 * matrix;
      const uint32_t low = kTransposed ? rows[2 * t]->row[g] : rows[g]->row[2 * t];
      const uint32_t high = kTransposed ? rows[2 * t + 1]->row[g] : rows[g]->row[2 * t + 1];
      lanes[lane]->registers[matrix] = low | high << 16;
    }
  }
}

}  // namespace model
#endif

template <bool kTransposed = false, unsigned kCount>
__device__ __forceinline__ void ldmatrix(uint32_t (&registers)[kCount],
                                         const void* row SPARSE_CALL_SITE) {
  static_assert(kCount == 1 || kCount == 2 || kCount == 4, "ldmatrix has no other count");
#ifdef SPARSE_EMULATOR
  if (emulator::lane() < 8 * kCount) emulator::check_load(row, 16, 16, emulator::Space::kShared);
  model::MatrixLoad load{static_cast<const uint16_t*>(row), registers};
  emulator::meet<model::load_matrices<kCount, kTransposed>>(
      {"ldmatrix", site.file, site.line, true}, emulator::kWarp, load);
#else
  const auto from = static_cast<unsigned>(__cvta_generic_to_shared(row));
#define SPARSE_LDMATRIX(form)                                                                     \
  if constexpr (kCount == 1) {                                                                    \
    asm volatile("ldmatrix.sync.aligned.m8n8.x1" form ".shared.b16 {%0}, [%1];"                   \
                 : "=r"(registers[0])                                                             \
                 : "r"(from)                                                                      \
                 : "memory");                                                                     \
  } else if constexpr (kCount == 2) {                                                             \
    asm volatile("ldmatrix.sync.aligned.m8n8.x2" form ".shared.b16 {%0, %1}, [%2];"               \
                 : "=r"(registers[0]), "=r"(registers[1])                                         \
                 : "r"(from)                                                                      \
                 : "memory");                                                                     \
  } else {                                                                                        \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" form                                             \
                 ".shared.b16 {%0, %1, %2, %3}, "                                                 \
                 "[%4];"                                                                          \
                 : "=r"(registers[0]), "=r"(registers[1]), "=r"(registers[2]), "=r"(registers[3]) \
                 : "r"(from)                                                                      \
                 : "memory");                                                                     \
  }
  if constexpr (kTransposed) {
    SPARSE_LDMATRIX(".trans")
  } else {
    SPARSE_LDMATRIX("")
  }
#undef SPARSE_LDMATRIX
#endif
}

}  // namespace sparse::ptx
