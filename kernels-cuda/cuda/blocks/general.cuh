// A block-sparse matrix of any block size and type times X, on CUDA cores. X is of T, and the matrix
// of W, which may be narrower.
//
// Suits    what no other kernel takes, and f32 with an X of middling width.
// Layout   BSR. A warp takes a strip of kSide rows of an item. 2^col_lanes_log2 of its lanes lie
//          along X's columns, with kSide each, and the rest along the strip. If the block size
//          allows, each of those takes a run of kDepth columns, in one load a row.
// Assumes  strips = ceil(band_rows / kSide).
// Numerics each lane sums in order, then a fixed tree joins them. Edge padding never meets X.
// Launch   ceil(items * strips / warps) by ceil(width / (kSide << col_lanes_log2)) blocks.
#pragma once

#include "blocks/work.cuh"
#include "common/loaded.cuh"
#include "common/warp.cuh"
#include "ptx/scheduling.cuh"

namespace sparse::blocks::general {

constexpr unsigned kThreads = 128;
constexpr unsigned kMinBlocks = 4;
constexpr unsigned kSide = 4;
// The columns of the matrix that a lane has in flight, but for the case in `run`.
template <typename T>
constexpr unsigned kDepth = sizeof(T) == 8 ? 2 : 4;

template <typename T, typename W = T>
struct Args {
  Job<T> job;
  const W* values;
  const uint32_t* block_columns;
  uint32_t block_size;
  uint32_t strips;
  uint32_t col_lanes_log2;
};

// A lane's part of a strip.
struct Share {
  Item item;
  uint32_t first_row;
  unsigned rows;
  uint32_t first_col;
};

// Sums kRuns runs of kRun columns at a time, against kAcross columns of X. No load has a condition:
// an index past an edge is clamped, and what it reads is dropped.
template <unsigned kRuns, unsigned kRun, unsigned kAcross, typename T, typename W>
__device__ __forceinline__ void add_share(Accumulator<T> (&sums)[kSide][kSide],
                                          const Args<T, W>& args, const Share& share) {
  constexpr unsigned kTurn = kRuns * kRun;
  const Job<T>& job = args.job;
  const uint32_t size = args.block_size, end = share.item.end;
  const W* rows[kSide];
  const char* cols[kAcross];
#pragma unroll
  for (unsigned row = 0; row < kSide; ++row) {
    rows[row] = held_in_registers(args.values + (share.first_row + min(row, share.rows - 1)) * size);
  }
#pragma unroll
  for (unsigned col = 0; col < kAcross; ++col) {
    const uint32_t inside = min(share.first_col + (col << args.col_lanes_log2), job.width - 1);
    cols[col] = held_in_registers(job.operands.x + inside * job.operands.x_col_stride);
  }

  const unsigned step = (kWarpSize >> args.col_lanes_log2) * kRun;
  const unsigned start = (threadIdx.x % kWarpSize >> args.col_lanes_log2) * kRun;
  const uint32_t block_step = step / size, within_step = step % size;
  uint32_t block = share.item.first + start / size, within = start % size;
  // Read a turn ahead, so that the values and X are then in flight together.
  struct {
    uint32_t block, within, column;
  } next[kRuns];
  const auto look_up = [&] {
#pragma unroll
    for (unsigned run = 0; run < kRuns; ++run) {
      next[run] = {block, within, load_cached(args.block_columns + min(block, end - 1))};
      block += block_step, within += within_step;
      if (within >= size) ++block, within -= size;
    }
  };

  look_up();
#pragma unroll 1
  while (next[0].block < end) {
    Loaded<W, kRun> values[kRuns][kSide];
    T x[kTurn][kAcross];
    bool is_inside[kTurn];
#pragma unroll
    for (unsigned run = 0; run < kRuns; ++run) {
      const uint32_t offset = min(next[run].block, end - 1) * size * size + next[run].within;
#pragma unroll
      for (unsigned row = 0; row < kSide; ++row) {
        values[run][row] = Loaded<W, kRun>::cached(rows[row] + offset);
      }
    }
#pragma unroll
    for (unsigned k = 0; k < kTurn; ++k) {
      const auto& own = next[k / kRun];
      const uint32_t x_row = own.column * size + own.within + k % kRun;
      is_inside[k] = own.block < end && x_row < job.cols;
      const uint64_t offset = min(x_row, job.cols - 1) * job.operands.x_row_stride;
#pragma unroll
      for (unsigned col = 0; col < kAcross; ++col) {
        x[k][col] = load_cached(reinterpret_cast<const T*>(cols[col] + offset));
      }
    }
    look_up();
#pragma unroll
    for (unsigned k = 0; k < kTurn; ++k) {
      // Around the conversions of narrow values ptxas would branch, and move the load of X inside.
      constexpr bool kSelects = kAcross == 1 && sizeof(W) <= 2;
      if (!kSelects && !is_inside[k]) continue;
#pragma unroll
      for (unsigned index = 0; index < kSide * kAcross; ++index) {
        const unsigned row = index / kAcross, col = index % kAcross;
        const auto sum = sums[row][col] + values[k / kRun][row][k % kRun] * widen(x[k][col]);
        sums[row][col] = is_inside[k] ? sum : sums[row][col];
      }
    }
  }
}

template <typename T, typename W = T>
__device__ __forceinline__ void run(const Args<T, W>& args) {
  using Sum = Accumulator<T>;
  const Job<T>& job = args.job;
  const uint32_t warp = blockIdx.x * (kThreads / kWarpSize) + threadIdx.x / kWarpSize;
  if (warp / args.strips >= job.item_count) return;
  const Item item = job.item(warp / args.strips);
  const uint32_t first_row = warp % args.strips * kSide;
  const unsigned rows = count_below(first_row, job.height_of(item.band), kSide);
  if (rows == 0) return;

  const unsigned lane = threadIdx.x % kWarpSize, col_lanes = 1 << args.col_lanes_log2;
  const unsigned depth_lanes = kWarpSize >> args.col_lanes_log2;
  const unsigned depth_lane = lane >> args.col_lanes_log2;
  const uint32_t first_col = blockIdx.y * kSide * col_lanes + (lane & (col_lanes - 1));

  Sum sums[kSide][kSide] = {};
  if (item.first < item.end) {
    const Share share{item, first_row, rows, first_col};
    if (args.block_size % kDepth<T> != 0) {
      add_share<kDepth<T>, 1, kSide>(sums, args, share);
    } else if (job.width == 1) {
      // One run of bytes would leave too few in flight.
      add_share<sizeof(W) == 1 ? 2 : 1, kDepth<T>, 1>(sums, args, share);
    } else {
      add_share<1, kDepth<T>, kSide>(sums, args, share);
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
