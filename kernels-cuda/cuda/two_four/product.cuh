// The argument of every 2:4 product kernel. blockIdx.y picks a split: a stretch of A's columns.
#pragma once

#include "common/operands.cuh"
#include "two_four/packed.cuh"

namespace sparse::two_four {

// A line is a row or a column, whichever has its elements closer together.
template <typename T>
struct Args {
  Operands<T> operands;
  Packed<T> a;
  // Each split's sums, in Y's lines, padded to `partial_pitch`. Null if there is only one split.
  Total<T>* partial_sums;
  uint64_t width;
  uint32_t partial_pitch;
  // A multiple of the kernel's step.
  uint32_t split_depth;
  // The widest aligned piece into which X's lines divide: 16, 8, 4, or one element.
  uint32_t x_piece_bytes;
  bool y_by_rows;
  // Whether Y's lines divide into aligned packs of as many elements as 16 bytes hold sums.
  bool y_takes_packs;

  __device__ __forceinline__ uint32_t split_start() const { return blockIdx.y * split_depth; }

  __device__ __forceinline__ uint32_t split_end() const {
    return min(split_start() + split_depth, a.depth);
  }

  __device__ __forceinline__ Total<T>* partial_sum(unsigned split, uint32_t row,
                                                   uint32_t col) const {
    const uint32_t line = y_by_rows ? split * a.rows + row : split * uint32_t(width) + col;
    return partial_sums + line * partial_pitch + (y_by_rows ? col : row);
  }
};

// The part of Y that a block computes, cut off at Y's edges.
struct Region {
  uint32_t first_row;
  uint64_t first_col;
  uint32_t rows;
  uint32_t cols;
};

// Blocks go down a group of kGroup tiles and then across, so that those which run together share
// both operands in L2.
template <unsigned kRows, unsigned kCols, unsigned kGroup, typename T>
__device__ __forceinline__ Region region_of_block(const Args<T>& args) {
  const uint32_t down = divide_up(args.a.rows, kRows), across = (args.width + kCols - 1) / kCols;
  const uint32_t top = blockIdx.x / across / kGroup * kGroup;
  const uint32_t height = min(down - top, kGroup), place = blockIdx.x - top * across;
  const uint32_t first_row = (top + place % height) * kRows;
  const uint64_t first_col = uint64_t{place / height} * kCols;
  return {first_row, first_col, min(args.a.rows - first_row, kRows),
          uint32_t(min(args.width - first_col, uint64_t{kCols}))};
}

}  // namespace sparse::two_four
