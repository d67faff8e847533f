// Puts values of W in another order, as T, and adds up those that meet.
//
// Suits    new values, on their way into a matrix's sorted order or into the slots of a layout.
// Layout   place i takes source[firsts[i]], or zero if that is past the source's end. To that it
//          adds the values that `others` names from other_offsets[i] up to other_offsets[i + 1].
// Assumes  T holds every W exactly; `others` index the source; source and target are disjoint.
// Numerics sums in the order given, and rounds once. A lone value of T keeps its bits.
// Launch   ceil(count / kThreads) blocks, no shared memory.
#pragma once

#include <cstdint>

#include "common/complex.cuh"
#include "common/eight_bit.cuh"

namespace sparse::gather {

constexpr unsigned kThreads = 256;

template <typename T, typename W = T>
struct Args {
  const W* source;
  T* target;
  const uint32_t* firsts;         // Null if each place takes the value of its own number.
  const uint32_t* other_offsets;  // Null if no values meet.
  const uint32_t* others;
  const uint64_t* pairs;  // Where in the target each two places lie. Null if all are adjacent.
  uint64_t source_count;
  uint64_t count;
};

template <typename T, typename W>
__device__ __forceinline__ T value_of(const Args<T, W>& args, uint64_t place) {
  const uint64_t from = args.firsts ? load_streamed(args.firsts + place) : place;
  const W first = from < args.source_count ? load_cached(args.source + from) : W{};
  uint32_t other = 0, end = 0;
  if (args.other_offsets) {
    other = load_cached(args.other_offsets + place);
    end = load_cached(args.other_offsets + place + 1);
  }
  if constexpr (std::is_same_v<T, W>) {
    if (other == end) return first;
  }
  const auto term = [](W value) {
    if constexpr (kIsComplex<T>) {
      return value;
    } else {
      return widen(value);
    }
  };
  std::conditional_t<kIsComplex<T>, T, Accumulator<T>> sum = term(first);
#pragma unroll 1
  for (; other < end; ++other) {
    sum += term(load_cached(args.source + load_cached(args.others + other)));
  }
  if constexpr (kIsComplex<T>) {
    return sum;
  } else {
    return narrow<T>(sum);
  }
}

template <typename T, typename W = T>
__device__ __forceinline__ void run(const Args<T, W>& args) {
  const uint64_t place = uint64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (place >= args.count) return;
  const uint64_t to = args.pairs ? load_streamed(args.pairs + place / 2) + place % 2 : place;
  args.target[to] = value_of(args, place);
}

}  // namespace sparse::gather
