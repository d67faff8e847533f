// X = A⁻¹ B for some adjacent levels of a triangular A, and kColumns columns of X in each pass.
//
// Suits    one wide level, on a whole grid; or several narrow ones, on one block that waits for itself
//          between them. No block ever waits for another.
// Layout   CSR without the diagonal, with its rows sorted by level. Each level shares a row among its own
//          power of two of lanes. The diagonal is in the same order.
// Assumes  the rows of earlier levels have been solved; B is X, or disjoint from it; several levels have
//          a grid that is one block wide.
// Numerics each lane sums its entries in order, a fixed tree joins the lanes, and the diagonal divides.
// Launch   any number by ceil(width / kColumns) blocks, no shared memory.
#pragma once

#include "common/complex.cuh"
#include "common/panel.cuh"

namespace sparse::levels {

constexpr unsigned kThreads = 256;

struct alignas(16) Level {
  uint32_t first, end;  // Its rows' positions.
  uint32_t lane_bits, unused;
};

template <typename T>
struct Args {
  const Level* levels;
  const uint32_t *rows, *offsets, *columns;
  const T* values;
  const T* diagonal;  // Null if it is all ones.
  const char* b;
  char* x;
  uint64_t b_row_stride, b_col_stride, x_row_stride, x_col_stride;  // In bytes.
  uint32_t level_count, width, is_conjugated, unused;
};

// What a lane can read of its row before the levels above have been solved.
template <typename T>
struct Start {
  uint32_t row, entry, end, column;
  T value, diagonal;
  bool stores;

  __device__ __forceinline__ void read(const Args<T>& args, const Level& level, uint32_t first) {
    const uint32_t position = first + (threadIdx.x >> level.lane_bits);
    const uint32_t lane = threadIdx.x % (1u << level.lane_bits);
    *this = {};
    if (position >= level.end) return;
    stores = lane == 0;
    row = load_streamed(args.rows + position);
    entry = load_cached(args.offsets + position) + lane;
    end = load_cached(args.offsets + position + 1);
    if (args.diagonal) diagonal = load_streamed_whole(args.diagonal + position);
    read_entry(args);
  }

  __device__ __forceinline__ void read_entry(const Args<T>& args) {
    if (entry >= end) return;
    column = load_streamed(args.columns + entry);
    value = load_streamed_whole(args.values + entry);
  }
};

template <unsigned kColumns, typename T>
__device__ __forceinline__ void solve_row(const Args<T>& args, Start<T> own, uint32_t lanes) {
  // Other threads of this launch write X, so it cannot come through the read-only cache.
  const auto x_at = [&](uint32_t row, unsigned col) {
    const uint64_t across = panel_column<kColumns>(col, args.width) * args.x_col_stride;
    return reinterpret_cast<T*>(args.x + row * args.x_row_stride + across);
  };
  T sums[kColumns] = {}, b[kColumns] = {};
#pragma unroll
  for (unsigned col = 0; col < kColumns; ++col) {
    const uint64_t across = panel_column<kColumns>(col, args.width) * args.b_col_stride;
    if (own.stores) {
      b[col] = *reinterpret_cast<const T*>(args.b + own.row * args.b_row_stride + across);
    }
  }
#pragma unroll 1
  while (own.entry < own.end) {
    const T value = conjugate_if(args.is_conjugated, own.value);
    T x[kColumns];
#pragma unroll
    for (unsigned col = 0; col < kColumns; ++col) x[col] = *x_at(own.column, col);
    own.entry += lanes;
    own.read_entry(args);
#pragma unroll
    for (unsigned col = 0; col < kColumns; ++col) sums[col] += value * x[col];
  }
  sum_across_group(sums, lanes);
  if (!own.stores) return;
#pragma unroll
  for (unsigned col = 0; col < kColumns; ++col) {
    const T rest = b[col] - sums[col], diagonal = conjugate_if(args.is_conjugated, own.diagonal);
    *x_at(own.row, col) = args.diagonal ? quotient(rest, diagonal) : rest;
  }
}

template <unsigned kColumns, typename T>
__device__ __forceinline__ void run(const Args<T>& args) {
#pragma unroll 1
  for (uint32_t index = 0; index < args.level_count; ++index) {
    const Level level = load_cached(args.levels + index);
    const uint32_t rows = kThreads >> level.lane_bits;
    bool waits = index > 0;
#pragma unroll 1
    for (uint32_t first = level.first + blockIdx.x * rows; first < level.end;
         first += gridDim.x * rows) {
      // The matrix is on its way while the slower warps finish the level above.
      Start<T> own;
      own.read(args, level, first);
      if (waits) __syncthreads();
      waits = false;
      solve_row<kColumns>(args, own, 1u << level.lane_bits);
    }
  }
}

}  // namespace sparse::levels
