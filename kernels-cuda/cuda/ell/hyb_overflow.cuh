// Sums the entries of HYB that lie outside its ELL part, for ell.cuh to add to their rows.
//
// Suits    any overflow, since every warp takes equally many entries.
// Layout   the coordinate list in tiles of segments.cuh, so that a bit stands for each entry's row.
//          The segments' sums go to `sums` in order, and the columns of X follow one another.
// Assumes  each column is padding or indexes x.
// Numerics sums in an order that the tiles fix, and does not round.
// Launch   ceil(tiles / kWarps) by ceil(width / kColumns) blocks, static shared memory.
#pragma once

#include "common/segments.cuh"

namespace sparse::hyb_overflow {

using segments::kThreads;
using segments::kWarps;

template <typename T, unsigned kColumns>
constexpr unsigned kMinBlocks = sell::kMinBlocks<T, kColumns>;

template <typename T>
struct Args {
  Operands<T> operands;
  segments::Tiles<T> tiles;
  const uint32_t* first_segments;
  Accumulator<T>* sums;
  uint32_t sums_per_column;
  uint32_t width;
};

template <typename T, unsigned kColumns>
__device__ __forceinline__ void run(const Args<T>& args) {
  __shared__ Accumulator<T> shared[kWarps][kColumns][segments::kSums];
  const unsigned warp = threadIdx.x / kWarpSize;
  const uint32_t tile = blockIdx.x * kWarps + warp;
  if (tile >= args.tiles.count) return;
  const uint32_t first = load_cached(args.first_segments + tile);
  Panel<T, kColumns> panel(args.operands, args.width);
  panel.follow(first);
  const unsigned count = sum_tile(args.tiles, tile, panel, shared[warp]);
#pragma unroll 1
  for (unsigned segment = threadIdx.x % kWarpSize; segment < count; segment += kWarpSize) {
#pragma unroll
    for (unsigned own = 0; own < kColumns; ++own) {
      const uint64_t col = panel_column<kColumns>(own, args.width);
      (args.sums + col * args.sums_per_column + first)[segment] = shared[warp][own][segment];
    }
  }
}

}  // namespace sparse::hyb_overflow
