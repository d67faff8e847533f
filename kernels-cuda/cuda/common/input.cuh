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

  // Reads a row, or gives zero. The address is worked out either way, which takes two
  // instructions. Under the condition it takes five.
  __device__ __forceinline__ T at_if(bool condition, uint32_t row) const {
    const T* address = held_in_registers(reinterpret_cast<const T*>(first + row * stride));
    return condition ? load_cached(address) : T{};
  }

  // This column, at an address that seems to depend on a loaded value: blockIdx.z is always 0. It
  // stands in for `issue_earlier_loads` in code without a loop, where ptxas ignores that.
  template <typename Value>
  __device__ __forceinline__ Input after(const Value& loaded) const {
    uint32_t bits = 0;
    memcpy(&bits, &loaded, sizeof(Value) < sizeof(bits) ? sizeof(Value) : sizeof(bits));
    return {reinterpret_cast<const char*>(reinterpret_cast<uintptr_t>(first) | (bits & blockIdx.z)),
            stride};
  }
};

template <typename T>
__device__ __forceinline__ Input<T> input_of(const Operands<T>& operands) {
  const char* column = operands.x + blockIdx.y * operands.x_col_stride;
  return {held_in_registers(column), operands.x_row_stride};
}

}  // namespace sparse
