// target[i] = source[order[i]], or zero where order[i] is past the source's end.
//
// Suits    putting a matrix's new values in the order of its transpose.
// Layout   contiguous vectors.
// Assumes  source and target are disjoint.
// Numerics none: bits are copied.
// Launch   ceil(count / kThreads) blocks, no shared memory.
#pragma once

#include <cstdint>

#include "common/eight_bit.cuh"

namespace sparse::gather {

constexpr unsigned kThreads = 256;

template <typename T>
struct Args {
  const T* source;
  const uint32_t* order;
  T* target;
  uint64_t source_count;
  uint64_t count;
};

template <typename T>
__device__ __forceinline__ void run(const Args<T>& args) {
  const uint64_t index = uint64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (index >= args.count) return;
  const uint32_t from = args.order[index];
  args.target[index] = from < args.source_count ? args.source[from] : narrow<T>(0);
}

}  // namespace sparse::gather
