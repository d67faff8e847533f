// The column of X that a block multiplies. blockIdx.y picks it, and the column of Y.
#pragma once

#include <cstdint>

#include "common/load.cuh"
#include "common/operands.cuh"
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

template <typename T>
__device__ __forceinline__ Input<T> input_of(const Operands<T>& operands) {
  const char* column = operands.x + blockIdx.y * operands.x_col_stride;
  return {held_in_registers(column), operands.x_row_stride};
}

}  // namespace sparse
