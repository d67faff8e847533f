// wgmma: a warpgroup multiplies a 64 x K tile A by a K x N tile B, in the background. sm_90a.
//
// Types    f16 and bf16 sum in float. `wgmma_sparse` also takes int8_t, which sums in int32_t, and
//          a one-byte class that stands for e4m3, whose float sums keep only 13 fraction bits.
// Shape    N is twice the number of sums: 8, 16, 32, 64, 96, 128, 192 or 256. A row of A is 32
//          bytes. A column of B is 32 bytes, or 64 in `wgmma_sparse`.
// Layout   Warp w has rows 16w to 16w + 15. With g = lane / 4 and t = lane % 4, sum r is row
//          g + 8 (r / 2 % 2) and column 8 (r / 4) + 2t + r % 2. A is a `Descriptor`, or four
//          registers laid out as for `mma`. 16-bit metadata is as for `mma.sp`. In 8-bit metadata,
//          nibble j describes group 8 (t / 2) + j of row g + 8 (t % 2).
// Order    Fill the registers, `hold_registers`, `wgmma_fence`, the products, `wgmma_commit`,
//          `wgmma_wait`, `hold_registers`. Until that wait the sums, A, the metadata and the tiles
//          are in use, so pass variables that outlive it, never copies. All 128 threads must call.
#pragma once

#include <type_traits>

#include "common/element.cuh"
#include "ptx/call_site.cuh"
#include "ptx/wgmma_forms.cuh"

namespace sparse::ptx {

namespace detail {

template <typename T>
constexpr Input kInputOf = std::is_same_v<T, f16>      ? Input::kF16
                           : std::is_same_v<T, bf16>   ? Input::kBf16
                           : std::is_same_v<T, int8_t> ? Input::kS8
                                                       : Input::kE4m3;

template <typename T, bool kSparse, Major kMajorA, Major kMajorB, unsigned kSelector, typename Sum,
          unsigned kSums, typename A>
__device__ __forceinline__ void multiply(Sum (&sums)[kSums], const A& a, Descriptor b,
                                         const uint32_t* metadata,
                                         bool accumulate SPARSE_CALL_SITE) {
  constexpr Input kInput = kInputOf<T>;
  constexpr bool kFromRegisters = !std::is_same_v<A, Descriptor>;
  constexpr unsigned kN = 2 * kSums;
  static_assert(kInput != Input::kE4m3 || (sizeof(T) == 1 && !std::is_integral_v<T>));
  static_assert(std::is_same_v<Sum, std::conditional_t<kInput == Input::kS8, int32_t, float>>);
  static_assert(kN == 96 || kN == 192 || (kN >= 8 && kN <= 256 && (kN & (kN - 1)) == 0));
  static_assert(!kFromRegisters || (std::is_same_v<A, uint32_t[4]> && kMajorA == Major::kK));
  static_assert(kSelector < sizeof(T), "16-bit types have selectors 0 and 1, 8-bit types only 0");
  static_assert(sizeof(T) == 2 || (kSparse && kMajorA == Major::kK && kMajorB == Major::kK));
#ifdef SPARSE_EMULATOR
  const uint32_t* a_registers = nullptr;
  uint64_t a_tile = 0;
  if constexpr (kFromRegisters) {
    a_registers = a;
  } else {
    a_tile = a.bits;
  }
  emulator::hopper::wgmma(site, sums, a_registers, metadata, a_tile, b.bits,
                          static_cast<uint32_t>(kInput), kN, kSelector, kMajorA == Major::kMN,
                          kMajorB == Major::kMN, accumulate);
#else
  constexpr int kA = static_cast<int>(kMajorA), kB = static_cast<int>(kMajorB);
  const uint32_t word = kSparse ? *metadata : 0;
  if constexpr (kFromRegisters) {
    issue_wgmma<kInput, kSparse, true, kA, kB, kSelector>(sums, a, 0, b.bits, word, accumulate);
  } else {
    issue_wgmma<kInput, kSparse, false, kA, kB, kSelector>(sums, {0, 0, 0, 0}, a.bits, b.bits, word,
                                                           accumulate);
  }
#endif
}

}  // namespace detail

#ifdef SPARSE_EMULATOR
#define SPARSE_PASS_SITE , site
#else
#define SPARSE_PASS_SITE
#endif

// sums = A B, plus their old values if `accumulate`.
template <typename T, Major kMajorB = Major::kK, Major kMajorA = Major::kK, unsigned kSums,
          typename A>
__device__ __forceinline__ void wgmma(float (&sums)[kSums], const A& a, Descriptor b,
                                      bool accumulate SPARSE_CALL_SITE) {
  detail::multiply<T, false, kMajorA, kMajorB, 0>(sums, a, b, nullptr, accumulate SPARSE_PASS_SITE);
}

// The same for an A that keeps 2 of every 4 columns. `metadata` is a variable, never a temporary.
template <typename T, Major kMajorB = Major::kK, unsigned kSelector = 0, typename Sum,
          unsigned kSums, typename A, typename Word>
__device__ __forceinline__ void wgmma_sparse(Sum (&sums)[kSums], const A& a, Descriptor b,
                                             Word& metadata, bool accumulate SPARSE_CALL_SITE) {
  detail::multiply<T, true, Major::kK, kMajorB, kSelector>(sums, a, b, &metadata,
                                                           accumulate SPARSE_PASS_SITE);
}

// Goes before the first product, and after any other write to a product's registers.
__device__ __forceinline__ void wgmma_fence(SPARSE_ONLY_CALL_SITE) {
#ifdef SPARSE_EMULATOR
  emulator::hopper::wgmma_fence(emulator::at("wgmma.fence", site));
#else
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#endif
}

// Closes a group of products. An empty group counts too.
__device__ __forceinline__ void wgmma_commit(SPARSE_ONLY_CALL_SITE) {
#ifdef SPARSE_EMULATOR
  emulator::hopper::wgmma_commit(emulator::at("wgmma.commit_group", site));
#else
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
#endif
}

// Waits for all committed groups but the newest `kPending`.
template <unsigned kPending>
__device__ __forceinline__ void wgmma_wait(SPARSE_ONLY_CALL_SITE) {
#ifdef SPARSE_EMULATOR
  emulator::hopper::wgmma_wait(emulator::at("wgmma.wait_group", site), kPending);
#else
  asm volatile("wgmma.wait_group.sync.aligned %0;" : : "n"(kPending) : "memory");
#endif
}

#undef SPARSE_PASS_SITE

// Emits nothing, but keeps the compiler from moving a use of these registers across a fence or a
// wait. Takes a float or a 32-bit integer, or an array of them with any number of dimensions.
template <typename T>
__device__ __forceinline__ void hold_registers(T& registers) {
#ifndef SPARSE_EMULATOR
  if constexpr (std::is_array_v<T>) {
#pragma unroll
    for (unsigned item = 0; item < std::extent_v<T>; ++item) hold_registers(registers[item]);
  } else if constexpr (std::is_same_v<T, float>) {
    asm volatile("" : "+f"(registers) : : "memory");
  } else {
    asm volatile("" : "+r"(registers) : : "memory");
  }
#endif
}

}  // namespace sparse::ptx
