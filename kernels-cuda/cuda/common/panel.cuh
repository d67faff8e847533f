// The adjacent columns of X that a block multiplies in one pass over the matrix. blockIdx.y picks
// them, and the columns of Y.
#pragma once

#include <cstdint>

#include "common/input.cuh"

namespace sparse {

// With a chunk of 8 entries, a thread then has 32 elements of X in flight.
constexpr unsigned kPanelColumns = 4;

// X's last column stands in for those past it, so that no load has a further condition. Their sums
// equal its own, and go to the same places.
template <unsigned kColumns>
__device__ __forceinline__ uint32_t panel_column(unsigned own, uint32_t width) {
  return own == 0 ? blockIdx.y * kColumns : min(blockIdx.y * kColumns + own, width - 1);
}

template <typename T, unsigned kColumns>
struct Panel {
  Input<T> inputs[kColumns];

  __device__ __forceinline__ Panel(const Operands<T>& operands, uint32_t width) {
#pragma unroll
    for (unsigned own = 0; own < kColumns; ++own) {
      const char* first = operands.x + panel_column<kColumns>(own, width) * operands.x_col_stride;
      inputs[own] = {held_in_registers(first), operands.x_row_stride};
    }
  }

  // Reads a row, or gives zeros.
  __device__ __forceinline__ void read_if(bool condition, uint32_t row, T (&x)[kColumns]) const {
#pragma unroll
    for (unsigned own = 0; own < kColumns; ++own) x[own] = inputs[own].at_if(condition, row);
  }

  // Holds later reads back until a loaded value has been asked for; see `Input::after`.
  template <typename Value>
  __device__ __forceinline__ void follow(const Value& loaded) {
#pragma unroll
    for (unsigned own = 0; own < kColumns; ++own) inputs[own] = inputs[own].after(loaded);
  }
};

template <typename T, unsigned kColumns>
__device__ __forceinline__ void store_panel(const Operands<T>& operands, uint32_t width,
                                            uint32_t row, const Accumulator<T> (&sums)[kColumns]) {
  using Sum = Accumulator<T>;
  const auto column = [&](unsigned own) { return panel_column<kColumns>(own, width); };
  const Sum scale = operands.scale_of(row), bias = operands.bias_of(row);
  char* targets[kColumns];
  Sum scales[kColumns], biases[kColumns];
#pragma unroll
  for (unsigned own = 0; own < kColumns; ++own) {
    targets[own] = operands.y_at(row, column(own));
    scales[own] = scale * operands.column_scale_of(column(own));
    biases[own] = bias;
  }
  operands.template store_runs<kColumns, kColumns>(
      targets, sums, scales, biases,
      [&](unsigned own) { return operands.multiplier.at(row, column(own)); });
}

}  // namespace sparse
