// y = alpha * A * x + beta * y for A in small blocks: a lane takes a whole block at a time.
// x is of T, and A of W, which may be narrower.
//
// Suits    finite elements and other matrices with a few unknowns to a node.
// Layout   a band is 32 >> lanes_log2 block rows, with 2^lanes_log2 adjacent lanes to each. A warp
//          walks an item of it in steps of one block a lane. A step's values come in packs of up to
//          16 bytes and then a shorter one, and the 32 lanes' packs are adjacent.
// Assumes  a lane without a block has the column kPadding; values right of the matrix are zeros.
//          If `x_is_vector`, each column of X is contiguous, whole blocks long and aligned to kRun.
// Numerics each lane sums in order, then a fixed tree joins them. Padding is never loaded and never
//          meets x; beta == 0 never reads y.
// Launch   ceil(items / kWarps) by width blocks, no shared memory.
#pragma once

#include "blocks/work.cuh"
#include "common/input.cuh"
#include "common/loaded.cuh"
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

template <typename T, unsigned kSize, typename W = T>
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
  static constexpr unsigned kSteps = kBytes <= 16 ? 4 : kBytes <= 36 ? 2 : 1;
  static constexpr unsigned kMinBlocks = kBytes > 144 ? 4 : kBytes > 72 ? 6 : 8;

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
  __device__ __forceinline__ void add_to(Accumulator<T> (&sums)[kSize],
                                         const Loaded<T, kXRun> (&x)[kSize / kXRun]) const {
#pragma unroll
    for (unsigned index = 0; index < kArea; ++index) {
      const unsigned pack = index / kPack, item = index % kPack, col = index % kSize;
      const Accumulator<T> value = pack < kPacks ? packs[pack][item] : rest[item];
      sums[index / kSize] += value * x[col / kXRun][col % kXRun];
    }
  }
};

// Columns are read a turn ahead, so that the values and x are then in flight together.
template <bool kIsVector, typename T, unsigned kSize, typename W>
__device__ __forceinline__ void sum_item(const Args<T, W>& args, Item item,
                                         Accumulator<T> (&sums)[kSize]) {
  using Own = Block<T, kSize, W>;
  constexpr unsigned kStepValues = kWarpSize * Own::kArea, kRun = kIsVector ? Own::kRun : 1;
  const unsigned lane = threadIdx.x % kWarpSize;
  const Input<T> input = input_of(args.job.operands);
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
  Loaded<T, kRun> x[Own::kSteps][kSize / kRun] = {};
  load_columns(item.end - item.first);
#pragma unroll 1
  for (int steps_left = item.end - item.first; steps_left > 0; steps_left -= Own::kSteps) {
    own_values = held_in_registers(own_values);
    bool has_block[Own::kSteps];
#pragma unroll
    for (unsigned step = 0; step < Own::kSteps; ++step) {
      const uint32_t first = columns[step] * kSize;
      const T* own_x = held_in_registers(reinterpret_cast<const T*>(input.first) + first);
      has_block[step] = columns[step] != kPadding;
      if (has_block[step]) blocks[step].load(own_values + step * kStepValues, lane);
#pragma unroll
      for (unsigned run = 0; run < kSize / kRun; ++run) {
        if constexpr (kIsVector) {
          if (has_block[step]) x[step][run] = Loaded<T, kRun>::cached(own_x + run * kRun);
        } else {
          x[step][run] = {input.at_if(has_block[step] && first + run < args.job.cols, first + run)};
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

template <typename T, unsigned kSize, typename W = T>
__device__ __forceinline__ void run(const Args<T, W>& args) {
  using Sum = Accumulator<T>;
  const Job<T>& job = args.job;
  const uint32_t warp = blockIdx.x * kWarps + threadIdx.x / kWarpSize;
  if (warp >= job.item_count) return;
  const Item item = job.item(warp);
  Sum sums[kSize] = {};
  if (args.x_is_vector) {
    sum_item<true>(args, item, sums);
  } else {
    sum_item<false>(args, item, sums);
  }

  const unsigned lane = threadIdx.x % kWarpSize, lanes = 1 << args.lanes_log2;
#pragma unroll 1
  for (unsigned distance = 1; distance < lanes; distance *= 2) {
#pragma unroll
    for (unsigned row = 0; row < kSize; ++row) {
      sums[row] += __shfl_xor_sync(kAllLanes, sums[row], distance);
    }
  }
  // A block row's lanes now hold the same sums, and share out the stores.
#pragma unroll 1
  for (unsigned own = lane & (lanes - 1); own < kSize; own += lanes) {
    Sum sum = 0;
#pragma unroll
    for (unsigned row = 0; row < kSize; ++row) {
      if (row == own) sum = sums[row];
    }
    job.deliver(item, (lane >> args.lanes_log2) * kSize + own, blockIdx.y, sum);
  }
}

}  // namespace sparse::blocks::spmv
