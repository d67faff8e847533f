// The dense side of y = alpha * A * x + beta * y. blockIdx.y picks the column of X and Y.
#pragma once

#include <cstdint>

#include "common/element.cuh"
#include "common/load.cuh"
#include "ptx/scheduling.cuh"

namespace sparse {

// One column of X.
template <typename T>
struct Input {
  const char* first;
  uint64_t stride;

  __device__ __forceinline__ T operator[](uint32_t row) const {
    return load_cached(reinterpret_cast<const T*>(first + row * stride));
  }
};

// Strides count bytes, which saves a shift in every gather.
template <typename T>
struct Operands {
  const char* x;
  char* y;
  uint64_t x_row_stride;
  uint64_t x_col_stride;
  uint64_t y_row_stride;
  uint64_t y_col_stride;
  Accumulator<T> alpha;
  Accumulator<T> beta;

  __device__ __forceinline__ Input<T> input() const {
    return {held_in_registers(x + blockIdx.y * x_col_stride), x_row_stride};
  }

  // Takes the row's whole sum, so that the result is rounded once.
  __device__ __forceinline__ void store_y(uint32_t row, Accumulator<T> sum) const {
    T* target = reinterpret_cast<T*>(y + blockIdx.y * y_col_stride + row * y_row_stride);
    Accumulator<T> result = alpha * sum;
    if (beta != 0) result += beta * widen(*target);
    *target = narrow<T>(result);
  }
};

}  // namespace sparse
