// y = alpha * A * x + beta * y for A in small blocks: a lane takes a whole block at a time.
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
#include "common/warp.cuh"
#include "spmv/input.cuh"

namespace sparse::blocks::spmv {

constexpr unsigned kThreads = 128;
constexpr unsigned kWarps = kThreads / kWarpSize;
constexpr uint32_t kPadding = 0xffffffff;

template <typename T>
struct Args {
  Job<T> job;
  const T* values;
  const uint32_t* block_columns;
  uint32_t lanes_log2;
  uint32_t x_is_vector;
};

template <typename T, unsigned kSize>
struct Block {
  static constexpr unsigned kArea = kSize * kSize;
  static constexpr unsigned kBytes = kArea * sizeof(T);
  static constexpr unsigned kWidest = kWidestLoadBytes / sizeof(T);
  static constexpr unsigned kPack = kArea < kWidest ? kArea : kWidest;
  static constexpr unsigned kPacks = kArea / kPack;
  static constexpr unsigned kRest = kArea % kPack;
  // The elements of x that one load can take.
  static constexpr unsigned kRun = kSize % 4 == 0 && kWidest >= 4 ? 4 : 2 - kSize % 2;
  // The steps in flight: about 64 bytes a lane, or one block if that is more.
  static constexpr unsigned kSteps = kBytes <= 16 ? 4 : kBytes <= 36 ? 2 : 1;
  static constexpr unsigned kMinBlocks = kBytes > 144 ? 4 : kBytes > 72 ? 6 : 8;

  Pack<T, kPack> packs[kPacks];
  Pack<T, kRest == 0 ? 1 : kRest> rest;
  Pack<T, kRun> x[kSize / kRun];

  __device__ __forceinline__ void load_values(const T* step, unsigned lane) {
#pragma unroll
    for (unsigned pack = 0; pack < kPacks; ++pack) {
      packs[pack] = load_streamed_pack<kPack>(step + (pack * kWarpSize + lane) * kPack);
    }
    if constexpr (kRest != 0) {
      rest = load_streamed_pack<kRest>(step + kPacks * kPack * kWarpSize + lane * kRest);
    }
  }

  template <bool kIsVector>
  __device__ __forceinline__ void load_x(Input<T> input, uint32_t first, uint32_t cols) {
    if constexpr (kIsVector) {
      const T* own = reinterpret_cast<const T*>(input.first) + first;
#pragma unroll
      for (unsigned run = 0; run < kSize / kRun; ++run) {
        x[run] = load_cached(reinterpret_cast<const Pack<T, kRun>*>(own) + run);
      }
    } else {
#pragma unroll
      for (unsigned col = 0; col < kSize; ++col) {
        if (first + col < cols) x[col / kRun].items[col % kRun] = input[first + col];
      }
    }
  }

  __device__ __forceinline__ void add_to(Accumulator<T> (&sums)[kSize]) const {
#pragma unroll
    for (unsigned index = 0; index < kArea; ++index) {
      const unsigned pack = index / kPack, item = index % kPack, col = index % kSize;
      const T value = pack < kPacks ? packs[pack].items[item] : rest.items[item];
      sums[index / kSize] += widen(value) * widen(x[col / kRun].items[col % kRun]);
    }
  }
};

// Columns are read a turn ahead, so that the values and x are then in flight together.
template <bool kIsVector, typename T, unsigned kSize>
__device__ __forceinline__ void sum_item(const Args<T>& args, Item item,
                                         Accumulator<T> (&sums)[kSize]) {
  using Own = Block<T, kSize>;
  const unsigned lane = threadIdx.x % kWarpSize;
  const Input<T> input = input_of(args.job.operands);
  uint32_t columns[Own::kSteps];
  const auto load_columns = [&](uint32_t first) {
    const uint32_t* own = args.block_columns + first * kWarpSize + lane;
#pragma unroll
    for (unsigned step = 0; step < Own::kSteps; ++step) {
      columns[step] = first + step < item.end ? load_streamed(own + step * kWarpSize) : kPadding;
    }
  };

  load_columns(item.first);
#pragma unroll 1
  for (uint32_t first = item.first; first < item.end; first += Own::kSteps) {
    const T* values = args.values + first * (kWarpSize * Own::kArea);
    Own blocks[Own::kSteps] = {};
#pragma unroll
    for (unsigned step = 0; step < Own::kSteps; ++step) {
      if (columns[step] == kPadding) continue;
      blocks[step].load_values(values + step * kWarpSize * Own::kArea, lane);
      blocks[step].template load_x<kIsVector>(input, columns[step] * kSize, args.job.cols);
    }
    load_columns(first + Own::kSteps);
    issue_earlier_loads();
#pragma unroll
    for (unsigned step = 0; step < Own::kSteps; ++step) blocks[step].add_to(sums);
  }
}

template <typename T, unsigned kSize>
__device__ __forceinline__ void run(const Args<T>& args) {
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
