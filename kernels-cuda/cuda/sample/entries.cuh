// values = alpha * L Rᵀ + beta * values at the entries of a CSR pattern.
//
// Suits    any row lengths and any width.
// Layout   the host cuts each row into runs of up to kRun entries, and pads each run's columns to
//          kRun. As many lanes take a run, 128 bytes of the width at a time, so that one load of L
//          serves all its gathers from R. Each lane ends with one entry's sum.
// Assumes  one more run marks the end; elements past the width are zeros in both factors.
// Numerics each lane sums in order, then a fixed tree joins them. beta == 0 never reads `values`.
// Launch   ceil(runs * kRun / kThreads) blocks, no shared memory.
#pragma once

#include "common/vectors.cuh"
#include "common/warp.cuh"
#include "ptx/scheduling.cuh"

namespace sparse::spmm::sample {

constexpr unsigned kThreads = 128;
constexpr unsigned kMinBlocks = 5;
constexpr unsigned kRun = 8;

struct alignas(8) Run {
  uint32_t row;
  uint32_t first_entry;
};

template <typename T>
struct Args {
  Rows<T> left;
  Rows<T> right;
  T* values;
  const Run* runs;
  const Vector<uint32_t>* columns;
  uint64_t vectors;
  Accumulator<T> alpha;
  Accumulator<T> beta;
  uint32_t run_count;
};

// Gives lane `i` of each group the total of its `sums[i]`, in kRun - 1 shuffles.
template <typename Sum>
__device__ __forceinline__ Sum sum_transposed(Sum (&sums)[kRun], unsigned lane) {
#pragma unroll
  for (unsigned distance = kRun / 2; distance > 0; distance /= 2) {
    const bool is_upper = lane & distance;
#pragma unroll
    for (unsigned item = 0; item < kRun / 2; ++item) {
      if (item >= distance) break;
      const Sum lower = sums[item], upper = sums[item + distance];
      const Sum received = __shfl_xor_sync(kAllLanes, is_upper ? lower : upper, distance);
      sums[item] = (is_upper ? upper : lower) + received;
    }
  }
  return sums[0];
}

template <typename T>
__device__ __forceinline__ void run(const Args<T>& args) {
  using Sum = Accumulator<T>;
  const unsigned lane = threadIdx.x % kRun;
  // Groups past the last run stay, and repeat it, because the shuffles need the whole warp.
  const uint32_t own = blockIdx.x * (kThreads / kRun) + threadIdx.x / kRun;
  const uint64_t index = min(own, args.run_count - 1);
  const Run run = load_cached(args.runs + index);
  const unsigned count = load_cached(args.runs + index + 1).first_entry - run.first_entry;
  const Vector<uint32_t> columns[] = {load_streamed(args.columns + 2 * index),
                                      load_streamed(args.columns + 2 * index + 1)};

  const Vector<T>* own_left = args.left.from_vector(lane).at(run.row);
  Rows<T> own_right = args.right.from_vector(lane);
  Sum sums[kRun] = {};
  // The entries past `count` are never loaded, so they stay zero.
  LoadedVector<T> right[kRun] = {};
#pragma unroll 1
  for (uint64_t vector = lane; vector < args.vectors; vector += kRun) {
    const auto left = LoadedVector<T>::cached(own_left);
#pragma unroll
    for (unsigned entry = 0; entry < kRun; ++entry) {
      const Vector<T>* from = held_in_registers(own_right.at(columns[entry / 4].items[entry % 4]));
      if (entry < count) right[entry] = LoadedVector<T>::cached(from);
    }
    own_left += kRun;
    own_right.first = held_in_registers(own_right.from_vector(kRun).first);
#pragma unroll
    for (unsigned entry = 0; entry < kRun; ++entry) {
#pragma unroll
      for (unsigned item = 0; item < kVector<T>; ++item) {
        sums[entry] += left[item] * right[entry][item];
      }
    }
  }

  Sum result = args.alpha * sum_transposed(sums, lane);
  if (own >= args.run_count || lane >= count) return;
  T& value = args.values[run.first_entry + lane];
  if (args.beta != 0) result += args.beta * widen(value);
  value = narrow<T>(result);
}

}  // namespace sparse::spmm::sample
