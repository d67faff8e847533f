// The element types, and the types their sums are kept in.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <type_traits>

namespace sparse {

// Named as in Rust, so that one token gives both the type and the end of an entry point's name.
using f64 = double;
using f32 = float;
using f16 = __half;
using bf16 = __nv_bfloat16;

template <typename T>
using Accumulator = std::conditional_t<std::is_same_v<T, f64>, f64, f32>;

// Converts exactly.
template <typename T>
__device__ __forceinline__ Accumulator<T> widen(T value) {
  if constexpr (std::is_same_v<T, f16>) {
    return __half2float(value);
  } else if constexpr (std::is_same_v<T, bf16>) {
    return __bfloat162float(value);
  } else {
    return value;
  }
}

// Rounds to the nearest value, ties to even.
template <typename T>
__device__ __forceinline__ T narrow(Accumulator<T> sum) {
  if constexpr (std::is_same_v<T, f16>) {
    return __float2half_rn(sum);
  } else if constexpr (std::is_same_v<T, bf16>) {
    return __float2bfloat16_rn(sum);
  } else {
    return sum;
  }
}

}  // namespace sparse
