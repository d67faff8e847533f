// The values of C = A B on a known pattern. A group of kLanes lanes sums one stretch of a row of C.
//
// Suits    any product: 8 lanes for short rows of B, and a warp for long ones. A long row of C is
//          several stretches, each of which reads only its own columns of B.
// Layout   all three are CSR with sorted rows and no duplicates. A stretch has 1 to
//          kLanes * kEntriesPerLane entries, whose columns and sums stay in shared memory.
// Assumes  B has a row for each column of A. C's values are disjoint from the others.
// Numerics an entry adds its terms in the order of A's row. No two lanes add to one entry between
//          barriers, because a row of B has each column once.
// Launch   ceil(count * kLanes / kThreads) blocks, static shared memory only.
#pragma once

#include <cstdint>

#include "common/complex.cuh"

namespace sparse::stretches {

constexpr unsigned kThreads = 128;
constexpr unsigned kEntriesPerLane = 8;

struct alignas(16) Stretch {
  uint32_t first_of_a, end_of_a;  // The row of A.
  uint32_t first, count;          // The entries of C.
};

template <typename T>
struct Args {
  const Stretch* stretches;
  const uint32_t* a_columns;
  const uint32_t* b_offsets;
  const uint32_t* b_columns;
  const uint32_t* c_columns;
  const T* a_values;
  const T* b_values;
  T* c_values;
  uint64_t count;
};

// The first place from `first` to `end` whose column is at least `column`.
template <typename Columns>
__device__ __forceinline__ uint32_t first_from(Columns column_at, uint32_t first, uint32_t end,
                                               uint32_t column) {
  while (first < end) {
    const uint32_t middle = first + (end - first) / 2;
    const bool is_before = column_at(middle) < column;
    first = is_before ? middle + 1 : first;
    end = is_before ? end : middle;
  }
  return first;
}

template <typename T, unsigned kLanes>
__device__ __forceinline__ void run(const Args<T>& args) {
  constexpr unsigned kEntries = kLanes * kEntriesPerLane, kGroups = kThreads / kLanes;
  // The padding keeps the groups of a warp in different banks at the start of a search.
  __shared__ uint32_t all_columns[kGroups][kEntries + 1];
  __shared__ T all_sums[kGroups][kEntries + 1];
  const unsigned group = threadIdx.x / kLanes, lane = threadIdx.x % kLanes;
  const uint64_t index = uint64_t{blockIdx.x} * kGroups + group;
  const Stretch own = index < args.count ? load_streamed(args.stretches + index) : Stretch{};
  uint32_t* const columns = all_columns[group];
  T* const sums = all_sums[group];
  for (unsigned place = lane; place < own.count; place += kLanes) {
    columns[place] = load_streamed(args.c_columns + own.first + place);
    sums[place] = T{};
  }
  __syncwarp();

  const auto in_b = [&](uint32_t entry) { return load_cached(args.b_columns + entry); };
  const auto in_c = [&](uint32_t place) { return columns[place]; };
  // The groups of a warp go in step, so that every barrier and shuffle is the whole warp's.
  for (uint32_t base = own.first_of_a; __any_sync(kAllLanes, base < own.end_of_a); base += kLanes) {
    // Each lane finds the part of one row of B, so that their latencies overlap.
    uint32_t first = 0, end = 0;
    T factor{};
    if (base < own.end_of_a && lane < own.end_of_a - base) {
      const uint32_t inner = load_cached(args.a_columns + base + lane);
      factor = load_cached(args.a_values + base + lane);
      first = load_cached(args.b_offsets + inner);
      end = load_cached(args.b_offsets + inner + 1);
      // A shorter row is read whole, which is quicker than searching it.
      if (end - first > kLanes) {
        const uint32_t least = columns[0], most = columns[own.count - 1];
        if (in_b(first) < least) first = first_from(in_b, first, end, least);
        if (in_b(end - 1) > most) end = first_from(in_b, first, end, most + 1);
      }
    }
    unsigned turns = __ballot_sync(kAllLanes, first < end);
#pragma unroll
    for (unsigned distance = kWarpSize / 2; distance >= kLanes; distance /= 2) {
      turns = (turns | turns >> distance) & ((1u << distance) - 1);
    }
    for (; turns != 0; turns &= turns - 1) {
      const unsigned source = threadIdx.x % kWarpSize - lane + __ffs(turns) - 1;
      const uint32_t row_end = __shfl_sync(kAllLanes, end, source);
      const T scale = from_lane(factor, source);
      for (uint32_t entry = __shfl_sync(kAllLanes, first, source) + lane; entry < row_end;
           entry += kLanes) {
        const uint32_t column = in_b(entry);
        const T value = load_cached(args.b_values + entry);
        const uint32_t place = first_from(in_c, 0, own.count - 1, column);
        if (columns[place] == column) sums[place] += scale * value;
      }
      __syncwarp();
    }
  }
  for (unsigned place = lane; place < own.count; place += kLanes) {
    args.c_values[own.first + place] = sums[place];
  }
}

}  // namespace sparse::stretches
