// One sparse tensor-core step, in any element type that has one. e4m3 goes through f16.
#pragma once

#include "ptx/mma_sparse.cuh"
#include "ptx/mma_sparse_i8.cuh"
#include "ptx/widen_e4m3.cuh"
#include "two_four/packed.cuh"

namespace sparse::two_four {

// How many `Registers` of each lane hold the values of a band's two fragments, one above the other.
template <typename T>
constexpr unsigned kLoadsPerFragmentPair = std::is_same_v<T, e4m3> ? 1 : 2;

// How many tiles' metadata a warp holds in one `Registers` for each lane.
template <typename T>
constexpr unsigned kTilesPerMetadataLoad = std::is_same_v<T, i8> ? 1 : 2;

// Which of those tiles a lane loads from, and which of that tile's `Registers`.
template <typename T>
__device__ __forceinline__ unsigned metadata_tile(unsigned lane) {
  return std::is_same_v<T, i8> ? 0 : lane % 4 / 2;
}

template <typename T>
__device__ __forceinline__ unsigned metadata_slot(unsigned lane) {
  return std::is_same_v<T, i8> ? lane : lane / 4 * 2 + lane % 2;
}

// The registers of the upper or lower fragment, given the load that holds it.
template <typename T>
__device__ __forceinline__ Registers unpack_values(const Registers& loaded, unsigned down) {
  if constexpr (std::is_same_v<T, e4m3>) {
    const uint32_t left = loaded.items[2 * down], right = loaded.items[2 * down + 1];
    return {{ptx::widen_e4m3_pair<0, 1>(left), ptx::widen_e4m3_pair<2, 3>(left),
             ptx::widen_e4m3_pair<0, 1>(right), ptx::widen_e4m3_pair<2, 3>(right)}};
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
  if constexpr (std::is_same_v<T, i8>) {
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
