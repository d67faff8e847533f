// Read-only global loads of up to 16 bytes, each a single instruction with a cache policy.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

namespace sparse {

constexpr unsigned kWidestLoadBytes = 16;

// Adjacent items that one instruction moves.
template <typename T, unsigned kCount>
struct alignas(sizeof(T) * kCount) Pack {
  T items[kCount];
};

// The built-in type that the load intrinsics take in place of T.
template <typename T>
using Bits = std::conditional_t<
    sizeof(T) == 16, uint4,
    std::conditional_t<sizeof(T) == 8, unsigned long long,
                       std::conditional_t<sizeof(T) == 4, uint32_t,
                                          std::conditional_t<sizeof(T) == 2, uint16_t, uint8_t>>>>;

template <typename T>
__device__ __forceinline__ T from_bits(Bits<T> bits) {
  static_assert(sizeof(T) == sizeof(bits) && alignof(T) == sizeof(T), "not one aligned load");
  T value;
  memcpy(static_cast<void*>(&value), &bits, sizeof(T));
  return value;
}

// For data that is read again, such as x.
template <typename T>
__device__ __forceinline__ T load_cached(const T* address) {
  return from_bits<T>(__ldg(reinterpret_cast<const Bits<T>*>(address)));
}

// For data that is read once. It is the first to leave L1 and L2, so x stays in them.
template <typename T>
__device__ __forceinline__ T load_streamed(const T* address) {
  return from_bits<T>(__ldcs(reinterpret_cast<const Bits<T>*>(address)));
}

// `first` must be aligned to the whole pack.
template <unsigned kCount, typename T>
__device__ __forceinline__ Pack<T, kCount> load_streamed_pack(const T* first) {
  return load_streamed(reinterpret_cast<const Pack<T, kCount>*>(first));
}

}  // namespace sparse
