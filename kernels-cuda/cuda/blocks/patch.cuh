// Takes a warp's sums from shared memory to Y, along whichever of Y's axes is the denser.
#pragma once

#include "blocks/work.cuh"
#include "common/warp.cuh"
#include "ptx/held_index.cuh"

namespace sparse::blocks {

constexpr unsigned kStoreRun = 4;

// A warp's sums. One store fills columns of 4 rows, spread evenly over a group of kGroup rows.
template <unsigned kHeight, unsigned kWidth, unsigned kGroup>
struct alignas(16) Patch {
  static constexpr unsigned kRows = kHeight, kCols = kWidth;
  // Puts those 4 rows in different banks.
  static constexpr unsigned kPitch = kCols + kWarpSize / kGroup;
  // Puts the runs of a column in different banks.
  static constexpr unsigned kSkew = kWarpSize * kStoreRun / kRows;

  float cells[kRows * kPitch + kRows / kGroup * kSkew];

  static __host__ __device__ constexpr unsigned at(unsigned row, unsigned col) {
    return row * kPitch + row / kGroup * kSkew + col;
  }

  // Whether a warp meets every bank, if its lanes take `down` rows of each column, `step` apart.
  static __host__ __device__ constexpr bool spans_banks(unsigned down, unsigned step) {
    uint32_t banks = 0;
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      banks |= 1u << at(lane % down * step, lane / down) % kWarpSize;
    }
    return banks == kAllLanes;
  }
};

// How a dense operand is walked.
struct Access {
  uint32_t is_by_rows;
  uint32_t is_vector;  // Whether runs along that axis are adjacent elements, aligned as a whole.
};

// The part of Y that a patch covers.
struct Window {
  uint32_t top;
  uint32_t left;
  unsigned rows;
  unsigned cols;
};

// A lane keeps its place along Y's lines, so the scales and biases of that axis are read once.
template <class Patch, typename T>
__device__ __forceinline__ void store_runs(const Operands<T>& operands, bool is_by_rows,
                                           const Patch& patch, Window window) {
  constexpr unsigned kAcross = Patch::kCols / kStoreRun, kDown = Patch::kRows / kStoreRun;
  static_assert(Patch::spans_banks(kDown, kStoreRun), "reading columns would conflict on banks");
  const unsigned lane = threadIdx.x % kWarpSize;
  const unsigned along = (is_by_rows ? lane % kAcross : lane % kDown) * kStoreRun;
  const unsigned step = kWarpSize / (is_by_rows ? kAcross : kDown);
  const unsigned lines = is_by_rows ? window.rows : window.cols;
  unsigned line = is_by_rows ? lane / kAcross : lane / kDown;
  if (along >= (is_by_rows ? window.cols : window.rows)) return;

  const uint32_t first = (is_by_rows ? window.left : window.top) + along;
  float own_scales[kStoreRun] = {1, 1, 1, 1}, scales[kStoreRun], biases[kStoreRun] = {};
  if (const float* given = is_by_rows ? operands.column_scales : operands.row_scales) {
#pragma unroll
    for (unsigned item = 0; item < kStoreRun; ++item) own_scales[item] = (given + first)[item];
  }
  if (!is_by_rows) operands.load_biases(first, biases);
#pragma unroll
  for (unsigned item = 0; item < kStoreRun; ++item) {
    scales[item] = operands.alpha * own_scales[item];
    if (!is_by_rows) own_scales[item] = scales[item];
  }
  const bool lines_differ =
      is_by_rows ? operands.row_scales || operands.bias : operands.column_scales != nullptr;
  const uint64_t stride = step * (is_by_rows ? operands.y_row_stride : operands.y_col_stride);
  char* target = operands.y_at(window.top + (is_by_rows ? line : along),
                               window.left + (is_by_rows ? along : line));

#pragma unroll 1
  for (; line < lines; line += step, target += stride) {
    Pack<float, kStoreRun> sums;
    if (is_by_rows) {
      sums = *reinterpret_cast<const Pack<float, kStoreRun>*>(patch.cells + Patch::at(line, along));
    } else {
      const float* first = patch.cells + Patch::at(along, line);
#pragma unroll
      for (unsigned item = 0; item < kStoreRun; ++item) sums.items[item] = first[Patch::at(item, 0)];
    }
    if (lines_differ) {
      const float scale = is_by_rows ? operands.scale_of(window.top + line)
                                     : operands.column_scale_of(window.left + line);
      const float bias = is_by_rows ? operands.bias_of(window.top + line) : 0;
#pragma unroll
      for (unsigned item = 0; item < kStoreRun; ++item) {
        scales[item] = scale * own_scales[item];
        if (is_by_rows) biases[item] = bias;
      }
    }
    operands.store_runs({target}, sums.items, scales, biases, [&](unsigned item) {
      // Opaque, or the four addresses would take registers through the loop of every product.
      const uint32_t own = held_index(first) + item;
      return operands.multiplier.at(is_by_rows ? window.top + line : own,
                                    is_by_rows ? own : window.left + line);
    });
  }
}

// `first_row` counts from the band's first. It and `first_col` are multiples of kStoreRun.
template <class Patch, typename T>
__device__ __forceinline__ void deliver_patch(const Job<T>& job, const Item& item, Access y,
                                              const Patch& patch, unsigned first_row,
                                              uint32_t first_col) {
  constexpr unsigned kRows = Patch::kRows, kCols = Patch::kCols;
  const unsigned lane = threadIdx.x % kWarpSize;
  const Window window{item.band * job.band_rows + first_row, first_col,
                      count_below(first_row, job.height_of(item.band), kRows),
                      count_below(first_col, job.width, kCols)};
  if (window.rows == 0 || window.cols == 0) return;

  if (item.part != kWholeBand) {
    float* target = &job.partial_sum(item.part, first_row, first_col) + lane;
#pragma unroll 1
    for (unsigned row = 0; row < window.rows; ++row, target += job.width) {
#pragma unroll
      for (unsigned col = 0; col < kCols; col += kWarpSize) {
        if (col + lane < window.cols) target[col] = patch.cells[Patch::at(row, col + lane)];
      }
    }
  } else if (y.is_vector && (y.is_by_rows ? window.cols : window.rows) % kStoreRun == 0) {
    store_runs(job.operands, y.is_by_rows, patch, window);
  } else {
#pragma unroll 1
    for (unsigned index = lane; index < kRows * kCols; index += kWarpSize) {
      const unsigned row = y.is_by_rows ? index / kCols : index % kRows;
      const unsigned col = y.is_by_rows ? index % kCols : index / kRows;
      if (row >= window.rows || col >= window.cols) continue;
      job.operands.store(window.top + row, first_col + col, patch.cells[Patch::at(row, col)]);
    }
  }
}

}  // namespace sparse::blocks
