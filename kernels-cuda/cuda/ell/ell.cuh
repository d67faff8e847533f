// y = alpha * A * x + beta * y for A in ELL, or for the whole of HYB: a thread per row.
//
// Suits    many rows of nearly one length; one long row pads all the others.
// Layout   as in sell.cuh, but every slice has the same slots and encoding, so none needs a
//          descriptor. For HYB, `segment_offsets` gives each row's range of the sums that
//          hyb_overflow.cuh has made of its other entries.
// Assumes  as sell.cuh does; the encoding is kNarrow or kWide; `segment_offsets` may be null.
// Numerics sums the slots, then the overflow's segments, and rounds once. Padding never reads x;
//          beta == 0 never reads y.
// Launch   ceil(rows / kThreads) by ceil(width / kColumns) blocks, no shared memory.
#pragma once

#include "common/sum_carries.cuh"
#include "sell/sell.cuh"

namespace sparse::ell {

constexpr unsigned kThreads = sell::kThreads;
template <typename T, unsigned kColumns>
constexpr unsigned kMinBlocks = sell::kMinBlocks<T, kColumns>;
// A row with more segments is summed by its whole warp.
constexpr unsigned kOwnSegments = 4;

template <typename T>
struct Args {
  Operands<T> operands;
  const uint32_t* indices;
  const T* values;
  const uint32_t* segment_offsets;
  const Accumulator<T>* segments;
  uint32_t segments_per_column;
  uint32_t rows;
  uint32_t pitch;
  uint32_t slots;
  uint32_t slice_sectors;
  sell::Encoding encoding;
  uint32_t width;
};

// Every lane of the warp must call this.
template <typename T>
__device__ __forceinline__ Accumulator<T> sum_overflow(const Args<T>& args, uint32_t col,
                                                       uint32_t first, uint32_t end) {
  using Sum = Accumulator<T>;
  const Sum* segments = args.segments + uint64_t{col} * args.segments_per_column;
  Sum sum = 0;
#pragma unroll
  for (unsigned own = 0; own < kOwnSegments; ++own) {
    sum += first + own < end ? load_streamed(segments + first + own) : 0;
  }
#pragma unroll 1
  for (unsigned long_rows = __ballot_sync(kAllLanes, end - first > kOwnSegments); long_rows != 0;
       long_rows &= long_rows - 1) {
    const unsigned owner = __ffs(long_rows) - 1;
    const sum_carries::SplitRow split = {0, __shfl_sync(kAllLanes, first, owner),
                                         __shfl_sync(kAllLanes, end, owner)};
    const Sum total =
        sum_across_lanes<kWarpSize>(sum_carries::sum_share<kWarpSize>(segments, split));
    if (threadIdx.x % kWarpSize == owner) sum = total;
  }
  return sum;
}

template <typename T, unsigned kColumns>
__device__ __forceinline__ void run(const Args<T>& args) {
  const uint32_t row = blockIdx.x * kThreads + threadIdx.x, index = row / kWarpSize;
  // Lanes past the last row meet only padding, and warps past it get no slots. Those do not just
  // return, because `issue_earlier_loads` does nothing where ptxas can prove a loop uniform.
  const uint32_t slots = row < args.pitch ? args.slots : 0;
  uint32_t first_segment = 0, end_segment = 0;
  if (args.segment_offsets && row < args.rows) {
    first_segment = load_cached(args.segment_offsets + row);
    end_segment = load_cached(args.segment_offsets + row + 1);
  }
  const sell::Args<T> matrix{
      args.operands, nullptr, args.indices, args.values, nullptr, args.rows, args.width};
  const sell::Slice slice{index * kWarpSize * slots, index * args.slice_sectors, slots,
                          args.encoding};
  Accumulator<T> sums[kColumns] = {};
  if (args.encoding == sell::kNarrow) {
    sell::add_row<sell::kNarrow>(matrix, slice, row, sums);
  } else {
    sell::add_row<sell::kWide>(matrix, slice, row, sums);
  }
  if (args.segment_offsets) {
#pragma unroll
    for (unsigned own = 0; own < kColumns; ++own) {
      const uint32_t col = panel_column<kColumns>(own, args.width);
      sums[own] += sum_overflow(args, col, first_segment, end_segment);
    }
  }
  if (row < args.rows) store_panel(args.operands, args.width, row, sums);
}

}  // namespace sparse::ell
