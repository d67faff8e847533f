// Spells out `wgmma.mma_async` for each shape, type and place of A. Kernels use wgmma.cuh.
#pragma once

#include "ptx/wgmma_descriptor.cuh"

namespace sparse::ptx::detail {

// The emulator takes these numbers.
enum class Input : uint32_t { kF16, kBf16, kS8, kE4m3 };

#ifndef SPARSE_EMULATOR

#define SPARSE_LIST_8 "%0,%1,%2,%3"
#define SPARSE_LIST_16 SPARSE_LIST_8 ",%4,%5,%6,%7"
#define SPARSE_LIST_32 SPARSE_LIST_16 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define SPARSE_LIST_64 SPARSE_LIST_32 \
  ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define SPARSE_LIST_96 SPARSE_LIST_64 \
  ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47"
#define SPARSE_LIST_128 SPARSE_LIST_96 \
  ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define SPARSE_LIST_192 SPARSE_LIST_128 \
  ",%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79" \
  ",%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95"
#define SPARSE_LIST_256 SPARSE_LIST_192 \
  ",%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111" \
  ",%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127"

#define SPARSE_SUMS_8(as, i) as(sums[i]), as(sums[i + 1]), as(sums[i + 2]), as(sums[i + 3])
#define SPARSE_SUMS_16(as, i) SPARSE_SUMS_8(as, i), SPARSE_SUMS_8(as, i + 4)
#define SPARSE_SUMS_32(as, i) SPARSE_SUMS_16(as, i), SPARSE_SUMS_16(as, i + 8)
#define SPARSE_SUMS_64(as, i) SPARSE_SUMS_32(as, i), SPARSE_SUMS_32(as, i + 16)
#define SPARSE_SUMS_96(as, i) SPARSE_SUMS_64(as, i), SPARSE_SUMS_32(as, i + 32)
#define SPARSE_SUMS_128(as, i) SPARSE_SUMS_64(as, i), SPARSE_SUMS_64(as, i + 32)
#define SPARSE_SUMS_192(as, i) SPARSE_SUMS_128(as, i), SPARSE_SUMS_64(as, i + 64)
#define SPARSE_SUMS_256(as, i) SPARSE_SUMS_128(as, i), SPARSE_SUMS_128(as, i + 64)

// Every form has the same eleven inputs, and names those that it needs.
#define SPARSE_ASM(n, as, flag, opcode, rest)                                                  \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, " flag ", 0; wgmma.mma_async" opcode            \
               " {" SPARSE_LIST_##n "}, " rest "; }"                                           \
               : SPARSE_SUMS_##n(as, 0)                                                        \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(a_tile), "l"(b_tile),         \
                 "r"(metadata), "n"(kSelector), "r"(accumulate), "n"(kMajorA), "n"(kMajorB)    \
               : "memory")

#define SPARSE_TYPES(n, tiles, meta, flag, majors)                                             \
  if constexpr (!kSparse && kInput == Input::kF16) {                                           \
    SPARSE_ASM(n, "+f", flag, ".sync.aligned.m64n" #n "k16.f32.f16.f16",                       \
               tiles ", p, 1, 1, " majors);                                                    \
  } else if constexpr (!kSparse) {                                                             \
    SPARSE_ASM(n, "+f", flag, ".sync.aligned.m64n" #n "k16.f32.bf16.bf16",                     \
               tiles ", p, 1, 1, " majors);                                                    \
  } else if constexpr (kInput == Input::kF16) {                                                \
    SPARSE_ASM(n, "+f", flag, ".sp.sync.aligned.m64n" #n "k32.f32.f16.f16",                    \
               tiles meta ", p, 1, 1, " majors);                                               \
  } else if constexpr (kInput == Input::kBf16) {                                               \
    SPARSE_ASM(n, "+f", flag, ".sp.sync.aligned.m64n" #n "k32.f32.bf16.bf16",                  \
               tiles meta ", p, 1, 1, " majors);                                               \
  } else if constexpr (kInput == Input::kS8) {                                                 \
    SPARSE_ASM(n, "+r", flag, ".sp.sync.aligned.m64n" #n "k64.s32.s8.s8", tiles meta ", p");   \
  } else {                                                                                     \
    SPARSE_ASM(n, "+f", flag, ".sp.sync.aligned.m64n" #n "k64.f32.e4m3.e4m3",                  \
               tiles meta ", p, 1, 1");                                                        \
  }

// The numbers after `n` are those of the inputs, which follow the n / 2 sums.
#define SPARSE_SHAPE(n, a0, a1, a2, a3, tile_a, tile_b, meta, selector, flag, major_a, major_b) \
  if constexpr (2 * kSums == n && kFromRegisters) {                                             \
    SPARSE_TYPES(n, "{%" #a0 ", %" #a1 ", %" #a2 ", %" #a3 "}, %" #tile_b,                      \
                 ", %" #meta ", %" #selector, "%" #flag, "%" #major_b)                          \
  } else if constexpr (2 * kSums == n) {                                                        \
    SPARSE_TYPES(n, "%" #tile_a ", %" #tile_b, ", %" #meta ", %" #selector, "%" #flag,          \
                 "%" #major_a ", %" #major_b)                                                   \
  }

template <Input kInput, bool kSparse, bool kFromRegisters, int kMajorA, int kMajorB,
          unsigned kSelector, typename Sum, unsigned kSums>
__device__ __forceinline__ void issue_wgmma(Sum (&sums)[kSums], const uint32_t (&a)[4],
                                            uint64_t a_tile, uint64_t b_tile, uint32_t metadata,
                                            uint32_t accumulate) {
  SPARSE_SHAPE(8, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14)
  SPARSE_SHAPE(16, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18)
  SPARSE_SHAPE(32, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26)
  SPARSE_SHAPE(64, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42)
  SPARSE_SHAPE(96, 48, 49, 50, 51, 52, 53, 54, 55, 56, 57, 58)
  SPARSE_SHAPE(128, 64, 65, 66, 67, 68, 69, 70, 71, 72, 73, 74)
  SPARSE_SHAPE(192, 96, 97, 98, 99, 100, 101, 102, 103, 104, 105, 106)
  SPARSE_SHAPE(256, 128, 129, 130, 131, 132, 133, 134, 135, 136, 137, 138)
}

#undef SPARSE_SHAPE
#undef SPARSE_TYPES
#undef SPARSE_ASM

#endif

}  // namespace sparse::ptx::detail
