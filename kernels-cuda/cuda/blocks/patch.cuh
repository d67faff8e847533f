// Takes a warp's sums from shared memory to Y, along whichever of Y's axes is the denser.
#pragma once

#include "blocks/work.cuh"
#include "common/warp.cuh"

namespace sparse::blocks {

constexpr unsigned kStoreRun = 4;

// A run of padding keeps runs aligned, and puts the rows of an mma fragment in different banks.
template <unsigned kRows, unsigned kCols>
using Patch = float[kRows][kCols + kStoreRun];

// How a dense operand is walked.
struct Access {
  uint32_t is_by_rows;
  uint32_t is_vector;  // Whether runs along that axis are adjacent elements, aligned as a whole.
};

// `first_row` counts from the band's first. It and `first_col` are multiples of kStoreRun.
template <unsigned kRows, unsigned kCols, typename T>
__device__ __forceinline__ void deliver_patch(const Job<T>& job, const Item& item, Access y,
                                              const Patch<kRows, kCols>& patch,
                                              unsigned first_row, uint32_t first_col) {
  using Run = Pack<T, kStoreRun>;
  const Operands<T>& operands = job.operands;
  const bool is_whole = item.part == kWholeBand;
  const unsigned lane = threadIdx.x % kWarpSize;
  const unsigned rows = count_below(first_row, job.height_of(item.band), kRows);
  const unsigned cols = count_below(first_col, job.width, kCols);
  if (rows == 0 || cols == 0) return;

  if (!is_whole || !y.is_vector || (y.is_by_rows ? cols : rows) % kStoreRun != 0) {
    const bool is_by_rows = y.is_by_rows || !is_whole;
#pragma unroll 1
    for (unsigned index = lane; index < kRows * kCols; index += kWarpSize) {
      const unsigned row = is_by_rows ? index / kCols : index % kRows;
      const unsigned col = is_by_rows ? index % kCols : index / kRows;
      job.deliver(item, first_row + row, first_col + col, patch[row][col]);
    }
    return;
  }

  const unsigned down = y.is_by_rows ? 0 : 1;
#pragma unroll 1
  for (unsigned index = lane * kStoreRun; index < kRows * kCols; index += kWarpSize * kStoreRun) {
    const unsigned row = y.is_by_rows ? index / kCols : index % kRows;
    const unsigned col = y.is_by_rows ? index % kCols : index / kRows;
    if (row >= rows || col >= cols) continue;
    const uint32_t y_row = item.band * job.band_rows + first_row + row;
    Run* target = reinterpret_cast<Run*>(operands.y + y_row * operands.y_row_stride +
                                         (first_col + col) * operands.y_col_stride);
    Pack<float, kStoreRun> sums;
    if (y.is_by_rows) {
      sums = *reinterpret_cast<const Pack<float, kStoreRun>*>(&patch[row][col]);
    } else {
#pragma unroll
      for (unsigned step = 0; step < kStoreRun; ++step) sums.items[step] = patch[row + step][col];
    }
    Run run = {};
    if (operands.beta != 0) run = *target;
#pragma unroll
    for (unsigned step = 0; step < kStoreRun; ++step) {
      const uint32_t own_row = y_row + step * down;
      const float scale = operands.scale_of(own_row) *
                          operands.column_scale_of(first_col + col + step * (1 - down));
      run.items[step] =
          operands.finish(sums.items[step], scale, operands.bias_of(own_row), &run.items[step]);
    }
    *target = run;
  }
}

}  // namespace sparse::blocks
