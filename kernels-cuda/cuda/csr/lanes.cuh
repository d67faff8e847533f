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

#include "common/input.cuh"
#include "common/loaded.cuh"
#include "common/warp.cuh"
#include "csr/matrix.cuh"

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
  Loaded<T, kPack> values[kPacksInFlight] = {};
  const auto load_packs = [&] {
    const uint32_t* own_columns = held_in_registers(args.matrix.columns + first);
    const T* own_values = held_in_registers(args.matrix.values + first);
#pragma unroll
    for (unsigned pack = 0; pack < kPacksInFlight; ++pack) {
      if (first + pack * kPackStride < end) {
        columns[pack] = load_streamed_pack<kPack>(own_columns + pack * kPackStride);
        values[pack] = Loaded<T, kPack>::streamed(own_values + pack * kPackStride);
      }
    }
  };

  // The packs are read a turn ahead, so that they and x are in flight together.
  load_packs();
#pragma unroll 1
  while (first < end) {
    T x[kPacksInFlight * kPack];
    Accumulator<T> own[kPacksInFlight * kPack];
#pragma unroll
    for (unsigned index = 0; index < kPacksInFlight * kPack; ++index) {
      const unsigned pack = index / kPack, item = index % kPack;
      const bool is_own = in_row(first + pack * kPackStride + item);
      x[index] = input.at_if(is_own, columns[pack].items[item]);
      own[index] = is_own ? values[pack][item] : 0;
    }
    first += kPacksInFlight * kPackStride;
    load_packs();
#pragma unroll
    for (unsigned index = 0; index < kPacksInFlight * kPack; ++index) {
      sum += own[index] * widen(x[index]);
    }
  }

  sum = sum_across_lanes<kLanes>(sum);
  if (lane == 0 && row < args.rows) args.operands.store(row, blockIdx.y, sum);
}

}  // namespace sparse::csr_lanes
