// The operands of a sampled product, values = alpha * L Rᵀ + beta * values at a matrix's blocks.
#pragma once

#include <cstdint>

#include "blocks/work.cuh"

namespace sparse::blocks {

// L or R. Strides count bytes.
struct Factor {
  const char* first;
  uint64_t row_stride;
  uint64_t col_stride;
  uint32_t rows;
  uint32_t is_by_rows;
  uint32_t is_vector;  // Whether runs along that axis are adjacent elements, aligned as a whole.
};

template <typename T>
struct Sample {
  Factor left;
  Factor right;
  T* values;
  const uint32_t* block_columns;
  uint64_t width;
  Accumulator<T> alpha;
  Accumulator<T> beta;

  // The old value is read only if beta is not 0. A position outside the matrix gets zero.
  __device__ __forceinline__ void store(T* target, bool is_inside, Accumulator<T> sum) const {
    Accumulator<T> result = alpha * sum;
    if (beta != 0) result += beta * widen(*target);
    *target = narrow<T>(is_inside ? result : 0);
  }
};

}  // namespace sparse::blocks
