// mma.sp::ordered_metadata: as mma.cuh, for a 16 x 32 tile A that keeps 2 of every 4 columns.
//
// A's registers hold the 16 x 16 kept values. Of each four lanes, the pair with t / 2 == selector
// supplies the metadata: its nibble j describes group 4 (t % 2) + j % 4 of row g + 8 (j / 4), and
// is p + 4q for kept positions p < q. Any other nibble is undefined, so padding must be 0x4. The
// model takes it that rows of B at dropped positions have no effect, even if NaN.
#pragma once

#include "ptx/mma.cuh"

namespace sparse::ptx {

#ifdef SPARSE_EMULATOR
namespace model {

struct SparseFragments : Fragments {
  uint32_t metadata;
  unsigned selector;
};

template <typename T>
EMULATOR_UNCHECKED void multiply_sparse(SparseFragments* const* lanes, emulator::Team) {
  const unsigned selector = lanes[0]->selector;
  for (unsigned lane = 0; lane < 32; ++lane) {
    if (lanes[lane]->selector > 1 || lanes[lane]->selector != selector) {
      emulator::fault("mma.sp needs one selector, 0 or 1, but lane %u has %u", lane,
                      lanes[lane]->selector);
    }
  }
  float a[16][16], b[32][8];
  gather_a<T>(lanes, a);
  gather_b<T>(lanes, b);
  for (unsigned row = 0; row < 16; ++row) {
    const float* b_rows[16];
    for (unsigned group = 0; group < 8; ++group) {
      const unsigned lane = 4 * (row % 8) + 2 * selector + group / 4, j = 4 * (row / 8) + group % 4;
      const unsigned nibble = lanes[lane]->metadata >> 4 * j & 0xf;
      if (nibble % 4 >= nibble / 4) {
        emulator::fault("mma.sp metadata 0x%X is undefined: nibble %u of lane %u", nibble, j, lane);
      }
      b_rows[2 * group] = b[4 * group + nibble % 4];
      b_rows[2 * group + 1] = b[4 * group + nibble / 4];
    }
    add_row(lanes, row, a[row], b_rows);
  }
}

}  // namespace model
#endif

// `selector` is an immediate of the instruction, so it should be constant once loops are unrolled.
template <typename T>
__device__ __forceinline__ void mma_sparse_m16n8k32(float (&sums)[4], const uint32_t (&a)[4],
                                                    const uint32_t (&b)[4], uint32_t metadata,
                                                    unsigned selector SPARSE_CALL_SITE) {
  static_assert(kIsHalfWidth<T>);
#ifdef SPARSE_EMULATOR
  model::SparseFragments own{{sums, a, b}, metadata, selector};
  emulator::meet<model::multiply_sparse<T>>({"mma.sp.m16n8k32", site.file, site.line, true},
                                            emulator::kWarp, own);
#else
#define SPARSE_MMA(type, pair)                                                                   \
  asm volatile("mma.sp::ordered_metadata.sync.aligned.m16n8k32.row.col.f32." type "." type       \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9, %10, %11}, {%0, %1, %2, %3}, " \
               "%12, " #pair ";"                                                                 \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                      \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]), "r"(b[2]),    \
                 "r"(b[3]), "r"(metadata))
  if (selector > 1) __trap();
  if constexpr (std::is_same_v<T, f16>) {
    if (selector == 0) SPARSE_MMA("f16", 0);
    if (selector == 1) SPARSE_MMA("f16", 1);
  } else {
    if (selector == 0) SPARSE_MMA("bf16", 0);
    if (selector == 1) SPARSE_MMA("bf16", 1);
  }
#undef SPARSE_MMA
#endif
}

}  // namespace sparse::ptx
