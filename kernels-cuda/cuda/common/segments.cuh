// The segmented sum of a tile of 32 lanes by 8 consecutive entries, for CSR5 and HYB's overflow.
//
// A tile lies as a whole chunk of sell.cuh does, with 32-bit columns, and the last one is padded
// in the same way. A segment is the part of one row that lies in one tile.
#pragma once

#include "ptx/held_index.cuh"
#include "sell/sell.cuh"

namespace sparse::segments {

constexpr unsigned kThreads = 128;
constexpr unsigned kWarps = kThreads / kWarpSize;
constexpr unsigned kDepth = sell::kChunk;
constexpr unsigned kEntries = kWarpSize * kDepth;
// A sum for each segment, and then one for each lane's head.
constexpr unsigned kSums = kEntries + kWarpSize;

struct alignas(2) Descriptor {
  uint8_t bit_flags;  // Which of the lane's entries start a segment. A tile's first does.
  uint8_t y_offset;   // How many segments start in earlier lanes.
};

template <typename T>
struct Tiles {
  const uint32_t* columns;
  const T* values;
  const Descriptor* descriptors;
  uint32_t count;
};

// Sums one column's terms into `sums`, and returns the segments that start up to this lane's end.
template <typename T, unsigned kColumns>
__device__ __forceinline__ unsigned sum_column(const T (&values)[kDepth],
                                               const T (&x)[kDepth][kColumns], unsigned own,
                                               unsigned flags, unsigned y_offset,
                                               Accumulator<T> (&sums)[kSums]) {
  using Sum = Accumulator<T>;
  const unsigned lane = threadIdx.x % kWarpSize;
  // The head is what comes before the lane's first flag, and belongs to an earlier lane's segment.
  // Every step stores its running sum, since stores under a condition take more instructions.
  Sum open = 0;
  unsigned started = y_offset, place = kEntries + lane;
#pragma unroll
  for (unsigned step = 0; step < kDepth; ++step) {
    if (flags & 1u << step) place = started++, open = 0;
    open += widen(values[step]) * widen(x[step][own]);
    sums[place] = open;
  }
  const Sum head = flags & 1 ? 0 : sums[kEntries + lane];
  __syncwarp();
  const bool has_flag = flags != 0;
  const Sum through_lane = scan_segments(open, lane, __ballot_sync(kAllLanes, has_flag));
  const Sum before_lane = __shfl_up_sync(kAllLanes, through_lane, 1);
  if (has_flag && lane > 0) sums[y_offset - 1] = before_lane + head;
  if (lane == kWarpSize - 1) sums[started - 1] = through_lane;
  return started;
}

// Leaves each segment's sums in `sums`, which is the warp's own shared memory, and counts them.
template <typename T, unsigned kColumns>
__device__ __forceinline__ unsigned sum_tile(const Tiles<T>& tiles, uint32_t tile,
                                             Panel<T, kColumns> panel,
                                             Accumulator<T> (&sums)[kColumns][kSums]) {
  const unsigned lane = threadIdx.x % kWarpSize;
  const Descriptor descriptor = load_streamed(tiles.descriptors + tile * kWarpSize + lane);
  T values[kDepth], x[kDepth][kColumns];
  uint32_t columns[kDepth];
  sell::load_chunk<true>(tiles.values + tile * kEntries, kDepth, values);
  sell::load_chunk<true>(tiles.columns + tile * kEntries, kDepth, columns);
  const unsigned flags = held_index(descriptor.bit_flags);
  panel.follow(flags);
#pragma unroll
  for (unsigned step = 0; step < kDepth; step += kWidestLoadBytes / sizeof(T)) {
    panel.follow(values[step]);
  }
#pragma unroll
  for (unsigned step = 0; step < kDepth; ++step) {
    panel.read_if(columns[step] != sell::kWidePadding, columns[step], x[step]);
  }

  unsigned started = 0;
#pragma unroll
  for (unsigned own = 0; own < kColumns; ++own) {
    started = sum_column(values, x, own, flags, descriptor.y_offset, sums[own]);
  }
  __syncwarp();
  return __shfl_sync(kAllLanes, started, kWarpSize - 1);
}

}  // namespace sparse::segments
