// Prunes a dense matrix to 2:4, giving the same row-major values and masks as `TwoFour::prune`.
//
// Layout   a thread has a group, and eight lanes a mask word. A block has one word of 32 rows, so
//          it uses whole sectors of a matrix in either layout.
// Assumes  depth is a multiple of 4; the strides describe `dense`; `takes_packs` only if its rows
//          divide into aligned packs of 4 elements or 16 bytes, whichever is less.
// Numerics compares and copies bits. The lower position wins a tie, and all NaNs tie.
// Launch   ceil(rows / 32) * ceil(depth / 32) blocks, no shared memory.
#pragma once

#include "two_four/packed.cuh"

namespace sparse::two_four::prune {

constexpr unsigned kGroupsPerWord = kMaskDepth / 4;
constexpr unsigned kThreads = kBandRows * kGroupsPerWord;

// Strides count bytes.
template <typename T>
struct Args {
  const char* dense;
  uint64_t row_stride;
  uint64_t col_stride;
  Pack<Bits<T>, 2>* pairs;
  uint32_t* masks;
  uint32_t rows;
  uint32_t depth;
  bool takes_packs;
};

template <typename T>
__device__ __forceinline__ Bits<T> magnitude(Bits<T> bits) {
  if constexpr (std::is_integral_v<T>) {
    return T(bits) < 0 ? Bits<T>(0 - bits) : bits;
  } else if constexpr (std::is_same_v<T, e4m3>) {
    return bits & 0x7f;
  } else {
    constexpr unsigned kFractionBits = sizeof(T) == 8           ? 52
                                       : sizeof(T) == 4         ? 23
                                       : std::is_same_v<T, f16> ? 10
                                                                : 7;
    constexpr Bits<T> kAllButSign = Bits<T>(~0ull >> (65 - 8 * sizeof(T)));
    constexpr Bits<T> kLowestNan = (kAllButSign >> kFractionBits << kFractionBits) + 1;
    const Bits<T> size = bits & kAllButSign;
    return size < kLowestNan ? size : kLowestNan;
  }
}

template <typename T>
__device__ __forceinline__ void load_group(const Args<T>& args, uint32_t row, uint32_t col,
                                           Bits<T> (&group)[4]) {
  constexpr unsigned kItems = kPack<T> < 4 ? kPack<T> : 4;
  const char* first = args.dense + row * args.row_stride + col * args.col_stride;
  if (args.takes_packs) {
#pragma unroll
    for (unsigned start = 0; start < 4; start += kItems) {
      const auto pack =
          load_cached(reinterpret_cast<const Pack<Bits<T>, kItems>*>(first) + start / kItems);
#pragma unroll
      for (unsigned item = 0; item < kItems; ++item) group[start + item] = pack.items[item];
    }
  } else {
#pragma unroll
    for (unsigned position = 0; position < 4; ++position) {
      group[position] =
          load_cached(reinterpret_cast<const Bits<T>*>(first + position * args.col_stride));
    }
  }
}

// The positions that beat at least two others.
template <typename T>
__device__ __forceinline__ uint32_t top_two(const Bits<T> (&group)[4]) {
  uint32_t mask = 0;
#pragma unroll
  for (unsigned own = 0; own < 4; ++own) {
    unsigned wins = 0;
#pragma unroll
    for (unsigned other = 0; other < 4; ++other) {
      const Bits<T> size = magnitude<T>(group[own]), rival = magnitude<T>(group[other]);
      wins += own < other ? size >= rival : size > rival;
    }
    mask |= uint32_t{wins >= 2} << own;
  }
  return mask;
}

template <typename T>
__device__ __forceinline__ void run(const Args<T>& args) {
  const uint32_t words = divide_up(args.depth, kMaskDepth), word = blockIdx.x % words;
  const uint32_t row = blockIdx.x / words * kBandRows + threadIdx.x / kGroupsPerWord;
  const uint32_t nibble = threadIdx.x % kGroupsPerWord, col = word * kMaskDepth + 4 * nibble;
  uint32_t mask = 0;
  if (row < args.rows && col < args.depth) {
    Bits<T> group[4];
    load_group(args, row, col, group);
    mask = top_two<T>(group);
    args.pairs[row * (args.depth / 4) + col / 4] = {mask & 1   ? group[0]
                                                    : mask & 2 ? group[1]
                                                               : group[2],
                                                    mask & 8   ? group[3]
                                                    : mask & 4 ? group[2]
                                                               : group[1]};
  }
  const uint32_t masks = sum_across_lanes<kGroupsPerWord>(mask << 4 * nibble);
  if (row < args.rows && nibble == 0) args.masks[row * words + word] = masks;
}

}  // namespace sparse::two_four::prune
