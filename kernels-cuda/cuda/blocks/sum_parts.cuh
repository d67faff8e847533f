// Finishes the bands that the work list cut into parts, one thread to an element.
//
// Layout   each of `bands` names a band and the range of its parts.
// Assumes  an earlier launch on the same stream has written every part.
// Numerics sums the parts in order, and rounds once.
// Launch   ceil(band_rows * width / kThreads) by bands blocks.
#pragma once

#include "blocks/work.cuh"

namespace sparse::blocks::sum_parts {

constexpr unsigned kThreads = 256;
constexpr unsigned kMinBlocks = 4;

template <typename T>
struct Args {
  Job<T> job;
  const Item* bands;
};

template <typename T>
__device__ __forceinline__ void run(const Args<T>& args) {
  const Job<T>& job = args.job;
  const Item band = load_cached(args.bands + blockIdx.y);
  const uint64_t index = uint64_t{blockIdx.x} * kThreads + threadIdx.x;
  const uint32_t row = index / job.width, col = index % job.width;
  if (row >= job.height_of(band.band)) return;
  Accumulator<T> sum = 0;
#pragma unroll 8
  for (uint32_t part = band.first; part < band.end; ++part) {
    sum += load_streamed(&job.partial_sum(part, row, col));
  }
  job.operands.store(band.band * job.band_rows + row, col, sum);
}

}  // namespace sparse::blocks::sum_parts
