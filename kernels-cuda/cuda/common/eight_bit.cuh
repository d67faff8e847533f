// The 8-bit element types.
#pragma once

#include "common/element.cuh"
#include "common/load.cuh"

namespace sparse {

using i8 = int8_t;
using i32 = int32_t;

// PyTorch's float8_e4m3fn. It reaches 448, and has a NaN but no infinity.
struct e4m3 {
  uint8_t bits;
};

template <typename T>
constexpr bool kIsEightBit = std::is_same_v<T, i8> || std::is_same_v<T, e4m3>;

// What products of two T are added up in. Scales are `Accumulator`s.
template <typename T>
using Total = std::conditional_t<std::is_same_v<T, i8>, i32, Accumulator<T>>;

template <>
__device__ __forceinline__ f32 widen(e4m3 value) {
  const uint32_t magnitude = value.bits & 0x7f, sign = uint32_t{value.bits} >> 7 << 31;
  // The product moves the exponent's bias from 127 to 7, for subnormals too.
  return __uint_as_float(magnitude == 0x7f ? 0x7fffffff : sign | magnitude << 20) * 0x1p120f;
}

// Saturates, and takes NaN to 0.
template <>
__device__ __forceinline__ i8 narrow<i8>(f32 sum) {
  return sum == sum ? i8(int(rintf(fminf(fmaxf(sum, -128.f), 127.f)))) : i8(0);
}

// Saturates, and keeps NaN.
template <>
__device__ __forceinline__ e4m3 narrow<e4m3>(f32 sum) {
  const f32 magnitude = fminf(fabsf(sum), 448.f);
  const uint32_t bits = __float_as_uint(magnitude);
  const uint32_t normal = ((bits + 0x7ffff + (bits >> 20 & 1)) >> 20) - ((127 - 7) << 3);
  // Floats near 2^14 are as far apart as e4m3's subnormals, so the addition rounds to those.
  const uint32_t subnormal = __float_as_uint(magnitude + 0x1p14f) & 0xf;
  const uint32_t sign = __float_as_uint(sum) >> 31 << 7;
  return {uint8_t(sum == sum ? sign | (magnitude < 0x1p-6f ? subnormal : normal) : 0x7f)};
}

}  // namespace sparse
