// One sparse tensor-core step, in any element type that has one. e4m3 goes through f16, and
// i8 weights go through the type of a 16-bit X, which holds them exactly.
#pragma once

#include "ptx/mma_sparse.cuh"
#include "ptx/mma_sparse_8bit.cuh"
#include "ptx/widen_e4m3.cuh"
#include "two_four/packed.cuh"

namespace sparse::two_four {

// How many `Registers` of each lane hold the values of a band's two fragments, one above the other.
template <typename T, typename W>
constexpr unsigned kLoadsPerFragmentPair = kIsEightBit<W> && !kIsByteWise<T> ? 1 : 2;

// How many tiles' metadata a warp holds in one `Registers` for each lane.
template <typename T>
constexpr unsigned kTilesPerMetadataLoad = kIsByteWise<T> ? 1 : 2;

// Which of those tiles a lane loads from, and which of that tile's `Registers`.
template <typename T>
__device__ __forceinline__ unsigned metadata_tile(unsigned lane) {
  return kIsByteWise<T> ? 0 : lane % 4 / 2;
}

template <typename T>
__device__ __forceinline__ unsigned metadata_slot(unsigned lane) {
  return kIsByteWise<T> ? lane : lane / 4 * 2 + lane % 2;
}

// Bytes kLow and kLow + 1 of a word of W, as the 16-bit pair that meets an X of T.
template <typename T, typename W, unsigned kLow>
__device__ __forceinline__ uint32_t widen_pair(uint32_t bytes) {
  if constexpr (std::is_same_v<W, e4m3>) {
    return ptx::widen_e4m3_pair<kLow, kLow + 1>(bytes);
  } else {
    using Pair = std::conditional_t<std::is_same_v<T, f16>, __half2, __nv_bfloat162>;
    // A byte becomes the end of a float whose unit is 1, and the rest is then taken away.
    constexpr unsigned kSelector = 0x4140 + kLow * 0x0101;
    uint32_t shifted, offset;
    if constexpr (std::is_same_v<T, f16>) {
      shifted = __byte_perm(bytes ^ 0x80808080, 0x64, kSelector), offset = 0x64806480;
    } else {
      // bf16 has room for only seven bits. The sign makes the offset 256 in place of 128.
      const uint32_t spread = __byte_perm(bytes, 0x43, kSelector);
      shifted = spread & 0xff7fff7f, offset = spread & 0xff80ff80;
    }
    const Pair pair = __hsub2(from_bits<Pair>(shifted), from_bits<Pair>(offset));
    uint32_t bits;
    memcpy(&bits, &pair, sizeof(pair));
    return bits;
  }
}

// The registers of the upper or lower fragment, given the load that holds it.
template <typename T, typename W>
__device__ __forceinline__ Registers unpack_values(const Registers& loaded, unsigned down) {
  if constexpr (kLoadsPerFragmentPair<T, W> == 1) {
    const uint32_t left = loaded.items[2 * down], right = loaded.items[2 * down + 1];
    return {{widen_pair<T, W, 0>(left), widen_pair<T, W, 2>(left), widen_pair<T, W, 0>(right),
             widen_pair<T, W, 2>(right)}};
  } else {
    return loaded;
  }
}

// `a` is one of the four fragments of one of the tiles that `metadata` was loaded for.
template <typename T>
__device__ __forceinline__ void multiply_fragment(Total<T> (&sums)[4], const Registers& a,
                                                  const uint32_t (&b)[4], const Registers* metadata,
                                                  unsigned tile, unsigned fragment) {
  const uint32_t word = metadata[tile / kTilesPerMetadataLoad<T>].items[fragment];
  if constexpr (std::is_same_v<T, native_e4m3>) {
    ptx::mma_sparse_e4m3_m16n8k64(sums, a.items, b, word);
  } else if constexpr (std::is_same_v<T, i8>) {
    ptx::mma_sparse_m16n8k64(sums, a.items, b, word);
  } else {
    using Half = std::conditional_t<std::is_same_v<T, e4m3>, f16, T>;
    ptx::mma_sparse_m16n8k32<Half>(sums, a.items, b, word, tile % 2);
  }
}

// Undoes the factor that widening gave both operands.
template <typename T>
__device__ __forceinline__ Total<T> true_sum(Total<T> sum) {
  if constexpr (std::is_same_v<T, e4m3>) {
    return sum * (1 / (ptx::kWidenedScale * ptx::kWidenedScale));
  } else {
    return sum;
  }
}

}  // namespace sparse::two_four
