// y = alpha * A * x + beta * y for A in CSR, with 1 to 32 adjacent lanes per row.
//
// Suits    rows of similar length, near 4 entries a lane for f64 and 4 to 8 for smaller types,
//          and too few runs to repay a conversion. One long row holds up its whole warp.
// Layout   plain CSR. A row is read in aligned packs, so its first and last pack may hold entries
//          of its neighbours.
// Assumes  each column indexes x; at most 2^31 - 1 rows and entries; x and y are disjoint.
// Numerics each lane sums its entries in order, then a fixed tree joins the lanes. A neighbour's
//          entry never reads x or joins the sum; beta == 0 never reads y.
// Launch   ceil(rows * kLanes / kThreads) by width blocks, no shared memory.
#pragma once

#include "common/warp.cuh"
#include "spmv/csr.cuh"
#include "spmv/input.cuh"

namespace sparse::csr_lanes {

constexpr unsigned kThreads = 128;
constexpr unsigned kMinBlocks = 10;
constexpr unsigned kPacksInFlight = 2;

template <typename T>
struct Args {
  Operands<T> operands;
  Csr<T> matrix;
  uint32_t rows;
};

template <typename T, unsigned kLanes>
__device__ __forceinline__ void run(const Args<T>& args) {
  constexpr unsigned kPack = Csr<T>::kPack;
  constexpr unsigned kPackStride = kLanes * kPack;
  const uint32_t row = blockIdx.x * (kThreads / kLanes) + threadIdx.x / kLanes;
  const unsigned lane = threadIdx.x % kLanes;

  // Lanes past the last row stay, with an empty row, because the shuffles need the whole warp.
  uint32_t begin = 0, end = 0;
  if (row < args.rows) {
    begin = load_cached(args.matrix.offsets + row);
    end = load_cached(args.matrix.offsets + row + 1);
  }
  // An entry before `begin` wraps round to a large distance.
  const auto in_row = [&](uint32_t entry) { return entry - begin < end - begin; };

  const Input<T> input = input_of(args.operands);
  Accumulator<T> sum = 0;
  uint32_t first = begin - begin % kPack + lane * kPack;
  Pack<uint32_t, kPack> columns[kPacksInFlight] = {};
  Pack<T, kPack> values[kPacksInFlight] = {};
  const auto load_packs = [&] {
#pragma unroll
    for (unsigned pack = 0; pack < kPacksInFlight; ++pack) {
      const uint32_t entry = first + pack * kPackStride;
      if (entry < end) {
        columns[pack] = load_streamed_pack<kPack>(args.matrix.columns + entry);
        values[pack] = load_streamed_pack<kPack>(args.matrix.values + entry);
      }
    }
  };

  // Loading ahead of the loop's head keeps ptxas from delaying the values until after the gather.
  load_packs();
#pragma unroll 1
  while (first < end) {
    T x[kPacksInFlight][kPack] = {};
#pragma unroll
    for (unsigned pack = 0; pack < kPacksInFlight; ++pack) {
#pragma unroll
      for (unsigned item = 0; item < kPack; ++item) {
        if (in_row(first + pack * kPackStride + item)) {
          x[pack][item] = input[columns[pack].items[item]];
        }
      }
    }
#pragma unroll
    for (unsigned pack = 0; pack < kPacksInFlight; ++pack) {
#pragma unroll
      for (unsigned item = 0; item < kPack; ++item) {
        if (in_row(first + pack * kPackStride + item)) {
          sum += widen(values[pack].items[item]) * widen(x[pack][item]);
        }
      }
    }
    first += kPacksInFlight * kPackStride;
    load_packs();
  }

  sum = sum_across_lanes<kLanes>(sum);
  if (lane == 0 && row < args.rows) args.operands.store(row, blockIdx.y, sum);
}

}  // namespace sparse::csr_lanes
