// y = alpha * A * x + beta * y for A in CSR5: a warp per tile of 32 by 8 entries.
//
// Suits    any row lengths, given enough runs to repay the conversion. Unlike csr_merge.cuh, it
//          reads no row offsets, searches nothing, and has no barrier.
// Layout   tiles of segments.cuh. A tile's segments belong to consecutive rows, unless it lists
//          their distances from its first row. The blocks after the tiles' write the empty rows.
// Assumes  each column is padding or indexes x; x and y are disjoint.
// Numerics sums in an order that the tiles fix. A row that tiles share is not written here: each
//          part goes unrounded to `carries`, for sum_carries.cuh. beta == 0 never reads y.
// Launch   ceil((tiles + ceil(empty_count / kEntries)) / kWarps) by ceil(width / kColumns) blocks.
#pragma once

#include "common/segments.cuh"

namespace sparse::csr5 {

using segments::kEntries;
using segments::kThreads;
using segments::kWarps;

template <typename T, unsigned kColumns>
constexpr unsigned kMinBlocks = sell::kMinBlocks<T, kColumns>;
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
  uint32_t width;
};

template <typename T, unsigned kColumns>
__device__ __forceinline__ void run(const Args<T>& args) {
  using Sum = Accumulator<T>;
  __shared__ Sum shared[kWarps][kColumns][segments::kSums];
  const unsigned warp = threadIdx.x / kWarpSize, lane = threadIdx.x % kWarpSize;
  const uint32_t tile = blockIdx.x * kWarps + warp;
  if (tile >= args.tiles.count) {
    const uint32_t first = (tile - args.tiles.count) * kEntries;
    const uint32_t end = min(first + kEntries, args.empty_count);
#pragma unroll 1
    for (uint32_t index = first + lane; index < end; index += kWarpSize) {
      const Sum zeros[kColumns] = {};
      store_panel(args.operands, args.width, load_streamed(args.empty_rows + index), zeros);
    }
    return;
  }

  const Pointer pointer = load_cached(args.pointers + tile);
  Panel<T, kColumns> panel(args.operands, args.width);
  panel.follow(pointer);
  const unsigned count = sum_tile(args.tiles, tile, panel, shared[warp]);
#pragma unroll 1
  for (unsigned segment = lane; segment < count; segment += kWarpSize) {
    Sum sums[kColumns];
#pragma unroll
    for (unsigned own = 0; own < kColumns; ++own) sums[own] = shared[warp][own][segment];
    const bool is_first_carry = segment == 0 && pointer.carries_first;
    if (is_first_carry || (segment == count - 1 && pointer.carries_last)) {
      Sum* carry = args.carries + pointer.carry + (is_first_carry ? 0 : pointer.carries_first);
#pragma unroll
      for (unsigned own = 0; own < kColumns; ++own) {
        const uint64_t col = panel_column<kColumns>(own, args.width);
        carry[col * args.carries_per_column] = sums[own];
      }
    } else {
      const uint32_t distance =
          pointer.first_empty_offset == kConsecutive
              ? segment
              : load_streamed(args.empty_offsets + pointer.first_empty_offset + segment);
      store_panel(args.operands, args.width, pointer.row + distance, sums);
    }
  }
}

}  // namespace sparse::csr5
