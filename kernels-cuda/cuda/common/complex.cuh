// Complex numbers, and the few operations that let one kernel serve them and real ones.
#pragma once

#include "common/element.cuh"
#include "common/load.cuh"
#include "common/warp.cuh"

namespace sparse {

// As in Rust, it is aligned only as its parts are.
template <typename R>
struct Complex {
  R re, im;

  friend __device__ __forceinline__ Complex operator+(Complex a, Complex b) {
    return {a.re + b.re, a.im + b.im};
  }
  friend __device__ __forceinline__ Complex operator-(Complex a, Complex b) {
    return {a.re - b.re, a.im - b.im};
  }
  friend __device__ __forceinline__ Complex operator*(Complex a, Complex b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  }
  __device__ __forceinline__ void operator+=(Complex other) { *this = *this + other; }
};

using cf64 = Complex<f64>;
using cf32 = Complex<f32>;

template <typename T>
constexpr bool kIsComplex = std::is_same_v<T, cf64> || std::is_same_v<T, cf32>;

template <typename R>
__device__ __forceinline__ Complex<R> load_cached(const Complex<R>* address) {
  return {load_cached(&address->re), load_cached(&address->im)};
}

// For an array of our own, which is aligned to whole elements.
template <typename T>
__device__ __forceinline__ T load_streamed_whole(const T* address) {
  return load_streamed_pack<1>(address).items[0];
}

template <typename T>
__device__ __forceinline__ T conjugate_if(bool condition, T value) {
  if constexpr (kIsComplex<T>) value.im = condition ? -value.im : value.im;
  return value;
}

// By Smith's method, which does not square the divisor.
template <typename T>
__device__ __forceinline__ T quotient(T top, T bottom) {
  if constexpr (kIsComplex<T>) {
    const auto turned = [](T value) { return T{value.im, -value.re}; };
    if (!(fabs(bottom.re) >= fabs(bottom.im))) top = turned(top), bottom = turned(bottom);
    const auto ratio = bottom.im / bottom.re;
    const auto halved = [](T value) { return T{value.re / 2, value.im / 2}; };
    const bool is_large = fabs(bottom.re) > 16 || fabs(top.re) > 16 || fabs(top.im) > 16;
    if (is_large) top = halved(top), bottom = halved(bottom);  // The sums stay in range.
    const auto scale = bottom.re + bottom.im * ratio;
    return {(top.re + top.im * ratio) / scale, (top.im - top.re * ratio) / scale};
  } else {
    return top / bottom;
  }
}

// The value of another lane of the whole warp.
template <typename T>
__device__ __forceinline__ T from_lane(T value, unsigned lane) {
  if constexpr (kIsComplex<T>) {
    return {from_lane(value.re, lane), from_lane(value.im, lane)};
  } else {
    return __shfl_sync(kAllLanes, value, lane);
  }
}

// Gives each lane its group's totals. Groups are a power of two of adjacent lanes.
template <typename T, unsigned kCount>
__device__ __forceinline__ void sum_across_group(T (&sums)[kCount], unsigned lanes) {
#pragma unroll 1
  for (unsigned distance = lanes / 2; distance > 0; distance /= 2) {
#pragma unroll
    for (unsigned own = 0; own < kCount; ++own) {
      sums[own] += from_lane(sums[own], (threadIdx.x % kWarpSize) ^ distance);
    }
  }
}

}  // namespace sparse
