// The sampled product for any block size and type, on CUDA cores.
//
// Suits    blocks that no tensor core takes. A tile reuses each load kSide times.
// Layout   2^lanes_log2 adjacent lanes share a tile of kSide x kSide values, along the width.
// Assumes  tiles_across = ceil(block_size / kSide); a factor's is_vector holds for runs of kRun.
// Numerics each lane sums in order, then a fixed tree joins them.
// Launch   ceil((blocks * tiles_across² << lanes_log2) / kThreads) blocks.
#pragma once

#include "common/loaded.cuh"
#include "common/warp.cuh"
#include "ptx/scheduling.cuh"
#include "sample/factors.cuh"

namespace sparse::blocks::sample_general {

constexpr unsigned kThreads = 128;
constexpr unsigned kMinBlocks = 4;
template <typename T>
constexpr unsigned kRun = sizeof(T) == 8 ? 2 : 4;

template <typename T>
struct Args {
  Sample<T> sample;
  const uint32_t* block_rows;
  uint32_t blocks;
  uint32_t block_size;
  uint32_t tiles_across;
  uint32_t lanes_log2;
};

// The rows of a factor that a tile meets.
struct Strip {
  const Factor& factor;
  uint32_t first_row;
  unsigned rows;
};

// Walks a strip kDepth columns at a time, in loads of kDown rows by kAlong columns.
template <typename T, unsigned kSide, unsigned kDown, unsigned kAlong>
struct Reader {
  static constexpr unsigned kDepth = kDown * kAlong;
  using Run = Loaded<T, kDown * kAlong>;

  const char* rows[kSide / kDown];
  uint64_t col_stride;
  Run runs[kSide / kDown][kDepth / kAlong];

  // Rows past the strip repeat its last, and their sums are dropped.
  __device__ __forceinline__ explicit Reader(Strip strip)
      : col_stride(kAlong > 1 ? sizeof(T) : strip.factor.col_stride) {
#pragma unroll
    for (unsigned row = 0; row < kSide; row += kDown) {
      const uint32_t inside = strip.first_row + min(row, strip.rows - 1);
      rows[row / kDown] = held_in_registers(strip.factor.first + inside * strip.factor.row_stride);
    }
  }

  __device__ __forceinline__ void load(uint64_t first_col) {
#pragma unroll
    for (unsigned k = 0; k < kDepth; k += kAlong) {
#pragma unroll
      for (unsigned row = 0; row < kSide / kDown; ++row) {
        runs[row][k / kAlong] = Run::cached(rows[row] + (first_col + k) * col_stride);
      }
    }
  }

  __device__ __forceinline__ Accumulator<T> at(unsigned row, unsigned k) const {
    return runs[row / kDown][k / kAlong][row % kDown + k % kAlong];
  }
};

// Adds this lane's share of the columns from `first_col` on, and returns the first that is left
// over. The single elements leave none.
template <typename T, unsigned kSide, unsigned kDown, unsigned kAlong>
__device__ __forceinline__ uint64_t add_share(Accumulator<T> (&sums)[kSide][kSide], Strip left,
                                              Strip right, uint64_t first_col, uint64_t width,
                                              unsigned lanes) {
  using Own = Reader<T, kSide, kDown, kAlong>;
  Own of_left(left), of_right(right);
  const uint64_t end = width - width % Own::kDepth;
#pragma unroll 1
  for (uint64_t col = first_col + (threadIdx.x & (lanes - 1)) * Own::kDepth; col < end;
       col += lanes * Own::kDepth) {
    of_left.load(col);
    of_right.load(col);
#pragma unroll
    for (unsigned index = 0; index < Own::kDepth * kSide * kSide; ++index) {
      const unsigned k = index / (kSide * kSide);
      const unsigned row = index / kSide % kSide, across = index % kSide;
      sums[row][across] += of_left.at(row, k) * of_right.at(across, k);
    }
  }
  return end;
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
    const Strip of_left{sample.left, row, rows}, of_right{sample.right, col, cols};
    const bool has_runs = sample.left.is_vector && sample.right.is_vector &&
                          sample.left.is_by_rows == sample.right.is_by_rows;
    if (rows > 0 && cols > 0) {
      uint64_t done = 0;
      if (has_runs && sample.left.is_by_rows) {
        done = add_share<T, kSide, 1, kRun<T>>(sums, of_left, of_right, 0, sample.width, lanes);
      } else if (has_runs && size % kRun<T> == 0 && rows == kSide && cols == kSide) {
        done = add_share<T, kSide, kRun<T>, 1>(sums, of_left, of_right, 0, sample.width, lanes);
      }
      add_share<T, kSide, 1, 1>(sums, of_left, of_right, done, sample.width, lanes);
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
    T* target = sample.values + (block * size + top + row) * size + left + col;
    sample.store(target, row < rows && col < cols, sum);
  }
}

}  // namespace sparse::blocks::sample_general
