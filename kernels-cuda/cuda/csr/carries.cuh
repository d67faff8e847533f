// Finishes the rows that wide.cuh split between tiles.
//
// Suits    rows of any number of parts: kLanes lanes take a short one, a whole block a long one.
// Layout   a row's parts are adjacent in `carries`. The first `long_rows` of `split_rows` are the
//          long ones.
// Assumes  every carry has been written, by an earlier launch on the same stream.
// Numerics each thread joins a run of parts in order, and one thread then the runs. Rounds once.
// Launch   long_rows + ceil(other rows / kGroups) by ceil(vectors / kLanes) blocks.
#pragma once

#include "common/sum_carries.cuh"
#include "csr/partial.cuh"

namespace sparse::spmm::carries {

using sum_carries::SplitRow;

constexpr unsigned kThreads = 256;
constexpr unsigned kLanes = 8;
constexpr unsigned kGroups = kThreads / kLanes;

template <typename T>
struct Args {
  Output<T> output;
  Reduction reduction;
  Csr<T> matrix;
  const SplitRow* split_rows;
  const void* carries;  // [carry][vector]
  uint32_t long_rows;
  uint32_t rows;
};

template <typename Carry, typename T>
__device__ __forceinline__ void run(const Args<T>& args) {
  __shared__ SharedPlanes<Carry, kThreads> shares;
  const unsigned group = threadIdx.x / kLanes;
  const uint32_t vectors = args.output.vectors, vector = blockIdx.y * kLanes + threadIdx.x % kLanes;
  const bool is_long = blockIdx.x < args.long_rows;
  const uint32_t index =
      is_long ? blockIdx.x : args.long_rows + (blockIdx.x - args.long_rows) * kGroups + group;
  const bool has_cell = index < args.rows && vector < vectors;
  SplitRow split = {};
  if (has_cell) split = args.split_rows[index];
  if (is_long) {
    const uint32_t share = (split.end_carry - split.first_carry + kGroups - 1) / kGroups;
    split.first_carry += group * share;
    split.end_carry = min(split.first_carry + share, split.end_carry);
  }

  Carry joined = Carry::of_no_terms();
#pragma unroll 4
  for (uint32_t carry = split.first_carry; carry < split.end_carry; ++carry) {
    const Planes<Carry>* stored =
        static_cast<const Planes<Carry>*>(args.carries) + uint64_t{carry} * vectors + vector;
    Planes<Carry> part;
#pragma unroll
    for (unsigned plane = 0; plane < Planes<Carry>::kCount; ++plane) {
      part.pieces[plane] = load_streamed(stored->pieces + plane);
    }
    joined.add(part.item());
  }
  if (is_long) {
    shares.set(threadIdx.x, joined);
    __syncthreads();
    if (group > 0) return;
#pragma unroll 4
    for (unsigned other = 1; other < kGroups; ++other) {
      joined.add(shares.get(other * kLanes + threadIdx.x));
    }
  }
  if (has_cell) args.reduction.store(args.output, args.matrix, split.row, vector, joined);
}

}  // namespace sparse::spmm::carries
