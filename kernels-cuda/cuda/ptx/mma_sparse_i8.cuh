// mma.sp::ordered_metadata for i8: a warp adds the product of a 16 x 64 tile A, which keeps 2 of
// every 4 columns, and a 64 x 8 tile B to a 16 x 8 tile of i32, which wraps. sm_80 or later.
//
// With g = lane / 4 and t = lane % 4, byte e of register r holds:
//   A         row g + 8 (r % 2)   kept value 4t + e + 16 (r / 2)
//   B         row 4t + e + 16r    column g
// The sums lie as in mma.cuh. Every lane supplies metadata: its nibble j describes group
// 8 (t / 2) + j of row g + 8 (t % 2), in the encoding of mma_sparse.cuh.
#pragma once

#include <cstdint>

#include "ptx/call_site.cuh"

namespace sparse::ptx {

#ifdef SPARSE_EMULATOR
namespace model {

struct ByteFragments {
  int32_t* sums;
  const uint32_t* a;
  const uint32_t* b;
  uint32_t metadata;
};

EMULATOR_UNCHECKED inline void multiply_sparse_bytes(ByteFragments* const* lanes, emulator::Team) {
  int8_t a[16][32], b[64][8];
  for (unsigned lane = 0; lane < 32; ++lane) {
    for (unsigned byte = 0; byte < 16; ++byte) {
      const unsigned g = lane / 4, t = lane % 4, r = byte / 4, e = byte % 4;
      a[g + 8 * (r % 2)][4 * t + e + 16 * (r / 2)] = lanes[lane]->a[r] >> 8 * e;
      b[4 * t + e + 16 * r][g] = lanes[lane]->b[r] >> 8 * e;
    }
  }
  for (unsigned row = 0; row < 16; ++row) {
    int32_t sums[8] = {};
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

__device__ __forceinline__ void mma_sparse_m16n8k64(int32_t (&sums)[4], const uint32_t (&a)[4],
                                                    const uint32_t (&b)[4],
                                                    uint32_t metadata SPARSE_CALL_SITE) {
#ifdef SPARSE_EMULATOR
  model::ByteFragments own{sums, a, b, metadata};
  emulator::meet<model::multiply_sparse_bytes>({"mma.sp.m16n8k64", site.file, site.line, true},
                                               emulator::kWarp, own);
#else
  asm volatile(
      "mma.sp::ordered_metadata.sync.aligned.m16n8k64.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, "
      "{%4, %5, %6, %7}, {%8, %9, %10, %11}, {%0, %1, %2, %3}, %12, 0;"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]), "r"(b[2]), "r"(b[3]),
        "r"(metadata));
#endif
}

}  // namespace sparse::ptx
