// Adjacent elements as the bits that one load gave, for a load under a condition.
//
// A Pack would be taken apart inside the condition, to merge each element with its default. That
// waits for the load, and so holds back all later ones.
#pragma once

#include "common/eight_bit.cuh"
#include "common/load.cuh"

namespace sparse {

template <typename T, unsigned kCount>
struct Loaded {
  using Raw = std::conditional_t<kCount == 1, T, Bits<Pack<T, kCount>>>;

  Raw raw;

  // `first` must be aligned to all kCount elements.
  static __device__ __forceinline__ Loaded streamed(const void* first) {
    return {load_streamed(static_cast<const Raw*>(first))};
  }

  static __device__ __forceinline__ Loaded cached(const void* first) {
    return {load_cached(static_cast<const Raw*>(first))};
  }

  __device__ __forceinline__ Accumulator<T> operator[](unsigned item) const {
    if constexpr (kCount == 1) {
      return widen(raw);
    } else if constexpr (std::is_same_v<T, bf16>) {
      // One instruction for either half, where `widen` takes two for the upper.
      const uint32_t pair = from_bits<Pack<uint32_t, kCount / 2>>(raw).items[item / 2];
      return from_bits<f32>(item % 2 == 0 ? pair << 16 : pair & 0xffff0000);
    } else if constexpr (std::is_same_v<T, i8> && kCount >= 4) {
      // The byte, made unsigned, ends a float whose unit is 1. Conversions issue far more slowly.
      const uint32_t word = from_bits<Pack<uint32_t, kCount / 4>>(raw).items[item / 4] ^ 0x80808080;
      return __uint_as_float(__byte_perm(word, 0x4b000000, 0x7650 + item % 4)) - (0x1p23f + 128);
    } else {
      return widen(from_bits<Pack<T, kCount>>(raw).items[item]);
    }
  }
};

}  // namespace sparse
