// Finishes the rows that wide.cuh split between tiles.
//
// Suits    rows of any number of parts: kLanes lanes take a short one, a whole block a long one.
// Layout   a row's parts are adjacent in `carries`. The first `long_rows` of `split_rows` are the
//          long ones.
// Assumes  every carry has been written, by an earlier launch on the same stream.
// Numerics each thread sums its parts in order, and one thread then the threads'. Rounds once.
// Launch   long_rows + ceil(other rows / kGroups) by ceil(vectors / kLanes) blocks.
#pragma once

#include "common/sum_carries.cuh"
#include "common/vectors.cuh"

namespace sparse::spmm::carries {

using sum_carries::SplitRow;

constexpr unsigned kThreads = 256;
constexpr unsigned kMinBlocks = 4;
constexpr unsigned kLanes = 8;
constexpr unsigned kGroups = kThreads / kLanes;

template <typename T>
struct Args {
  Output<T> output;
  const SplitRow* split_rows;
  const Sums<T>* carries;  // [carry][vector]
  uint32_t long_rows;
  uint32_t rows;
};

template <typename T>
__device__ __forceinline__ void run(const Args<T>& args) {
  __shared__ SharedSums<T, kThreads> shares;
  const unsigned group = threadIdx.x / kLanes;
  const uint32_t vectors = args.output.vectors, vector = blockIdx.y * kLanes + threadIdx.x % kLanes;
  const bool is_long = blockIdx.x < args.long_rows;
  const uint32_t index =
      is_long ? blockIdx.x : args.long_rows + (blockIdx.x - args.long_rows) * kGroups + group;
  const bool has_cell = index < args.rows && vector < vectors;
  SplitRow split = {};
  if (has_cell) split = args.split_rows[index];

  Sums<T> sums = {};
#pragma unroll 4
  for (uint32_t carry = split.first_carry + (is_long ? group : 0); carry < split.end_carry;
       carry += is_long ? kGroups : 1) {
    const Plane<T>* planes = args.carries[uint64_t{carry} * vectors + vector].planes;
    Sums<T> part;
#pragma unroll
    for (unsigned plane = 0; plane < kPlanes<T>; ++plane) {
      part.planes[plane] = load_streamed(planes + plane);
    }
    sums.add(part);
  }
  if (is_long) {
    shares.set(threadIdx.x, sums);
    __syncthreads();
    if (group > 0) return;
#pragma unroll 4
    for (unsigned other = 1; other < kGroups; ++other) {
      sums.add(shares.get(other * kLanes + threadIdx.x));
    }
  }
  if (has_cell) args.output.store(split.row, vector, sums);
}

}  // namespace sparse::spmm::carries
