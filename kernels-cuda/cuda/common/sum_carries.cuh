// Finishes the rows that csr_merge.cuh split between tiles.
//
// Suits    rows of any number of parts: a few lanes take a short one, a whole block a long one.
// Layout   a row's parts are adjacent in `carries`, and the columns of X follow one another.
//          The first `long_rows` of `split_rows` are the long ones.
// Assumes  every carry has been written, by an earlier launch on the same stream.
// Numerics each thread sums its parts in order, then a fixed tree joins the threads. Rounds once;
//          beta == 0 never reads y.
// Launch   long_rows + ceil(other rows * kShortRowLanes / kThreads) by width blocks.
#pragma once

#include "common/warp.cuh"
#include "common/load.cuh"
#include "common/operands.cuh"

namespace sparse::sum_carries {

constexpr unsigned kThreads = 256;
constexpr unsigned kMinBlocks = 4;
constexpr unsigned kWarps = kThreads / kWarpSize;
constexpr unsigned kShortRowLanes = 8;
constexpr unsigned kLoadsInFlight = 8;

struct SplitRow {
  uint32_t row;
  uint32_t first_carry;
  uint32_t end_carry;
};

template <typename T>
struct Args {
  Operands<T> operands;
  const SplitRow* split_rows;
  const Accumulator<T>* carries;
  uint32_t carries_per_column;
  uint32_t long_rows;
  uint32_t rows;
};

// This thread's share of a row that kSharers adjacent threads sum.
template <unsigned kSharers, typename Sum>
__device__ __forceinline__ Sum sum_share(const Sum* carries, SplitRow split) {
  Sum sum = 0;
#pragma unroll 1
  for (uint32_t first = split.first_carry + threadIdx.x % kSharers; first < split.end_carry;
       first += kLoadsInFlight * kSharers) {
    Sum parts[kLoadsInFlight];
#pragma unroll
    for (unsigned load = 0; load < kLoadsInFlight; ++load) {
      const uint32_t carry = first + load * kSharers;
      parts[load] = carry < split.end_carry ? load_streamed(carries + carry) : 0;
    }
#pragma unroll
    for (unsigned load = 0; load < kLoadsInFlight; ++load) sum += parts[load];
  }
  return sum;
}

template <typename T>
__device__ __forceinline__ void run(const Args<T>& args) {
  using Sum = Accumulator<T>;
  __shared__ Sum warp_sums[kWarps];
  const Sum* carries = args.carries + uint64_t{blockIdx.y} * args.carries_per_column;

  if (blockIdx.x < args.long_rows) {
    const SplitRow split = args.split_rows[blockIdx.x];
    Sum sum = sum_across_lanes<kWarpSize>(sum_share<kThreads>(carries, split));
    if (threadIdx.x % kWarpSize == 0) warp_sums[threadIdx.x / kWarpSize] = sum;
    __syncthreads();
    if (threadIdx.x == 0) {
#pragma unroll
      for (unsigned warp = 1; warp < kWarps; ++warp) sum += warp_sums[warp];
      args.operands.store(split.row, blockIdx.y, sum);
    }
    return;
  }

  const uint32_t earlier_short_rows = (blockIdx.x - args.long_rows) * (kThreads / kShortRowLanes);
  const uint32_t index = args.long_rows + earlier_short_rows + threadIdx.x / kShortRowLanes;
  SplitRow split = {};
  if (index < args.rows) split = args.split_rows[index];
  const Sum sum = sum_across_lanes<kShortRowLanes>(sum_share<kShortRowLanes>(carries, split));
  if (index < args.rows && threadIdx.x % kShortRowLanes == 0) {
    args.operands.store(split.row, blockIdx.y, sum);
  }
}

}  // namespace sparse::sum_carries
