// The sampled product for 16-bit blocks of 4 to 64, on tensor cores.
//
// Suits    any width. An item's blocks share their rows of L, and gather those of R.
// Layout   an item is up to kGathered / kBlock blocks of one block row. Each tile in shared memory
//          lies as its operand does, and ldmatrix transposes where needed.
// Assumes  a factor's is_vector holds for runs of 8 along a row, or min(kBlock, 8) down a column.
// Numerics f32 sums in order. Past the width, both tiles hold zeros.
// Launch   a block for each item, sm_80 or later.
#pragma once

#include "common/copy.cuh"
#include "common/warp.cuh"
#include "ptx/ldmatrix.cuh"
#include "ptx/mma.cuh"
#include "sample/factors.cuh"

namespace sparse::blocks::sample_tensor {

constexpr unsigned kThreads = 128;
constexpr unsigned kMinBlocks = 3;
constexpr unsigned kGathered = 128;
constexpr unsigned kWarpRows = kGathered * kWarpSize / kThreads;
constexpr unsigned kDepth = 32;
constexpr unsigned kStages = 3;
constexpr unsigned kVector = 8;

template <typename T>
struct Args {
  Sample<T> sample;
  const Item* items;
};

// kRows rows and kDepth columns of a factor. Either pitch is an odd multiple of 16 bytes.
template <unsigned kRows>
struct alignas(16) Panel {
  static constexpr unsigned kRowPitch = kDepth + kVector;
  static constexpr unsigned kColPitch = kRows | kVector;
  static constexpr unsigned kByRowsSize = kRows * kRowPitch;
  static constexpr unsigned kByColsSize = kDepth * kColPitch;
  uint16_t items[kByRowsSize > kByColsSize ? kByRowsSize : kByColsSize];

  // Starts copying columns from `first_col` on. `row_of` maps its rows to the factor's.
  template <unsigned kRunDown, class RowOf>
  __device__ __forceinline__ void start(const Factor& factor, RowOf row_of, uint64_t first_col,
                                        unsigned cols) {
    const char* first = factor.first + first_col * factor.col_stride;
    if (factor.is_vector && cols == kDepth) {
      start_vectors<kRunDown>(factor, row_of, first);
    } else if (factor.is_by_rows) {
      const unsigned col = threadIdx.x % (kDepth / kVector) * kVector;
#pragma unroll 1
      for (unsigned row = threadIdx.x / (kDepth / kVector); row < kRows;
           row += kThreads / (kDepth / kVector)) {
        const uint32_t source = row_of(row);
        copy<kVector>(items + row * kRowPitch + col, factor,
                      first + source * factor.row_stride + col * factor.col_stride,
                      source < factor.rows ? count_below(col, cols, kVector) : 0);
      }
    } else {
      const unsigned row = threadIdx.x % (kRows / kRunDown) * kRunDown;
      const uint32_t source = row_of(row);
#pragma unroll 1
      for (unsigned col = threadIdx.x / (kRows / kRunDown); col < kDepth;
           col += kThreads / (kRows / kRunDown)) {
        copy<kRunDown>(items + col * kColPitch + row, factor,
                       first + source * factor.row_stride + col * factor.col_stride,
                       col < cols ? count_below(source, factor.rows, kRunDown) : 0);
      }
    }
  }

  // The common case, unrolled. What lands in a row outside the factor reaches no stored sum.
  template <unsigned kRunDown, class RowOf>
  __device__ __forceinline__ void start_vectors(const Factor& factor, RowOf row_of,
                                                const char* first) {
    if (factor.is_by_rows) {
      constexpr unsigned kAlong = kDepth / kVector, kStep = kThreads / kAlong;
      const unsigned row = threadIdx.x / kAlong, col = threadIdx.x % kAlong * kVector;
      if (row >= kRows) return;
#pragma unroll
      for (unsigned down = 0; down < kRows; down += kStep) {
        const uint32_t source = min(row_of(row + down), factor.rows - 1);
        ptx::cp_async<16>(items + (row + down) * kRowPitch + col,
                          first + col * sizeof(uint16_t) + source * factor.row_stride);
      }
    } else {
      constexpr unsigned kAlong = kRows / kRunDown, kStep = kThreads / kAlong;
      const unsigned row = threadIdx.x % kAlong * kRunDown, col = threadIdx.x / kAlong;
      const uint32_t source = row_of(row);
      const unsigned bytes = count_below(source, factor.rows, kRunDown) * sizeof(uint16_t);
      if (col >= kDepth || bytes == 0) return;
      const char* from = first + source * sizeof(uint16_t) + col * factor.col_stride;
#pragma unroll
      for (unsigned across = 0; across < kDepth; across += kStep) {
        ptx::cp_async<kRunDown * sizeof(uint16_t)>(items + (col + across) * kColPitch + row, from,
                                                   bytes);
        from += kStep * factor.col_stride;
      }
    }
  }

  template <unsigned kRun>
  static __device__ __forceinline__ void copy(uint16_t* to, const Factor& factor, const char* from,
                                              unsigned count) {
    if (factor.is_vector) {
      copy_vector<kRun>(to, from, count, factor.first);
    } else {
      const uint64_t stride = factor.is_by_rows ? factor.col_stride : factor.row_stride;
      copy_elements<kRun>(to, from, count, stride);
    }
  }

  // Loads 8 rows as four 8 x 8 matrices, from left to right.
  __device__ __forceinline__ void load(uint32_t (&matrices)[4], bool is_by_rows,
                                       unsigned first_row) const {
    const unsigned lane = threadIdx.x % kWarpSize;
    if (is_by_rows) {
      ptx::ldmatrix(matrices, items + (first_row + lane % 8) * kRowPitch + lane / 8 * 8);
    } else {
      ptx::ldmatrix<true>(matrices, items + lane * kColPitch + first_row);
    }
  }
};

template <typename T, unsigned kBlock>
__device__ __forceinline__ void run(const Args<T>& args) {
  constexpr unsigned kDown = (kBlock + 7) / 8, kAcross = kWarpRows / 16;
  constexpr unsigned kRunDown = kBlock < kVector ? kBlock : kVector;
  __shared__ Panel<8 * kDown> lefts[kStages];
  __shared__ Panel<kGathered> rights[kStages];
  __shared__ uint32_t right_rows[kGathered];
  static_assert(kGathered == kThreads, "each thread looks up one row");

  const Sample<T>& sample = args.sample;
  const Item item = load_cached(args.items + blockIdx.x);
  const uint32_t top = item.band * kBlock;
  const unsigned gathered = (item.end - item.first) * kBlock;
  const unsigned warp_row = threadIdx.x / kWarpSize * kWarpRows;
  right_rows[threadIdx.x] = sample.right.rows;
  if (threadIdx.x < gathered) {
    const uint32_t column = load_cached(sample.block_columns + item.first + threadIdx.x / kBlock);
    right_rows[threadIdx.x] = column * kBlock + threadIdx.x % kBlock;
  }
  __syncthreads();
  const auto left_row = [&](unsigned row) { return row < kBlock ? top + row : sample.left.rows; };
  const auto right_row = [&](unsigned row) { return right_rows[row]; };

  // Each turn starts to fill one buffer, and multiplies the next, which is the oldest.
  float sums[kDown][kAcross][4] = {};
  unsigned buffer = 0;
#pragma unroll 1
  for (uint64_t col = 0; col < sample.width + (kStages - 1) * kDepth; col += kDepth) {
    ptx::cp_async_wait<kStages - 2>();
    __syncthreads();
    if (col < sample.width) {
      const unsigned cols = sample.width - col < kDepth ? sample.width - col : kDepth;
      lefts[buffer].template start<kRunDown>(sample.left, left_row, col, cols);
      rights[buffer].template start<kRunDown>(sample.right, right_row, col, cols);
    }
    ptx::cp_async_commit();
    buffer = buffer + 1 == kStages ? 0 : buffer + 1;
    if (col < (kStages - 1) * kDepth || warp_row >= gathered) continue;

    uint32_t right[2 * kAcross][4], left[kDown][4];
#pragma unroll
    for (unsigned eight = 0; eight < 2 * kAcross; ++eight) {
      rights[buffer].load(right[eight], sample.right.is_by_rows, warp_row + 8 * eight);
    }
#pragma unroll
    for (unsigned down = 0; down < kDown; ++down) {
      lefts[buffer].load(left[down], sample.left.is_by_rows, 8 * down);
    }
#pragma unroll
    for (unsigned k = 0; k < 4; k += 2) {
#pragma unroll
      for (unsigned index = 0; index < kDown * kAcross; ++index) {
        const unsigned down = index / kAcross, across = index % kAcross;
        const uint32_t *upper = right[2 * across], *lower = right[2 * across + 1];
        ptx::mma_m16n8k16<T>(sums[down][across], {upper[k], lower[k], upper[k + 1], lower[k + 1]},
                             {left[down][k], left[down][k + 1]});
      }
    }
  }

  const unsigned g = threadIdx.x % kWarpSize / 4, t = threadIdx.x % 4;
  const unsigned rows_left = count_below(top + 2 * t, sample.left.rows, kBlock);
#pragma unroll
  for (unsigned eight = 0; eight < 2 * kAcross; ++eight) {
    const unsigned own = warp_row + 8 * eight + g;
    if (own >= gathered || 2 * t >= kBlock) continue;
    const uint32_t block = item.first + own / kBlock;
    T* first = sample.values + (block * kBlock + 2 * t) * kBlock + own % kBlock;
    const bool is_inside = right_rows[own] < sample.right.rows;
#pragma unroll
    for (unsigned index = 0; index < 2 * kDown; ++index) {
      const unsigned row = index / 2 * 8 + index % 2;
      sample.store(first + row * kBlock, is_inside && row < rows_left,
                   sums[index / 2][eight / 2][eight % 2 * 2 + index % 2]);
    }
  }
}

}  // namespace sparse::blocks::sample_tensor
