// The dense side of a product, and everything that is done to a sum on its way into Y.
#pragma once

#include <cstdint>

#include "common/element.cuh"

namespace sparse {

enum class Activation : uint16_t { kIdentity, kRelu, kGelu };

// The type of Y and the bias. Only an 8-bit product has another than its own.
enum class OutputType : uint16_t { kOwn, kF32, kF16, kBf16, kI32 };

template <typename Sum>
__device__ __forceinline__ Sum activate(Activation activation, Sum y) {
  // Comparisons are false for a NaN, so both keep it.
  if (activation == Activation::kRelu) return y < 0 ? Sum(0) : y;
  if (activation == Activation::kGelu) {
    const Sum scaled = y * Sum(0.70710678118654752440);
    Sum share;
    if constexpr (std::is_same_v<Sum, f64>) {
      share = 0.5 + 0.5 * erf(scaled);
    } else {
      share = 0.5f + 0.5f * erff(scaled);
    }
    return share == 0 ? share : y * share;  // Not -inf * 0.
  }
  return y;
}

// Strides count bytes, which saves a shift in every gather.
template <typename T>
struct Operands {
  using Sum = Accumulator<T>;

  const char* x;
  char* y;
  uint64_t x_row_stride;
  uint64_t x_col_stride;
  uint64_t y_row_stride;
  uint64_t y_col_stride;
  const Sum* row_scales;     // Or null.
  const Sum* column_scales;  // Or null.
  const T* bias;             // Or null.
  const uint32_t* gate;      // Or null.
  uint32_t open_gate;
  Activation activation;
  OutputType y_type;
Sum alpha;
  Sum beta;

  // A matrix with fill launches two kernels, and an earlier one sets the gate to say which is to
  // run. Every product kernel returns at once on this; all its threads get the same answer.
  __device__ __forceinline__ bool is_gated_off() const { return gate && *gate != open_gate; }

  __device__ __forceinline__ Sum scale_of(uint32_t row) const {
    return row_scales ? alpha * row_scales[row] : alpha;
  }

  __device__ __forceinline__ Sum column_scale_of(uint64_t col) const {
    return column_scales ? column_scales[col] : Sum(1);
  }

  __device__ __forceinline__ Sum bias_of(uint32_t row) const {
    return bias ? widen(bias[row]) : Sum(0);
  }

  // Takes an element's whole sum, so that it is rounded once. `old` is read only if beta is not 0.
  __device__ __forceinline__ T finish(Sum sum, Sum scale, Sum row_bias, const T* old) const {
    Sum result = scale * sum + row_bias;
    if (beta != 0) result += beta * widen(*old);
    return narrow<T>(activate(activation, result));
  }

  __device__ __forceinline__ void store(uint32_t row, uint64_t col, Sum sum) const {
    T* target = reinterpret_cast<T*>(y + col * y_col_stride + row * y_row_stride);
    *target = finish(sum, scale_of(row) * column_scale_of(col), bias_of(row), target);
  }
};

}  // namespace sparse
