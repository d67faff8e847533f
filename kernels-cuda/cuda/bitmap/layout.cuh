// How a bitmap matrix lies on the device, for f16 and bf16.
//
// It is cut as stream.cuh takes it: tiles of 128 rows, in steps of 128 columns, of which each warp
// has 32 rows by 64 columns. That is two patches of 16 x 64, one above the other, and a patch is four
// mma fragments side by side.
//
// Masks    a lane has a word for each patch. Bit 8m + 2r + e stands for half e of its register r
//          in fragment m. Its two words are adjacent, and so are a step's 256 lanes.
// Values   a warp's start at a multiple of 16 bytes. They go by patch, then by r / 2, by m, by lane
//          and by bit. So the lanes read adjacent values together.
// Starts   where each warp's values start, in units of 16 bytes, and then where the last ones end.
//
// `Packed::metadata` has the masks, and then the starts.
#pragma once

#include "two_four/stream.cuh"

namespace sparse::bitmap {

using namespace two_four::stream;
using two_four::divide_up;
using two_four::kChunkBytes;
using two_four::Packed;

constexpr unsigned kStepDepth = 128, kPatchDepth = 64, kFragmentDepth = 16;
constexpr unsigned kWarps = kThreads / kWarpSize;
using Masks = Pack<uint32_t, 2>;

// The number of a step among all of the matrix's.
template <typename T>
__device__ __forceinline__ uint64_t step_index(const Packed<T>& a, uint32_t tile, uint32_t step) {
  return uint64_t{tile} * divide_up(a.depth, kStepDepth) + step;
}

template <typename T>
__device__ __forceinline__ const Masks* masks_of(const Packed<T>& a, uint64_t index) {
  return reinterpret_cast<const Masks*>(a.metadata) + index * kThreads;
}

template <typename T>
__device__ __forceinline__ const uint32_t* starts_of(const Packed<T>& a, uint64_t index) {
  const Masks* end = masks_of(a, step_index(a, divide_up(a.rows, kRows), 0));
  return reinterpret_cast<const uint32_t*>(end) + index * kWarps;
}

// Calls `visit(m, r, byte)` for each of a lane's registers, with where its first value would be, if
// the patch's values start at `byte`. Returns where they end. The whole warp calls it.
//
// Each byte of a word counts for one fragment, so one scan across the lanes serves all four.
template <typename Visit>
__device__ __forceinline__ uint32_t each_register(uint32_t mask, uint32_t byte, Visit visit) {
  constexpr uint32_t kLowPairs = 0x03030303;
  const uint32_t counts = mask - (mask >> 1 & 0x55555555);
#pragma unroll
  for (unsigned r = 0; r < 4; r += 2) {
    const uint32_t first = counts >> 2 * r & kLowPairs, second = counts >> (2 * r + 2) & kLowPairs;
    uint32_t through = first + second;
#pragma unroll
    for (unsigned distance = 1; distance < kWarpSize; distance *= 2) {
      const uint32_t earlier = __shfl_up_sync(kAllLanes, through, distance);
      if (own_lane() >= distance) through += earlier;
    }
    const uint32_t totals = __shfl_sync(kAllLanes, through, kWarpSize - 1);
#pragma unroll
    for (unsigned m = 0; m < 4; ++m) {
      // One instruction picks a byte, doubles it and adds.
      const uint32_t twice_own = 2u << 8 * m;
      visit(m, r, __dp4a(through - second - first, twice_own, byte));
      visit(m, r + 1, __dp4a(through - second, twice_own, byte));
      byte = __dp4a(totals, twice_own, byte);
    }
  }
  return byte;
}

}  // namespace sparse::bitmap
