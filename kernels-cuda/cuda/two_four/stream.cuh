// Streams A once past a panel of X. `Weights` says how a step of A reaches shared memory, and `Warp`
// how it is multiplied.
//
// Layout   a tile of Y is 128 rows by a panel. Its steps go through a ring of stages, which runs on
//          from one tile to the next. All warps share a stage's X. Each has a band of 32 rows, and
//          one half of the step's columns.
// Numerics each warp sums along its steps. The two halves are added, and then the parts of the tile
//          in order.
// Launch   the workers of `shares`, with kThreads threads and kSharedBytes of dynamic shared memory.
#pragma once

#include <algorithm>

#include "common/shares.cuh"
#include "ptx/shared_memory.cuh"
#include "two_four/x_tile.cuh"

namespace sparse::two_four::stream {

constexpr unsigned kBands = 4;
constexpr unsigned kRows = kBands * kBandRows;
constexpr unsigned kThreads = 2 * kBands * kWarpSize;
// Between the columns of a warp's sums. It lets an mma fragment be stored without bank conflicts.
constexpr unsigned kPitch = kBandRows + 4;

template <typename T>
struct Args {
  // It has no splits.
  two_four::Args<T> product;
  Shares shares;
};

__device__ __forceinline__ unsigned own_lane() { return threadIdx.x % kWarpSize; }
__device__ __forceinline__ unsigned own_band() { return threadIdx.x / kWarpSize % kBands; }
__device__ __forceinline__ unsigned own_half() { return threadIdx.x / kWarpSize / kBands; }

// A place among a block's steps. A tile with no columns still has a step, in which nothing is read.
template <typename T, unsigned kCols>
class Cursor {
 public:
  __device__ __forceinline__ explicit Cursor(const Args<T>& args)
      : args_(args), turn_(args.shares.first_turn(blockIdx.x)) {
    take_part();
  }

  __device__ __forceinline__ void advance() {
    if (++step == part.first_step + part.steps) take_part();
  }

  __device__ __forceinline__ bool ends_part() const {
    return step + 1 == part.first_step + part.steps;
  }

  __device__ __forceinline__ bool has_data() const { return is_live && args_.product.a.depth > 0; }

  bool is_live;
  Part part;
  uint32_t step;
  Region region;

 private:
  // The panels of the same rows are adjacent, so that they find A in L2.
  __device__ __forceinline__ void take_part() {
    is_live = args_.shares.take(blockIdx.x, gridDim.x, turn_, part);
    step = part.first_step;
    const uint64_t width = args_.product.width;
    const uint32_t across = (width + kCols - 1) / kCols, first_row = part.tile / across * kRows;
    const uint64_t first_col = uint64_t{part.tile % across} * kCols;
    region = {first_row, first_col, min(args_.product.a.rows - first_row, kRows),
              uint32_t(min(width - first_col, uint64_t{kCols}))};
  }

  const Args<T>& args_;
  uint32_t turn_;
};

template <typename T, class Weights, class Warp, unsigned kStages>
struct Stream {
  using Sum = Total<T>;
  using X = typename Warp::X;
  using Place = Cursor<T, Warp::kCols>;
  static constexpr unsigned kCols = Warp::kCols;
  // A stage that has been multiplied takes the warps' sums.
  using Sums = Sum[2 * kBands][kCols * kPitch];
  static constexpr unsigned kStageBytes =
      std::max(Weights::kBytes + X::kBytes, unsigned{sizeof(Sums)});
  static constexpr unsigned kSharedBytes = kStages * kStageBytes;
  static_assert(Weights::kBytes % 128 == 0 && kStageBytes % 128 == 0, "swizzles start at bank 0");

  // A thread has one row of the tile, in every other column.
  static __device__ __forceinline__ void finish(const Args<T>& args, const Place& place,
                                                Sums& sums) {
    const Region& region = place.region;
    const unsigned row = threadIdx.x % kRows, cols = row < region.rows ? region.cols : 0;
    Sum* own = sums[own_band()] + own_lane();
    const Sum* other = sums[kBands + own_band()] + own_lane();
    const bool is_cut = place.part.steps < args.shares.steps;
    if (is_cut) {
      const Team team = args.shares.team_of(blockIdx.x, place.part.tile);
      const auto slot = [&](uint32_t index) {
        return reinterpret_cast<Sum*>(args.shares.slots) + index * (kRows * kCols) + row;
      };
#pragma unroll 1
      for (unsigned col = own_half(); col < cols; col += 2) {
        slot(team.own_slot)[col * kRows] = own[col * kPitch] + other[col * kPitch];
      }
      __syncthreads();
      const bool is_last = threadIdx.x == 0 && args.shares.is_last_to_arrive(team.counter, team.size);
      if (!__syncthreads_count(is_last)) return;
      Sum totals[kCols / 2] = {};
#pragma unroll 4
      for (uint32_t member = 0; member < team.size; ++member) {
#pragma unroll
        for (unsigned pair = 0; pair < kCols / 2; ++pair) {
          const unsigned col = 2 * pair + own_half();
          if (col < cols) totals[pair] += slot(team.first_slot + member)[col * kRows];
        }
      }
#pragma unroll
      for (unsigned pair = 0; pair < kCols / 2; ++pair) {
        own[(2 * pair + own_half()) * kPitch] = totals[pair];
      }
    }
#pragma unroll 1
    for (unsigned col = own_half(); col < cols; col += 2) {
      const Sum sum = own[col * kPitch] + (is_cut ? Sum(0) : other[col * kPitch]);
      args.product.operands.store(region.first_row + row, region.first_col + col, sum);
    }
  }

  static __device__ __forceinline__ void run(const Args<T>& args) {
    __builtin_assume(threadIdx.x < kThreads);
    const auto& product = args.product;
    if (product.operands.is_gated_off()) return;
    char* const shared = ptx::dynamic_shared<char>();
    Place ahead(args), place(args);
    Weights weights;
    Warp warp;
    if (ahead.has_data()) weights.look_up(product.a, ahead.region, ahead.step);
    // The first turns only fill the ring, so that the copies are compiled once.
    unsigned free = 0, to_fill = kStages - 1;
#pragma unroll 1
    while (place.is_live) {
      ptx::cp_async_wait<kStages - 2>();
      __syncthreads();
      if (ahead.has_data()) {
        weights.fill(shared + free);
        X(product, ahead.region, threadIdx.x)
            .fill(shared + free + Weights::kBytes, ahead.step * Warp::kDepth);
        ahead.advance();
        if (ahead.is_live) weights.look_up(product.a, ahead.region, ahead.step);
      }
      ptx::cp_async_commit();
      free = free == kSharedBytes - kStageBytes ? 0 : free + kStageBytes;
      if (to_fill > 0) {
        --to_fill;
        continue;
      }

      // The oldest stage is the next to be filled.
      char* const stage = shared + free;
      if (place.has_data()) warp.multiply(stage, stage + Weights::kBytes, place.region.cols);
      if (place.ends_part()) {
        Sums& sums = *reinterpret_cast<Sums*>(stage);
        __syncthreads();
        warp.put(sums[threadIdx.x / kWarpSize]);
        warp = {};
        __syncthreads();
        finish(args, place, sums);
      }
      place.advance();
    }
  }
};

// A warp's sums on tensor cores: two fragments down, by two across.
template <typename T, bool kXByRows, unsigned kStepDepth>
struct FragmentSums {
  static constexpr unsigned kCols = 16, kDepth = kStepDepth;
  using X = XTile<T, kXByRows, kDepth, kCols, kThreads, true>;

  Total<T> sums[2][2][4] = {};

  // `scale` gives a sum's true value.
  template <typename Scale>
  __device__ __forceinline__ void put_scaled(Total<T>* columns, Scale scale) const {
    Total<T>* own = columns + own_lane() % 4 * 2 * X::kFragmentsPerLoad * kPitch + own_lane() / 4;
#pragma unroll
    for (unsigned fragment = 0; fragment < 4; ++fragment) {
#pragma unroll
      for (unsigned r = 0; r < 4; ++r) {
        const unsigned down = fragment / 2, across = fragment % 2;
        const unsigned col = X::kInterleaves ? r % 2 * 2 + across : across * 8 + r % 2;
        own[col * kPitch + down * kFragmentRows + r / 2 * 8] = scale(sums[down][across][r]);
      }
    }
  }
};

}  // namespace sparse::two_four::stream
