// y = alpha * A * x + beta * y for A in CSR5: a warp per tile of 32 by 8 entries.
//
// Suits    any row lengths, given enough runs to repay the conversion. Unlike csr_merge.cuh, it
//          reads no row offsets, searches nothing, and has no barrier.
// Layout   tiles of segments.cuh. A tile's segments belong to consecutive rows, unless it lists
//          their distances from its first row. The blocks after the tiles' write the empty rows.
// Assumes  each column is padding or indexes x; x and y are disjoint.
// Numerics sums in an order that the tiles fix. A row that tiles share is not written here: each
//          part goes unrounded to `carries`, for sum_carries.cuh. beta == 0 never reads y.
// Launch   ceil((tiles + ceil(empty_count / kEntries)) / kWarps) by width blocks.
#pragma once

#include "common/segments.cuh"

namespace sparse::csr5 {

using segments::kEntries;
using segments::kThreads;
using segments::kWarps;

template <typename T>
constexpr unsigned kMinBlocks = sell::kMinBlocks<T>;
constexpr uint32_t kConsecutive = 0xffffffff;

struct alignas(16) Pointer {
  uint32_t row;
  uint32_t first_empty_offset;  // Or kConsecutive.
  uint32_t carry;
  // Whether its first row goes to `carry`, and whether its last goes to the next free one.
  uint16_t carries_first;
  uint16_t carries_last;
};

template <typename T>
struct Args {
  Operands<T> operands;
  segments::Tiles<T> tiles;
  const Pointer* pointers;
  const uint32_t* empty_offsets;
  const uint32_t* empty_rows;
  Accumulator<T>* carries;
  uint32_t carries_per_column;
  uint32_t empty_count;
};

template <typename T>
__device__ __forceinline__ void run(const Args<T>& args) {
  __shared__ Accumulator<T> shared[kWarps][segments::kSums];
  const unsigned warp = threadIdx.x / kWarpSize, lane = threadIdx.x % kWarpSize;
  const uint32_t tile = blockIdx.x * kWarps + warp;
  if (tile >= args.tiles.count) {
    const uint32_t first = (tile - args.tiles.count) * kEntries;
    const uint32_t end = min(first + kEntries, args.empty_count);
#pragma unroll 1
    for (uint32_t index = first + lane; index < end; index += kWarpSize) {
      args.operands.store(load_streamed(args.empty_rows + index), blockIdx.y, 0);
    }
    return;
  }

  const Pointer pointer = load_cached(args.pointers + tile);
  const Input<T> input = input_of(args.operands).after(pointer);
  const unsigned count = sum_tile(args.tiles, tile, input, shared[warp]);
  Accumulator<T>* carries =
      args.carries + uint64_t{blockIdx.y} * args.carries_per_column + pointer.carry;
#pragma unroll 1
  for (unsigned segment = lane; segment < count; segment += kWarpSize) {
    const Accumulator<T> sum = shared[warp][segment];
    if (segment == 0 && pointer.carries_first) {
      carries[0] = sum;
    } else if (segment == count - 1 && pointer.carries_last) {
      carries[pointer.carries_first] = sum;
    } else {
      const uint32_t distance =
          pointer.first_empty_offset == kConsecutive
              ? segment
              : load_streamed(args.empty_offsets + pointer.first_empty_offset + segment);
      args.operands.store(pointer.row + distance, blockIdx.y, sum);
    }
  }
}

}  // namespace sparse::csr5
