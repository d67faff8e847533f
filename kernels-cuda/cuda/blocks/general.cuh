// A block-sparse matrix of any block size and type times X, on CUDA cores.
//
// Suits    what no other kernel takes, and f32 with a narrow X.
// Layout   BSR. A warp takes a strip of kSide rows of an item. 2^col_lanes_log2 of its lanes lie
//          along X's columns, with kSide each, and the rest along the strip.
// Assumes  strips = ceil(band_rows / kSide).
// Numerics each lane sums in order, then a fixed tree joins them. Edge padding never meets X.
// Launch   ceil(items * strips / warps) by ceil(width / (kSide << col_lanes_log2)) blocks.
#pragma once

#include "blocks/work.cuh"
#include "common/warp.cuh"

namespace sparse::blocks::general {

constexpr unsigned kThreads = 128;
constexpr unsigned kMinBlocks = 4;
constexpr unsigned kSide = 4;

template <typename T>
struct Args {
  Job<T> job;
  const T* values;
  const uint32_t* block_columns;
  uint32_t block_size;
  uint32_t strips;
  uint32_t col_lanes_log2;
};

template <typename T>
__device__ __forceinline__ void run(const Args<T>& args) {
  using Sum = Accumulator<T>;
  constexpr unsigned kInFlight = sizeof(T) == 8 ? 2 : 4;
  const Job<T>& job = args.job;
  const uint32_t warp = blockIdx.x * (kThreads / kWarpSize) + threadIdx.x / kWarpSize;
  if (warp / args.strips >= job.item_count) return;
  const Item item = job.item(warp / args.strips);
  const uint32_t size = args.block_size, first_row = warp % args.strips * kSide;
  const unsigned rows = count_below(first_row, job.height_of(item.band), kSide);

  const unsigned lane = threadIdx.x % kWarpSize, col_lanes = 1 << args.col_lanes_log2;
  const unsigned depth_lanes = kWarpSize >> args.col_lanes_log2;
  const unsigned depth_lane = lane >> args.col_lanes_log2;
  const uint32_t first_col = blockIdx.y * kSide * col_lanes + (lane & (col_lanes - 1));
  const char* x = job.operands.x + first_col * job.operands.x_col_stride;
  const uint64_t x_step = col_lanes * job.operands.x_col_stride;

  Sum sums[kSide][kSide] = {};
  const uint32_t block_step = depth_lanes / size, within_step = depth_lanes % size;
  uint32_t block = item.first + depth_lane / size, within = depth_lane % size;
#pragma unroll 1
  while (block < item.end) {
    uint32_t x_rows[kInFlight];
    Sum values[kInFlight][kSide], dense[kInFlight][kSide];
#pragma unroll
    for (unsigned load = 0; load < kInFlight; ++load) {
      const bool is_stored = block < item.end;
      x_rows[load] = is_stored ? load_cached(args.block_columns + block) * size + within : job.cols;
      const T* column = args.values + (block * size + first_row) * size + within;
#pragma unroll
      for (unsigned row = 0; row < kSide; ++row) {
        values[load][row] = is_stored && row < rows ? widen(load_cached(column + row * size)) : 0;
      }
      block += block_step, within += within_step;
      if (within >= size) ++block, within -= size;
    }
#pragma unroll
    for (unsigned load = 0; load < kInFlight; ++load) {
      const char* from = x + x_rows[load] * job.operands.x_row_stride;
#pragma unroll
      for (unsigned col = 0; col < kSide; ++col, from += x_step) {
        const bool is_inside = x_rows[load] < job.cols && first_col + col * col_lanes < job.width;
        dense[load][col] = is_inside ? widen(load_cached(reinterpret_cast<const T*>(from))) : 0;
      }
    }
#pragma unroll
    for (unsigned load = 0; load < kInFlight; ++load) {
#pragma unroll
      for (unsigned index = 0; index < kSide * kSide; ++index) {
        const unsigned row = index / kSide, col = index % kSide;
        sums[row][col] += (x_rows[load] < job.cols ? values[load][row] : 0) * dense[load][col];
      }
    }
  }

#pragma unroll 1
  for (unsigned distance = col_lanes; distance < kWarpSize; distance *= 2) {
#pragma unroll
    for (unsigned index = 0; index < kSide * kSide; ++index) {
      Sum& sum = sums[index / kSide][index % kSide];
      sum += __shfl_xor_sync(kAllLanes, sum, distance);
    }
  }
  // The lanes along the strip now hold the same sums, and share out the stores.
#pragma unroll 1
  for (unsigned own = depth_lane; own < kSide * kSide; own += depth_lanes) {
    Sum sum = 0;
#pragma unroll
    for (unsigned index = 0; index < kSide * kSide; ++index) {
      if (index == own) sum = sums[index % kSide][index / kSide];
    }
    job.deliver(item, first_row + own % kSide, first_col + own / kSide * col_lanes, sum);
  }
}

}  // namespace sparse::blocks::general
