// y = alpha * A * x + beta * y for A in CSR, with equal work for every thread.
//
// Suits    any row lengths, above all skewed ones and many empty rows.
// Layout   plain CSR, cut into tiles by the host. A step is an entry or the end of a row. A block
//          takes one tile, and each thread kStepsPerThread adjacent steps of it.
// Assumes  a tile has at most kSteps steps, and its entries end within kSlots of the aligned entry
//          at or before its first; one more tile marks the end; x and y are disjoint.
// Numerics sums in an order that the tiles fix. A row that tiles share is not written here: each
//          part goes unrounded to `carries`, for sum_carries.cuh. beta == 0 never reads y.
// Launch   tiles by width blocks, static shared memory.
#pragma once

#include "common/input.cuh"
#include "common/loaded.cuh"
#include "common/warp.cuh"
#include "csr/matrix.cuh"
#include "ptx/scheduling.cuh"

namespace sparse::csr_merge {

constexpr unsigned kThreads = 128;
constexpr unsigned kMinBlocks = 9;
constexpr unsigned kWarps = kThreads / kWarpSize;
constexpr unsigned kSlotsPerThread = 8;
constexpr unsigned kStepsPerThread = 9;
constexpr unsigned kSlots = kThreads * kSlotsPerThread;
constexpr unsigned kSteps = kThreads * kStepsPerThread;
// In each round a thread loads one row's end. This many serve rows of 3 entries or more.
constexpr unsigned kEarlyRounds = 3;
constexpr uint16_t kNeverEnds = 0xffff;
static_assert(kStepsPerThread % 2 == 1, "an even stride makes the walk collide on banks");
static_assert(kSlots < kNeverEnds, "row ends are kept in 16 bits");

struct alignas(16) Tile {
  uint32_t row;
  uint32_t entry;
  uint32_t carry;
  uint32_t starts_mid_row;
};

template <typename T>
struct Args {
  Operands<T> operands;
  Csr<T> matrix;
  const Tile* tiles;
  Accumulator<T>* carries;
  uint32_t carries_per_column;
};

// A tile's extent. Slots count entries from the aligned entry `base`.
struct Span {
  uint32_t base;
  unsigned first_slot;
  unsigned end_slot;
  uint32_t first_row;
  unsigned rows;
};

template <typename Sum>
struct Shared {
  // Each slot's product, and from `end_slot` on each row's sum.
  alignas(16) Sum terms[kCsrAlignment + kSteps];
  uint16_t row_ends[kSteps + 1];
  Sum warp_sums[kWarps];
  bool warp_ended_row[kWarps];
};

// This thread's row ends of rounds kFirst to kEnd. The rows after the span's never end.
template <unsigned kFirst, unsigned kEnd>
struct RowEnds {
  uint32_t ends[kEnd - kFirst];

  __device__ __forceinline__ RowEnds(const uint32_t* offsets, Span span) {
    const uint32_t* own = held_in_registers(offsets + span.first_row + 1 + threadIdx.x);
    const int rows_left = static_cast<int>(span.rows - threadIdx.x);
#pragma unroll
    for (unsigned round = kFirst; round < kEnd; ++round) {
      const bool has_row = int(round * kThreads) < rows_left;
      ends[round - kFirst] =
          has_row ? load_streamed(own + round * kThreads) : span.base + kNeverEnds;
    }
  }

  // Stores without a condition, under which ptxas would work out each address from scratch.
  __device__ __forceinline__ void store(uint16_t* row_ends, Span span) const {
#pragma unroll
    for (unsigned round = kFirst; round < kEnd; ++round) {
      row_ends[round * kThreads + threadIdx.x] = uint16_t(ends[round - kFirst] - span.base);
    }
  }
};

// Fills `terms` and `row_ends`. The slots round the span get their neighbours' products, unused.
template <typename T>
__device__ __forceinline__ void stage(const Args<T>& args, Span span,
                                      Shared<Accumulator<T>>& shared) {
  constexpr unsigned kPack = Csr<T>::kPack;
  constexpr unsigned kPacks = kSlotsPerThread / kPack;
  using Products = Pack<Accumulator<T>, kPack>;
  const auto slot_of = [](unsigned pack) { return (pack * kThreads + threadIdx.x) * kPack; };

  const uint32_t* own_columns = held_in_registers(args.matrix.columns + span.base + slot_of(0));
  const T* own_values = held_in_registers(args.matrix.values + span.base + slot_of(0));
  Pack<uint32_t, kPack> columns[kPacks] = {};
  Loaded<T, kPack> values[kPacks] = {};
#pragma unroll
  for (unsigned pack = 0; pack < kPacks; ++pack) {
    if (slot_of(pack) < span.end_slot) {
      columns[pack] = load_streamed_pack<kPack>(own_columns + pack * kThreads * kPack);
      values[pack] = Loaded<T, kPack>::streamed(own_values + pack * kThreads * kPack);
    }
  }

  const RowEnds<0, kEarlyRounds> early(args.matrix.offsets, span);
  early.store(shared.row_ends, span);

  Input<T> input = input_of(args.operands);
#pragma unroll
  for (unsigned pack = 0; pack < kPacks; ++pack) input = input.after(values[pack]);
  T x[kPacks][kPack];
#pragma unroll
  for (unsigned pack = 0; pack < kPacks; ++pack) {
#pragma unroll
    for (unsigned item = 0; item < kPack; ++item) {
      x[pack][item] = input.at_if(slot_of(pack) < span.end_slot, columns[pack].items[item]);
    }
  }
  if (span.rows >= kEarlyRounds * kThreads) {
    RowEnds<kEarlyRounds, kStepsPerThread>(args.matrix.offsets, span).store(shared.row_ends, span);
    if (threadIdx.x == 0) shared.row_ends[kSteps] = kNeverEnds;
  }
#pragma unroll
  for (unsigned pack = 0; pack < kPacks; ++pack) {
    Products products;
#pragma unroll
    for (unsigned item = 0; item < kPack; ++item) {
      products.items[item] = values[pack][item] * widen(x[pack][item]);
    }
    *reinterpret_cast<Products*>(shared.terms + slot_of(pack)) = products;
  }
}

// How many rows end in the tile's first `steps` steps.
__device__ __forceinline__ unsigned rows_ended(const uint16_t* row_ends, Span span,
                                               unsigned steps) {
  unsigned low = 0, high = span.rows;
  while (low < high) {
    const unsigned middle = (low + high) / 2;
    if (row_ends[middle] + middle < span.first_slot + steps) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// What earlier threads have summed of the row in which this thread starts. Holds a barrier.
template <typename Sum>
__device__ __forceinline__ Sum sum_before_thread(Sum open_sum, bool ended_row,
                                                 Shared<Sum>& shared) {
  const unsigned warp = threadIdx.x / kWarpSize, lane = threadIdx.x % kWarpSize;
  const unsigned enders = __ballot_sync(kAllLanes, ended_row);
  const Sum through_lane = scan_segments(open_sum, lane, enders);
  const Sum through_previous_lane = __shfl_up_sync(kAllLanes, through_lane, 1);
  if (lane == kWarpSize - 1) {
    shared.warp_sums[warp] = through_lane;
    shared.warp_ended_row[warp] = enders != 0;
  }
  __syncthreads();

  Sum before_warp = 0;
#pragma unroll
  for (unsigned earlier = 0; earlier + 1 < kWarps; ++earlier) {
    if (earlier < warp) {
      before_warp = (shared.warp_ended_row[earlier] ? 0 : before_warp) + shared.warp_sums[earlier];
    }
  }
  const bool row_starts_in_warp = (enders & ((1u << lane) - 1)) != 0;
  return (row_starts_in_warp ? 0 : before_warp) + (lane == 0 ? 0 : through_previous_lane);
}

template <typename T>
__device__ __forceinline__ void run(const Args<T>& args) {
  using Sum = Accumulator<T>;
  __shared__ Shared<Sum> shared;

  const Tile tile = load_cached(args.tiles + blockIdx.x);
  const Tile next = load_cached(args.tiles + blockIdx.x + 1);
  const uint32_t base = tile.entry - tile.entry % kCsrAlignment;
  const Span span{base, tile.entry - base, next.entry - base, tile.row, next.row - tile.row};
  stage(args, span, shared);
  __syncthreads();

  Sum* row_sums = shared.terms + span.end_slot;
  const unsigned steps = span.end_slot - span.first_slot + span.rows;
  const unsigned first_step = threadIdx.x * kStepsPerThread;
  const unsigned first_row = rows_ended(shared.row_ends, span, first_step);
  unsigned row = first_row;
  unsigned row_end = shared.row_ends[row];
  unsigned slot = span.first_slot + first_step - row;
  Sum open_sum = 0;
#pragma unroll
  for (unsigned step = 0; step < kStepsPerThread; ++step) {
    const bool in_tile = first_step + step < steps, at_row_end = slot == row_end;
    if (in_tile && !at_row_end) open_sum += shared.terms[slot++];
    if (in_tile && at_row_end) {
      row_sums[row] = open_sum;
      open_sum = 0;
      row_end = shared.row_ends[++row];
    }
  }

  const bool ended_row = row != first_row;
  const Sum earlier = sum_before_thread(open_sum, ended_row, shared);
  if (ended_row) row_sums[first_row] += earlier;
  Sum* carries = args.carries + uint64_t{blockIdx.y} * args.carries_per_column;
  if (threadIdx.x == kThreads - 1 && next.starts_mid_row) {
    carries[next.carry - 1] = ended_row ? open_sum : earlier + open_sum;
  }
  __syncthreads();

#pragma unroll 1
  for (unsigned ended = threadIdx.x; ended < span.rows; ended += kThreads) {
    if (ended == 0 && tile.starts_mid_row) {
      carries[tile.carry] = row_sums[0];
    } else {
      args.operands.store(span.first_row + ended, blockIdx.y, row_sums[ended]);
    }
  }
}

}  // namespace sparse::csr_merge
