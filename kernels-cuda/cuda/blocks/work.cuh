// The work list that every block product walks.
//
// A band is the rows that one item computes: a block row, or a group of them. A band that holds
// too much for one item is cut into parts, whose sums sum_parts.cuh joins.
#pragma once

#include <cstdint>

#include "common/load.cuh"
#include "common/operands.cuh"

namespace sparse::blocks {

constexpr uint32_t kWholeBand = 0xffffffff;

struct alignas(16) Item {
  uint32_t band;
  uint32_t first;  // Its blocks or stages.
  uint32_t end;
  uint32_t part;  // Its place among the partial sums, or kWholeBand.
};

template <typename T>
struct Job {
  Operands<T> operands;
  const Item* parts;
  const Item* whole_bands;
  Accumulator<T>* partial_sums;  // [part][row of the band][column]
  uint32_t part_count;
  uint32_t item_count;
  uint32_t band_rows;
  uint32_t rows;
  uint32_t cols;
  uint32_t width;

  __device__ __forceinline__ Item item(uint32_t index) const {
    return load_cached(index < part_count ? parts + index : whole_bands + (index - part_count));
  }

  // How many of a band's rows lie inside the matrix.
  __device__ __forceinline__ uint32_t height_of(uint32_t band) const {
    return min(band_rows, rows - band * band_rows);
  }

  __device__ __forceinline__ Accumulator<T>& partial_sum(uint32_t part, uint32_t row,
                                                         uint32_t col) const {
    return partial_sums[(uint64_t{part} * band_rows + row) * width + col];
  }

  // `row` counts from the band's first. A sum outside Y is dropped.
  __device__ __forceinline__ void deliver(const Item& item, uint32_t row, uint32_t col,
                                          Accumulator<T> sum) const {
    if (row >= height_of(item.band) || col >= width) return;
    if (item.part == kWholeBand) {
      operands.store(item.band * band_rows + row, col, sum);
    } else {
      partial_sum(item.part, row, col) = sum;
    }
  }
};

// How many of the `most` indices from `first` on lie below `extent`.
__device__ __forceinline__ unsigned count_below(uint32_t first, uint32_t extent, unsigned most) {
  return first < extent ? min(extent - first, most) : 0;
}

}  // namespace sparse::blocks
