// The segmented sum of a tile of 32 lanes by 8 consecutive entries, for CSR5 and HYB's overflow.
//
// A tile lies as a whole chunk of sell.cuh does, with 32-bit columns, and the last one is padded
// in the same way. A segment is the part of one row that lies in one tile.
#pragma once

#include "spmv/sell.cuh"

namespace sparse::segments {

constexpr unsigned kThreads = 128;
constexpr unsigned kWarps = kThreads / kWarpSize;
constexpr unsigned kDepth = sell::kChunk;
constexpr unsigned kEntries = kWarpSize * kDepth;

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

  // Whether this warp lies past the last tile. The test is on the thread, because
  // `issue_earlier_loads` does nothing where ptxas can prove that a warp is together.
  __device__ __forceinline__ bool is_past_end() const {
    return blockIdx.x * kThreads + threadIdx.x >= count * kWarpSize;
  }
};

// Leaves each segment's sum in `sums`, which is the warp's own shared memory, and counts them.
template <typename T>
__device__ __forceinline__ unsigned sum_tile(const Tiles<T>& tiles, uint32_t tile, Input<T> input,
                                             Accumulator<T> (&sums)[kEntries]) {
  using Sum = Accumulator<T>;
  const unsigned lane = threadIdx.x % kWarpSize;
  const Descriptor descriptor = load_streamed(tiles.descriptors + tile * kWarpSize + lane);
  T values[kDepth], x[kDepth] = {};
  sell::load_chunk<true>(tiles.values + tile * kEntries, kDepth, values);
  sell::gather<sell::kWide, true>(input, tiles.columns + tile * kEntries, kDepth, 0, x);

  // The head is what comes before the lane's first flag, and belongs to an earlier lane's segment.
  Sum head = 0, open = 0;
  unsigned started = descriptor.y_offset;
#pragma unroll
  for (unsigned step = 0; step < kDepth; ++step) {
    const bool starts = descriptor.bit_flags >> step & 1, is_head = started == descriptor.y_offset;
    if (starts && is_head) head = open;
    if (starts && !is_head) sums[started - 1] = open;
    started += starts;
    open = (starts ? 0 : open) + widen(values[step]) * widen(x[step]);
  }
  const bool has_flag = descriptor.bit_flags != 0;
  const Sum through_lane = scan_segments(open, lane, __ballot_sync(kAllLanes, has_flag));
  const Sum before_lane = __shfl_up_sync(kAllLanes, through_lane, 1);
  if (has_flag && lane > 0) sums[descriptor.y_offset - 1] = before_lane + head;
  if (lane == kWarpSize - 1) sums[started - 1] = through_lane;
  __syncwarp();
  return __shfl_sync(kAllLanes, started, kWarpSize - 1);
}

}  // namespace sparse::segments
