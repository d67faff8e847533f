// How a 2:4 matrix lies on the device. sparse-kernels declares the same as partitionings.
//
// Rows are padded to bands of 32, and columns to a multiple of 128, or of 256 for 8-bit types.
// Values and metadata are two arrays. In each, bands follow one another and a band runs along its
// columns, so that any aligned stretch of a band is contiguous.
//
// f16, bf16  A tile of 32 x 64 is four mma.sp fragments of 16 x 32, going down and then across. A
//            fragment's values are each lane's four registers. A tile's metadata has, for each of
//            the 16 lanes that one selector reads, that lane's register for each fragment.
// e4m3       The same, with a byte for each value. A lane's 16 bytes then hold two fragments, one
//            above the other.
// i8         As f16, with fragments of 16 x 64, for which all 32 lanes have metadata.
// f32, f64   A lane has a row. Its values come in packs of 16 bytes and its masks in words, and the
//            32 lanes' packs or words are adjacent.
//
// In a mixed product, X's type T picks the layout and the padding, and the values keep their own
// type W. So i8 against 16 bits lies as e4m3 does, and anything against f32 as f32 does, with more
// values to a pack.
//
// Padding has the value zero, and the index nibble 0x4 or the mask 0.
#pragma once

#include <cstdint>

#include "common/eight_bit.cuh"
#include "common/load.cuh"
#include "common/warp.cuh"

namespace sparse {

// e4m3 for the kernels that hand it to the tensor cores as it is. It lies as i8 does.
struct native_e4m3 : e4m3 {};

template <>
constexpr bool kIsEightBit<native_e4m3> = true;

template <>
__device__ __forceinline__ f32 widen(native_e4m3 value) {
  return widen<e4m3>(value);
}

template <>
__device__ __forceinline__ native_e4m3 narrow<native_e4m3>(f32 sum) {
  return {narrow<e4m3>(sum)};
}

}  // namespace sparse

namespace sparse::two_four {

// Whether the tensor cores multiply bytes.
template <typename T>
constexpr bool kIsByteWise = std::is_same_v<T, i8> || std::is_same_v<T, native_e4m3>;

constexpr unsigned kBandRows = 32;
constexpr unsigned kFragmentRows = 16;
constexpr unsigned kMaskDepth = 32;

template <typename T>
constexpr unsigned kDepthMultiple = kIsEightBit<T> ? 256 : 128;
template <typename T>
constexpr unsigned kFragmentDepth = kIsByteWise<T> ? 64 : 32;
template <typename T>
constexpr unsigned kTileDepth = 2 * kFragmentDepth<T>;

template <typename T>
constexpr bool kUsesTensorCores = sizeof(T) <= 2;

// Elements in 16 bytes.
template <typename T>
constexpr unsigned kPack = kWidestLoadBytes / sizeof(T);

// What one column of a band takes in each array.
template <typename T>
constexpr unsigned kValueBytesPerColumn = kBandRows / 2 * sizeof(T);
constexpr unsigned kMetadataBytesPerColumn = kBandRows / 8;

using Registers = Pack<uint32_t, 4>;

// Turns eight mask nibbles into the nibbles p + 4q of their positions p < q. An empty one gives
// 0x4.
__device__ __forceinline__ uint32_t indices_of_masks(uint32_t masks) {
  constexpr uint32_t kLowBits = 0x11111111;
  const uint32_t has_0 = masks & kLowBits, has_1 = masks >> 1 & kLowBits;
  const uint32_t has_2 = masks >> 2 & kLowBits, has_3 = masks >> 3 & kLowBits;
  const uint32_t lower = (has_1 & ~has_0) | (has_2 & has_3) << 1;
  const uint32_t upper = (has_3 | (has_2 ^ kLowBits)) | (has_2 | has_3) << 1;
  return lower | upper << 2;
}

__device__ __forceinline__ uint32_t divide_up(uint32_t count, uint32_t size) {
  return (count + size - 1) / size;
}

// The first `count` of kCount adjacent items, and then zeros. One load takes them if it can.
template <unsigned kCount, typename Item>
__device__ __forceinline__ Pack<Item, kCount> load_run(const Item* first, int64_t count) {
  using Run = Pack<Item, kCount>;
  if (count >= kCount && reinterpret_cast<uintptr_t>(first) % sizeof(Run) == 0) {
    return load_cached(reinterpret_cast<const Run*>(first));
  }
  Run run = {};
#pragma unroll
  for (int item = 0; item < int(kCount); ++item) {
    if (item < count) run.items[item] = load_cached(first + item);
  }
  return run;
}

template <typename T>
struct Packed {
  char* values;
  char* metadata;
  uint32_t rows;
  uint32_t depth;

  __device__ __forceinline__ uint32_t padded_depth() const {
    return divide_up(depth, kDepthMultiple<T>) * kDepthMultiple<T>;
  }

  template <typename W>
  __device__ __forceinline__ const char* values_at(uint32_t band, uint32_t column) const {
    return values + (uint64_t{band} * padded_depth() + column) * kValueBytesPerColumn<W>;
  }

  __device__ __forceinline__ const char* metadata_at(uint32_t band, uint32_t column) const {
    return metadata + (uint64_t{band} * padded_depth() + column) * kMetadataBytesPerColumn;
  }
};

}  // namespace sparse::two_four
