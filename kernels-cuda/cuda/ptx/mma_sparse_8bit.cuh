// mma.sp::ordered_metadata for bytes: a warp adds the product of a 16 x 64 tile A, which keeps 2 of
// every 4 columns, and a 64 x 8 tile B to a 16 x 8 tile. For i8 that is of i32, which wraps; sm_80
// or later. For e4m3 it is of f32; sm_89 or later. A card may keep only 13 fraction bits of an
// instruction's sum, where the model rounds once.
//
// With g = lane / 4 and t = lane % 4, byte e of register r holds:
//   A         row g + 8 (r % 2)   kept value 4t + e + 16 (r / 2)
//   B         row 4t + e + 16r    column g
// The sums lie as in mma.cuh. Every lane supplies metadata: its nibble j describes group
// 8 (t / 2) + j of row g + 8 (t % 2), in the encoding of mma_sparse.cuh.
#pragma once

#include <cstdint>

#include "common/eight_bit.cuh"
#include "ptx/call_site.cuh"

namespace sparse::ptx {

#ifdef SPARSE_EMULATOR
namespace model {

template <typename Sum>
struct ByteFragments {
  Sum* sums;
  const uint32_t* a;
  const uint32_t* b;
  uint32_t metadata;
};

template <typename Sum>
__forceinline__ Sum value_of(uint8_t bits) {
  if constexpr (std::is_same_v<Sum, int32_t>) return int8_t(bits);
  const uint32_t special = (bits & 0x7f) == 0x7f ? 0x7f800000 : 0;
  return __builtin_bit_cast(float, (bits & 0x80u) << 24 | (bits & 0x7fu) << 20 | special) * 0x1p120f;
}

template <typename Sum>
EMULATOR_UNCHECKED void multiply_sparse_bytes(ByteFragments<Sum>* const* lanes, emulator::Team) {
  std::conditional_t<std::is_same_v<Sum, float>, double, Sum> a[16][32], b[64][8];
  for (unsigned lane = 0; lane < 32; ++lane) {
    for (unsigned byte = 0; byte < 16; ++byte) {
      const unsigned g = lane / 4, t = lane % 4, r = byte / 4, e = byte % 4;
      a[g + 8 * (r % 2)][4 * t + e + 16 * (r / 2)] = value_of<Sum>(lanes[lane]->a[r] >> 8 * e);
      b[4 * t + e + 16 * r][g] = value_of<Sum>(lanes[lane]->b[r] >> 8 * e);
    }
  }
  for (unsigned row = 0; row < 16; ++row) {
    std::remove_all_extents_t<decltype(a)> sums[8] = {};
    for (unsigned group = 0; group < 16; ++group) {
      const unsigned lane = 4 * (row % 8) + 2 * (group / 8) + row / 8, j = group % 8;
      const unsigned nibble = lanes[lane]->metadata >> 4 * j & 0xf;
      if (nibble % 4 >= nibble / 4) {
        emulator::fault("mma.sp metadata 0x%X is undefined: nibble %u of lane %u", nibble, j, lane);
      }
      for (unsigned col = 0; col < 8; ++col) {
        sums[col] += a[row][2 * group] * b[4 * group + nibble % 4][col] +
                     a[row][2 * group + 1] * b[4 * group + nibble / 4][col];
      }
    }
    for (unsigned col = 0; col < 8; ++col) {
      lanes[4 * (row % 8) + col / 2]->sums[2 * (row / 8) + col % 2] += sums[col];
    }
  }
}

}  // namespace model
#endif

#ifndef SPARSE_EMULATOR
namespace detail {

// For sm_90 and sm_100, ptxas makes it of dozens of shuffles and conversions. In line, those spill.
#if __CUDA_ARCH__ / 100 == 9 || __CUDA_ARCH__ / 100 == 10
#define SPARSE_E4M3_INLINING inline __noinline__
#else
#define SPARSE_E4M3_INLINING __forceinline__
#endif

__device__ SPARSE_E4M3_INLINING float4 multiply_e4m3(uint4 a, uint4 b, uint32_t metadata) {
  float4 d;
  asm volatile(
      "mma.sp::ordered_metadata.sync.aligned.m16n8k64.row.col.f32.e4m3.e4m3.f32 {%0, %1, %2, %3}, "
      "{%4, %5, %6, %7}, {%8, %9, %10, %11}, {%13, %13, %13, %13}, %12, 0;"
      : "=f"(d.x), "=f"(d.y), "=f"(d.z), "=f"(d.w)
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y), "r"(b.z), "r"(b.w),
        "r"(metadata), "f"(0.0f));
  return d;
}
#undef SPARSE_E4M3_INLINING

}  // namespace detail
#endif

__device__ __forceinline__ void mma_sparse_m16n8k64(int32_t (&sums)[4], const uint32_t (&a)[4],
                                                    const uint32_t (&b)[4],
                                                    uint32_t metadata SPARSE_CALL_SITE) {
#ifdef SPARSE_EMULATOR
  model::ByteFragments<int32_t> own{sums, a, b, metadata};
  emulator::meet<model::multiply_sparse_bytes<int32_t>>(
      {"mma.sp.m16n8k64", site.file, site.line, true}, emulator::kWarp, own);
#else
  asm volatile(
      "mma.sp::ordered_metadata.sync.aligned.m16n8k64.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, "
      "{%4, %5, %6, %7}, {%8, %9, %10, %11}, {%0, %1, %2, %3}, %12, 0;"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]), "r"(b[2]), "r"(b[3]),
        "r"(metadata));
#endif
}

// The tensor cores of sm_89 would cut a running sum to 13 fraction bits, so they start from zero.
__device__ __forceinline__ void mma_sparse_e4m3_m16n8k64(float (&sums)[4], const uint32_t (&a)[4],
                                                         const uint32_t (&b)[4],
                                                         uint32_t metadata SPARSE_CALL_SITE) {
#ifdef SPARSE_EMULATOR
  model::ByteFragments<float> own{sums, a, b, metadata};
  emulator::meet<model::multiply_sparse_bytes<float>>(
      {"mma.sp.m16n8k64.e4m3", site.file, site.line, true}, emulator::kWarp, own);
#else
  const float4 products =
      detail::multiply_e4m3({a[0], a[1], a[2], a[3]}, {b[0], b[1], b[2], b[3]}, metadata);
  sums[0] += products.x, sums[1] += products.y, sums[2] += products.z, sums[3] += products.w;
#endif
}

}  // namespace sparse::ptx
