// mma.sync: a warp adds the product of a 16 x K tile A and a K x 8 tile B to a 16 x 8 tile of f32.
// T is f16 or bf16. All 32 lanes must call. sm_80 or later.
//
// With g = lane / 4 and t = lane % 4, half e of register r holds:
//   A     row g + 8 (r % 2)   column 2t + e + 8 (r / 2)
//   B     row 2t + e + 8r     column g
//   sums  row g + 8 (r / 2)   column 2t + r % 2            (whole registers)
// The order and rounding of the additions are the card's. The model rounds once.
#pragma once

#include <cstdint>
#include <type_traits>

#include "common/element.cuh"
#include "ptx/call_site.cuh"

namespace sparse::ptx {

template <typename T>
constexpr bool kIsHalfWidth = std::is_same_v<T, f16> || std::is_same_v<T, bf16>;

#ifdef SPARSE_EMULATOR
namespace model {

struct Fragments {
  float* sums;
  const uint32_t* a;
  const uint32_t* b;
};

// Half `e` of a register. NVIDIA's host conversions would be checked at every step, and slow.
template <typename T>
__forceinline__ float unpack(uint32_t pair, unsigned e) {
  const uint32_t bits = pair >> 16 * e << 16;
  if constexpr (std::is_same_v<T, bf16>) return __builtin_bit_cast(float, bits);
  const uint32_t moved = (bits & 0x80000000) | (bits & 0x7fff0000) >> 3;
  if ((bits & 0x7c000000) == 0x7c000000) return __builtin_bit_cast(float, moved | 0x7f800000);
  return __builtin_bit_cast(float, moved) * 0x1p112f;
}

template <typename T, unsigned kCols, class Lane>
__forceinline__ void gather_a(Lane* const* lanes, float (&a)[16][kCols]) {
  for (unsigned lane = 0; lane < 32; ++lane) {
    for (unsigned half = 0; half < kCols / 2; ++half) {
      const unsigned r = half / 2, e = half % 2;
      a[lane / 4 + 8 * (r % 2)][2 * (lane % 4) + e + 8 * (r / 2)] = unpack<T>(lanes[lane]->a[r], e);
    }
  }
}

template <typename T, unsigned kRows, class Lane>
__forceinline__ void gather_b(Lane* const* lanes, float (&b)[kRows][8]) {
  for (unsigned lane = 0; lane < 32; ++lane) {
    for (unsigned half = 0; half < kRows / 4; ++half) {
      const unsigned r = half / 2, e = half % 2;
      b[2 * (lane % 4) + e + 8 * r][lane / 4] = unpack<T>(lanes[lane]->b[r], e);
    }
  }
}

// Adds each of a row's factors times the row of B that it names.
template <unsigned kCount, class Lane>
__forceinline__ void add_row(Lane* const* lanes, unsigned row, const float (&factors)[kCount],
                             const float* const (&b_rows)[kCount]) {
  for (unsigned col = 0; col < 8; ++col) {
    float& sum = lanes[4 * (row % 8) + col / 2]->sums[2 * (row / 8) + col % 2];
    double exact = sum;
    for (unsigned k = 0; k < kCount; ++k) exact += double{factors[k]} * b_rows[k][col];
    sum = exact;
  }
}

template <typename T, unsigned kDepth>
EMULATOR_UNCHECKED void multiply_dense(Fragments* const* lanes, emulator::Team) {
  float a[16][kDepth], b[kDepth][8];
  gather_a<T>(lanes, a);
  gather_b<T>(lanes, b);
  const float* b_rows[kDepth];
  for (unsigned k = 0; k < kDepth; ++k) b_rows[k] = b[k];
  for (unsigned row = 0; row < 16; ++row) add_row(lanes, row, a[row], b_rows);
}

}  // namespace model
#endif

template <typename T>
__device__ __forceinline__ void mma_m16n8k16(float (&sums)[4], const uint32_t (&a)[4],
                                             const uint32_t (&b)[2] SPARSE_CALL_SITE) {
  static_assert(kIsHalfWidth<T>);
#ifdef SPARSE_EMULATOR
  model::Fragments own{sums, a, b};
  emulator::meet<model::multiply_dense<T, 16>>({"mma.m16n8k16", site.file, site.line, true},
                                               emulator::kWarp, own);
#else
#define SPARSE_MMA(type)                                                         \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type            \
               ".f32 "                                                           \
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])      \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
  if constexpr (std::is_same_v<T, f16>) {
    SPARSE_MMA("f16");
  } else {
    SPARSE_MMA("bf16");
  }
#undef SPARSE_MMA
#endif
}

template <typename T>
__device__ __forceinline__ void mma_m16n8k8(float (&sums)[4], const uint32_t (&a)[2],
                                            const uint32_t (&b)[1] SPARSE_CALL_SITE) {
  static_assert(kIsHalfWidth<T>);
#ifdef SPARSE_EMULATOR
  model::Fragments own{sums, a, b};
  emulator::meet<model::multiply_dense<T, 8>>({"mma.m16n8k8", site.file, site.line, true},
                                              emulator::kWarp, own);
#else
#define SPARSE_MMA(type)                                                    \
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32." type "." type        \
               ".f32 "                                                      \
               "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"        \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) \
               : "r"(a[0]), "r"(a[1]), "r"(b[0]))
  if constexpr (std::is_same_v<T, f16>) {
    SPARSE_MMA("f16");
  } else {
    SPARSE_MMA("bf16");
  }
#undef SPARSE_MMA
#endif
}

}  // namespace sparse::ptx
