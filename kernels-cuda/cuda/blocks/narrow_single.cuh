// An f32 block-sparse matrix times a narrow X, on CUDA cores, straight from global memory.
//
// Suits    blocks of 4 to 64 and a few times kCols columns, where reading the matrix is the cost.
// Layout   as in narrow.cuh, but grouped.cuh's pieces of f32 lie column by column. A lane takes
//          kSide rows of kSide columns of a slab, in one load a column.
// Assumes  kRows = min(block size, 16); columns outside the matrix are zero. It ignores x_form.
// Numerics each lane sums in order, a fixed tree joins them, and the warps' sums are added in order.
//          Padding meets only zeros.
// Launch   items * strips by ceil(width / kCols) blocks of 1 to 8 warps.
#pragma once

#include "blocks/narrow.cuh"
#include "common/input.cuh"
#include "common/loaded.cuh"

namespace sparse::blocks::narrow_single {

using narrow_x::Args;
using narrow_x::kMaxThreads;
using narrow_x::Slab;

// From 10.0, two blocks' registers are too few to have all of a turn's loads in flight.
#if __CUDA_ARCH__ >= 1000
constexpr unsigned kMinBlocks = 1;
#else
constexpr unsigned kMinBlocks = 2;
#endif
constexpr unsigned kCols = 8;
constexpr unsigned kSide = 4;

// Sums this warp's share against kAcross columns of X. The last column stands in for those past it.
template <unsigned kRows, unsigned kAcross>
__device__ __forceinline__ void sum_share(float (&warp_sums)[kRows][kCols + 1],
                                          const Args<f32>& args, const Item& item,
                                          unsigned first_row) {
  // The lanes down a slab's column, and as many across it.
  constexpr unsigned kLanes = kRows / kSide, kSlabs = kWarpSize / (kLanes * kLanes);
  const Job<f32>& job = args.job;
  const unsigned lane = threadIdx.x % kWarpSize;
  const unsigned down = lane % kLanes * kSide, within = lane / kLanes % kLanes;
  const unsigned block_size = kRows < 16 ? kRows : kRows << args.strips_log2;
  const float* values = held_in_registers(args.pieces + within * block_size + first_row + down);
  const char* cols[kAcross];
#pragma unroll
  for (unsigned col = 0; col < kAcross; ++col) {
    const uint32_t inside = min(blockIdx.y * kCols + col, job.width - 1);
    cols[col] = job.operands.x + inside * job.operands.x_col_stride;
  }

  const auto look_up = [&](uint32_t index) {
    return index < item.end ? load_cached(args.slabs + index) : Slab{job.cols, 0};
  };
  const uint32_t step = blockDim.x / kWarpSize * kSlabs, own_slab = lane / (kLanes * kLanes);
  uint32_t first = item.first + threadIdx.x / kWarpSize * kSlabs;
  Slab next = look_up(first + own_slab);
  float sums[kSide][kAcross] = {};
#pragma unroll 1
  for (; first < item.end; first += step) {
    // Read a turn ahead, so that the values and X are then in flight together.
    const Slab slab = next;
    next = look_up(first + step + own_slab);
    Loaded<f32, kSide> block[kSide] = {};
    float x[kSide][kAcross] = {};
#pragma unroll
    for (unsigned k = 0; k < kSide; ++k) {
      const uint32_t x_row = slab.x_row + within + k * kLanes;
      const float* run = held_in_registers(values + slab.first_value + k * kLanes * block_size);
      // A lone lane's run is half a sector, whose other half it reads next.
      if (x_row < job.cols) block[k] = kLanes == 1 ? block[k].cached(run) : block[k].streamed(run);
#pragma unroll
      for (unsigned col = 0; col < kAcross; ++col) {
        x[k][col] = Input<f32>{cols[col], job.operands.x_row_stride}.at_if(x_row < job.cols, x_row);
      }
    }
    issue_earlier_loads();
#pragma unroll
    for (unsigned index = 0; index < kSide * kSide * kAcross; ++index) {
      const unsigned k = index / (kSide * kAcross), row = index / kAcross % kSide;
      sums[row][index % kAcross] += block[k][row] * x[k][index % kAcross];
    }
  }

#pragma unroll 1
  for (unsigned distance = kLanes; distance < kWarpSize; distance *= 2) {
#pragma unroll
    for (unsigned index = 0; index < kSide * kAcross; ++index) {
      float& sum = sums[index / kAcross][index % kAcross];
      sum += __shfl_xor_sync(kAllLanes, sum, distance);
    }
  }
  if (lane >= kLanes) return;
#pragma unroll
  for (unsigned index = 0; index < kSide * kAcross; ++index) {
    warp_sums[down + index / kAcross][index % kAcross] = sums[index / kAcross][index % kAcross];
  }
}

template <unsigned kRows>
__device__ __forceinline__ void run(const Args<f32>& args) {
  __shared__ float warp_sums[kMaxThreads / kWarpSize][kRows][kCols + 1];
  const narrow_x::Strip<kRows> strip(args);
  auto& own = warp_sums[threadIdx.x / kWarpSize];
  // The sums of the columns that are left out lie outside Y, and are dropped.
  const uint32_t left = args.job.width - blockIdx.y * kCols;
  if (left == 1) {
    sum_share<kRows, 1>(own, args, strip.item, strip.first_row);
  } else if (left <= kCols / 2) {
    sum_share<kRows, kCols / 2>(own, args, strip.item, strip.first_row);
  } else {
    sum_share<kRows, kCols>(own, args, strip.item, strip.first_row);
  }
  strip.template deliver<kCols>(args.job, warp_sums);
}

}  // namespace sparse::blocks::narrow_single
