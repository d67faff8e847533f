// y = alpha * A * x + beta * y for A in small blocks: a lane takes a whole block at a time.
// x is of T, and A of W, which may be narrower. One pass over A serves kColumns columns of X.
//
// Suits    finite elements and other matrices with a few unknowns to a node.
// Layout   a band is 32 >> lanes_log2 block rows, with 2^lanes_log2 adjacent lanes to each. A warp
//          walks an item of it in steps of one block a lane. A step's values come in packs of up to
//          16 bytes and then a shorter one, and the 32 lanes' packs are adjacent.
// Assumes  a lane without a block has the column kPadding; values right of the matrix are zeros.
//          If `x_is_vector`, each column of X is contiguous, whole blocks long and aligned to kRun.
// Numerics each lane sums in order, then a fixed tree joins them. Padding is never loaded and never
//          meets x; beta == 0 never reads y.
// Launch   ceil(items / kWarps) by ceil(width / kColumns) blocks, no shared memory.
#pragma once

#include "blocks/work.cuh"
#include "common/loaded.cuh"
#include "common/panel.cuh"
#include "common/warp.cuh"

namespace sparse::blocks::spmv {

constexpr unsigned kThreads = 128;
constexpr unsigned kWarps = kThreads / kWarpSize;
constexpr uint32_t kPadding = 0xffffffff;

template <typename T, typename W = T>
struct Args {
  Job<T> job;
  const W* values;
  const uint32_t* block_columns;
  uint32_t lanes_log2;
  uint32_t x_is_vector;
};

template <typename T, unsigned kSize, unsigned kColumns, typename W = T>
struct Block {
  static constexpr unsigned kArea = kSize * kSize;
  static constexpr unsigned kBytes = kArea * sizeof(W);
  static constexpr unsigned kWidest = kWidestLoadBytes / sizeof(W);
  static constexpr unsigned kPack = kArea < kWidest ? kArea / 4 * 4 : kWidest;
  static_assert((kPack & (kPack - 1)) == 0, "a pack is one load");
  static constexpr unsigned kPacks = kArea / kPack;
  static constexpr unsigned kRest = kArea % kPack;
  // The elements of x that one load can take.
  static constexpr unsigned kRun = kSize % 4 == 0 && sizeof(T) <= 4 ? 4 : 2 - kSize % 2;
  // The steps in flight: about 64 bytes a lane, or one block if that is more.
  // A panel leaves registers for fewer.
  static constexpr unsigned kSteps = kBytes <= 16 && kColumns == 1 ? 4 : kBytes <= 36 ? 2 : 1;
  static constexpr unsigned kSumBytes = kSize * sizeof(Accumulator<T>);
  static constexpr unsigned kMinBlocks = kColumns == 1 ? (kBytes > 144 ? 4 : kBytes > 72 ? 6 : 8)
                                         : kSumBytes > 32 ? 2
                                         : kSumBytes > 16 ? 3
                                                          : 4;

  using Rest = Loaded<W, kRest == 0 ? 1 : kRest>;

  Loaded<W, kPack> packs[kPacks];
  Rest rest;

  // Takes this lane's first pack of a step.
  __device__ __forceinline__ void load(const W* own, unsigned lane) {
#pragma unroll
    for (unsigned pack = 0; pack < kPacks; ++pack) {
      packs[pack] = Loaded<W, kPack>::streamed(own + pack * kWarpSize * kPack);
    }
    if constexpr (kRest != 0) {
      rest = Rest::streamed(own - lane * (kPack - kRest) + kPacks * kPack * kWarpSize);
    }
  }

  template <unsigned kXRun>
  __device__ __forceinline__ void add_to(
      Accumulator<T> (&sums)[kColumns][kSize],
      const Loaded<T, kXRun> (&x)[kColumns][kSize / kXRun]) const {
#pragma unroll
    for (unsigned index = 0; index < kArea; ++index) {
      const unsigned pack = index / kPack, item = index % kPack, col = index % kSize;
      const Accumulator<T> value = pack < kPacks ? packs[pack][item] : rest[item];
#pragma unroll
      for (unsigned own = 0; own < kColumns; ++own) {
        sums[own][index / kSize] += value * x[own][col / kXRun][col % kXRun];
      }
    }
  }
};

// Columns are read a turn ahead, so that the values and x are then in flight together.
template <bool kIsVector, typename T, unsigned kSize, unsigned kColumns, typename W>
__device__ __forceinline__ void sum_item(const Args<T, W>& args, Item item,
                                         Accumulator<T> (&sums)[kColumns][kSize]) {
  static_assert(!kIsVector || kColumns == 1);
  using Own = Block<T, kSize, kColumns, W>;
  constexpr unsigned kStepValues = kWarpSize * Own::kArea, kRun = kIsVector ? Own::kRun : 1;
  const unsigned lane = threadIdx.x % kWarpSize;
  const Panel<T, kColumns> panel(args.job.operands, args.job.width);
  const uint32_t* own_columns = args.block_columns + item.first * kWarpSize + lane;
  const W* own_values = args.values + item.first * kStepValues + lane * Own::kPack;
  uint32_t columns[Own::kSteps];
  const auto load_columns = [&](int steps_left) {
    own_columns = held_in_registers(own_columns);
#pragma unroll
    for (int step = 0; step < int{Own::kSteps}; ++step) {
      columns[step] = step < steps_left ? load_streamed(own_columns + step * kWarpSize) : kPadding;
    }
    own_columns += Own::kSteps * kWarpSize;
  };

  Own blocks[Own::kSteps] = {};
  Loaded<T, kRun> x[Own::kSteps][kColumns][kSize / kRun] = {};
  load_columns(item.end - item.first);
#pragma unroll 1
  for (int steps_left = item.end - item.first; steps_left > 0; steps_left -= Own::kSteps) {
    own_values = held_in_registers(own_values);
    bool has_block[Own::kSteps];
#pragma unroll
    for (unsigned step = 0; step < Own::kSteps; ++step) {
      const uint32_t first = columns[step] * kSize;
      const T* own_x = held_in_registers(reinterpret_cast<const T*>(panel.inputs[0].first) + first);
      has_block[step] = columns[step] != kPadding;
      if (has_block[step]) blocks[step].load(own_values + step * kStepValues, lane);
#pragma unroll
      for (unsigned run = 0; run < kSize / kRun; ++run) {
        if constexpr (kIsVector) {
          if (has_block[step]) x[step][0][run] = Loaded<T, kRun>::cached(own_x + run * kRun);
        } else {
          T row[kColumns];
          panel.read_if(has_block[step] && first + run < args.job.cols, first + run, row);
#pragma unroll
          for (unsigned own = 0; own < kColumns; ++own) x[step][own][run] = {row[own]};
        }
      }
    }
    own_values += Own::kSteps * kStepValues;
    load_columns(steps_left - Own::kSteps);
    issue_earlier_loads();
#pragma unroll
    for (unsigned step = 0; step < Own::kSteps; ++step) {
      if (has_block[step]) blocks[step].add_to(sums, x[step]);
    }
  }
}

template <typename T, unsigned kSize, unsigned kColumns, typename W = T>
__device__ __forceinline__ void run(const Args<T, W>& args) {
  using Sum = Accumulator<T>;
  const Job<T>& job = args.job;
  const uint32_t warp = blockIdx.x * kWarps + threadIdx.x / kWarpSize;
  if (warp >= job.item_count) return;
  const Item item = job.item(warp);
  Sum sums[kColumns][kSize] = {};
  // A panel has only the general form, which keeps the build short.
  if (kColumns == 1 && args.x_is_vector) {
    sum_item<kColumns == 1>(args, item, sums);
  } else {
    sum_item<false>(args, item, sums);
  }

  const unsigned lane = threadIdx.x % kWarpSize, lanes = 1 << args.lanes_log2;
#pragma unroll 1
  for (unsigned distance = 1; distance < lanes; distance *= 2) {
#pragma unroll
    for (unsigned index = 0; index < kColumns * kSize; ++index) {
      Sum& sum = sums[index / kSize][index % kSize];
      sum += __shfl_xor_sync(kAllLanes, sum, distance);
    }
  }
  // A block row's lanes now hold the same sums, and share out the stores.
#pragma unroll 1
  for (unsigned own = lane & (lanes - 1); own < kColumns * kSize; own += lanes) {
    Sum sum = 0;
#pragma unroll
    for (unsigned index = 0; index < kColumns * kSize; ++index) {
      if (index == own) sum = sums[index / kSize][index % kSize];
    }
    const unsigned row = (lane >> args.lanes_log2) * kSize + own % kSize;
    job.deliver(item, row, blockIdx.y * kColumns + own / kSize, sum);
  }
}

}  // namespace sparse::blocks::spmv
