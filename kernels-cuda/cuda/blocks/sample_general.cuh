// The sampled product for any block size and type, on CUDA cores.
//
// Suits    blocks that no tensor core takes. A tile reuses each load kSide times.
// Layout   2^lanes_log2 adjacent lanes share a tile of kSide x kSide values, along the width.
// Assumes  tiles_across = ceil(block_size / kSide).
// Numerics each lane sums in order, then a fixed tree joins them.
// Launch   ceil((blocks * tiles_across² << lanes_log2) / kThreads) blocks.
#pragma once

#include "blocks/sample.cuh"
#include "common/warp.cuh"

namespace sparse::blocks::sample_general {

constexpr unsigned kThreads = 128;
constexpr unsigned kMinBlocks = 4;

template <typename T>
struct Args {
  Sample<T> sample;
  const uint32_t* block_rows;
  uint32_t blocks;
  uint32_t block_size;
  uint32_t tiles_across;
  uint32_t lanes_log2;
};

template <typename T, unsigned kSide>
__device__ __forceinline__ void load_column(Accumulator<T> (&column)[kSide], const Factor& factor,
                                            uint32_t first_row, unsigned rows, uint64_t col) {
  const char* from = factor.first + first_row * factor.row_stride + col * factor.col_stride;
#pragma unroll
  for (unsigned row = 0; row < kSide; ++row, from += factor.row_stride) {
    column[row] = row < rows ? widen(load_cached(reinterpret_cast<const T*>(from))) : 0;
  }
}

template <typename T, unsigned kSide>
__device__ __forceinline__ void run(const Args<T>& args) {
  using Sum = Accumulator<T>;
  const Sample<T>& sample = args.sample;
  const unsigned lanes = 1 << args.lanes_log2, lane = threadIdx.x & (lanes - 1);
  const uint32_t tile = (uint64_t{blockIdx.x} * kThreads + threadIdx.x) >> args.lanes_log2;
  const uint32_t size = args.block_size, across = args.tiles_across;
  const uint32_t block = tile / across / across;
  const uint32_t top = tile / across % across * kSide, left = tile % across * kSide;
  const bool is_stored = block < args.blocks;

  Sum sums[kSide][kSide] = {};
  unsigned rows = 0, cols = 0;
  if (is_stored) {
    const uint32_t row = load_cached(args.block_rows + block) * size + top;
    const uint32_t col = load_cached(sample.block_columns + block) * size + left;
    rows = count_below(row, sample.left.rows, min(size - top, kSide));
    cols = count_below(col, sample.right.rows, min(size - left, kSide));
#pragma unroll 2
    for (uint64_t k = lane; k < sample.width; k += lanes) {
      Sum of_left[kSide], of_right[kSide];
      load_column<T>(of_left, sample.left, row, rows, k);
      load_column<T>(of_right, sample.right, col, cols, k);
#pragma unroll
      for (unsigned index = 0; index < kSide * kSide; ++index) {
        sums[index / kSide][index % kSide] += of_left[index / kSide] * of_right[index % kSide];
      }
    }
  }

#pragma unroll 1
  for (unsigned distance = 1; distance < lanes; distance *= 2) {
#pragma unroll
    for (unsigned index = 0; index < kSide * kSide; ++index) {
      Sum& sum = sums[index / kSide][index % kSide];
      sum += __shfl_xor_sync(kAllLanes, sum, distance);
    }
  }
  if (!is_stored) return;
#pragma unroll 1
  for (unsigned own = lane; own < kSide * kSide; own += lanes) {
    Sum sum = 0;
#pragma unroll
    for (unsigned index = 0; index < kSide * kSide; ++index) {
      if (index == own) sum = sums[index / kSide][index % kSide];
    }
    const unsigned row = own / kSide, col = own % kSide;
    if (top + row >= size || left + col >= size) continue;
    sample.store((block * size + top + row) * size + left + col, row < rows && col < cols, sum);
  }
}

}  // namespace sparse::blocks::sample_general
