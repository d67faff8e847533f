// The 8-bit element types, and their epilogue, for a Y whose type is known only at run time.
//
// `Operands` carries an 8-bit product's arguments, but its own `bias_of`, `finish` and `store` take
// Y to be of A's type. Use `EightBitOutput` in their place.
#pragma once

#include "common/load.cuh"
#include "common/operands.cuh"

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

// Only its loads and stores depend on Y's type, so the arithmetic is compiled once. Every branch
// goes the same way in all threads.
template <typename T>
class EightBitOutput {
  static_assert(kIsEightBit<T>);

 public:
  __device__ __forceinline__ explicit EightBitOutput(const Operands<T>& operands)
      : operands_(operands) {}

  // Whether Y is i32. It then takes the sums as they are, or adds them if beta is 1.
  __device__ __forceinline__ bool is_exact() const {
    return std::is_same_v<T, i8> && operands_.y_type == OutputType::kI32;
  }

  __device__ __forceinline__ unsigned element_bytes() const {
    const OutputType type = operands_.y_type;
    return type == OutputType::kOwn ? 1 : type == OutputType::kF32 || is_exact() ? 4 : 2;
  }

  // Calls `visit` with a value of Y's type. Not for when `is_exact`.
  template <typename Visit>
  __device__ __forceinline__ void with_rounded_type(Visit visit) const {
    if (operands_.y_type == OutputType::kBf16) {
      visit(bf16{});
    } else if (operands_.y_type == OutputType::kF16) {
      visit(f16{});
    } else if (operands_.y_type == OutputType::kF32) {
      visit(f32{});
    } else {
      visit(T{});
    }
  }

  __device__ __forceinline__ char* at(uint32_t row, uint64_t col) const {
    return operands_.y + row * operands_.y_row_stride + col * operands_.y_col_stride;
  }

  // An element's scale is the product of these two. The first includes alpha.
  __device__ __forceinline__ f32 scale_of(uint32_t row) const { return operands_.scale_of(row); }

  __device__ __forceinline__ f32 column_scale_of(uint64_t col) const {
    return operands_.column_scale_of(col);
  }

  __device__ __forceinline__ f32 bias_of(uint32_t row) const {
    f32 bias = 0;
    if (operands_.bias) {
      with_rounded_type([&](auto type) {
        bias = widen(reinterpret_cast<const decltype(type)*>(operands_.bias)[row]);
      });
    }
    return bias;
  }

  // Finishes kCount adjacent elements of Y, from 1 to 4, from their whole sums. `first` is aligned
  // to all of them together. They are read only if beta is not 0.
  template <unsigned kCount>
  __device__ __forceinline__ void store_run(char* first, const Total<T> (&sums)[kCount],
                                            const f32 (&scales)[kCount],
                                            const f32 (&biases)[kCount]) const {
    if (is_exact()) return store_exact(first, sums);
    f32 results[kCount];
#pragma unroll
    for (unsigned item = 0; item < kCount; ++item) {
      results[item] = scales[item] * f32(sums[item]) + biases[item];
    }
    if (operands_.beta != 0) add_old(first, results);
    if (operands_.activation == Activation::kRelu) {
#pragma unroll
      for (f32& result : results) result = activate(Activation::kRelu, result);
    } else if (operands_.activation == Activation::kGelu) {
#pragma unroll
      for (f32& result : results) result = activate(Activation::kGelu, result);
    }
    with_rounded_type([&](auto type) {
      using Y = decltype(type);
      Pack<Y, kCount> run;
#pragma unroll
      for (unsigned item = 0; item < kCount; ++item) run.items[item] = narrow<Y>(results[item]);
      *reinterpret_cast<Pack<Y, kCount>*>(first) = run;
    });
  }

  __device__ __forceinline__ void store(uint32_t row, uint64_t col, Total<T> sum) const {
    store_run<1>(at(row, col), {sum}, {scale_of(row) * column_scale_of(col)}, {bias_of(row)});
  }

 private:
  // Unsigned, so that adding to Y wraps.
  template <unsigned kCount>
  __device__ __forceinline__ void store_exact(char* first, const Total<T> (&sums)[kCount]) const {
    auto* target = reinterpret_cast<Pack<uint32_t, kCount>*>(first);
    Pack<uint32_t, kCount> run = {};
    if (operands_.beta != 0) run = *target;
#pragma unroll
    for (unsigned item = 0; item < kCount; ++item) run.items[item] += uint32_t(i32(sums[item]));
    *target = run;
  }

  template <unsigned kCount>
  __device__ __forceinline__ void add_old(const char* first, f32 (&results)[kCount]) const {
    with_rounded_type([&](auto type) {
      const auto old = *reinterpret_cast<const Pack<decltype(type), kCount>*>(first);
#pragma unroll
      for (unsigned item = 0; item < kCount; ++item) {
        results[item] += operands_.beta * widen(old.items[item]);
      }
    });
  }

  const Operands<T>& operands_;
};

}  // namespace sparse
