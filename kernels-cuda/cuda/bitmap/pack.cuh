// Moves 16-bit values from the order of CSR to that of layout.cuh. A warp walks along one band.
//
// Assumes  the masks and the starts are in place, and describe the CSR that has these offsets.
// Launch   a block of kBands warps for each tile of rows; no shared memory.
#pragma once

#include "bitmap/layout.cuh"

namespace sparse::bitmap::pack {

constexpr unsigned kThreads = kBands * kWarpSize;

struct Args {
  Packed<f16> a;
  const uint32_t* offsets;
  const uint16_t* source;
};

// The bits of a mask that are in the upper or the lower of a lane's two rows.
__device__ __forceinline__ uint32_t row_bits(unsigned lower) { return 0x33333333u << 2 * lower; }

// `next` has the first entries of the lane's two rows, and moves past the patch, as does `byte`.
__device__ __forceinline__ void move_patch(const Args& args, uint32_t mask, uint32_t (&next)[2],
                                           char* values, uint32_t& byte) {
  // Four lanes share a row, and take turns along it.
  uint32_t quad[4];
#pragma unroll
  for (unsigned other = 0; other < 4; ++other) quad[other] = __shfl_sync(kAllLanes, mask, other, 4);
  byte = each_register(mask, byte, [&](unsigned m, unsigned r, uint32_t own) {
    const unsigned bit = 8 * m + 2 * r, count = __popc(mask >> bit & 3);
    uint32_t entry = next[r % 2];
#pragma unroll
    for (unsigned other = 0; other < 4; ++other) {
      const uint32_t before = ((other < own_lane() % 4 ? 4u : 1u) << bit) - 1;
      entry += __popc(quad[other] & row_bits(r % 2) & before);
    }
    auto* to = reinterpret_cast<uint16_t*>(values + own);
    if (count > 0) to[0] = load_cached(args.source + entry);
    if (count > 1) to[1] = load_cached(args.source + entry + 1);
  });
#pragma unroll
  for (unsigned other = 0; other < 8; ++other) {
    next[other % 2] += __popc(quad[other / 2] & row_bits(other % 2));
  }
}

__device__ __forceinline__ void run(const Args& args) {
  const Packed<f16>& a = args.a;
  const uint32_t first_row = blockIdx.x * kRows + own_band() * two_four::kBandRows + own_lane() / 4;
  uint32_t next[2][2];
#pragma unroll
  for (unsigned own = 0; own < 4; ++own) {
    next[own / 2][own % 2] = args.offsets[min(first_row + 8 * own, a.rows)];
  }
#pragma unroll 1
  for (uint32_t patch = 0; patch < divide_up(a.depth, kPatchDepth); ++patch) {
    const uint64_t index = step_index(a, blockIdx.x, patch / 2);
    const unsigned warp = patch % 2 * kBands + own_band();
    const Masks masks = load_cached(masks_of(a, index) + warp * kWarpSize + own_lane());
    char* values = a.values + uint64_t{load_cached(starts_of(a, index) + warp)} * kChunkBytes;
    uint32_t byte = 0;
    move_patch(args, masks.items[0], next[0], values, byte);
    move_patch(args, masks.items[1], next[1], values, byte);
  }
}

}  // namespace sparse::bitmap::pack
