// Adds up the parts of a tile whose steps were shared out, as common/shares.cuh describes.
//
// Each warpgroup that has some of the tile's rows or columns does so by itself. Its sums lie in a
// slot as they do in its registers, 16 bytes a thread.
#pragma once

#include "wgmma/outbox.cuh"

namespace sparse::wgmma {

// Returns true if `sums` are now those of the whole tile, and false if another will finish them.
template <typename F>
__device__ __forceinline__ bool join(const Shares& shares, uint32_t tile, unsigned consumer,
                                     const Outbox& outbox, typename F::Sums& sums) {
  using Run = Pack<Total<typename F::Element>, 4>;
  constexpr unsigned kBandRuns = F::kOwnCols / 8, kRuns = F::kOwnBands * kBandRuns;
  constexpr unsigned kWarpgroups = F::kCluster * F::kSharers;
  const unsigned warpgroup = blockIdx.x % F::kCluster * F::kSharers + consumer % F::kSharers;
  const Team team = shares.team_of(Tiles<F>::cluster(), tile);
  const auto slot = [&](uint32_t index) {
    const unsigned first = (index * kWarpgroups + warpgroup) * kRuns * kWarpgroupSize;
    return reinterpret_cast<Run*>(shares.slots) + first + held_index(threadIdx.x) % kWarpgroupSize;
  };
  const auto sums_of = [&](unsigned run) { return &sums[run / kBandRuns][run % kBandRuns * 4]; };

  Run* const own = slot(team.own_slot);
#pragma unroll
  for (unsigned run = 0; run < kRuns; ++run) {
    auto* four = sums_of(run);
    own[run * kWarpgroupSize] = {{four[0], four[1], four[2], four[3]}};
  }
  const uint32_t counter = team.counter * kWarpgroups + warpgroup;
  if (!outbox.first_says([&] { return shares.is_last_to_arrive(counter, team.size); })) return false;

#pragma unroll
  for (unsigned item = 0; item < 4 * kRuns; ++item) sums_of(item / 4)[item % 4] = 0;
#pragma unroll 1
  for (uint32_t member = 0; member < team.size; ++member) {
    const Run* other = slot(team.first_slot + member);
#pragma unroll
    for (unsigned run = 0; run < kRuns; ++run) {
      const Run four = other[run * kWarpgroupSize];
#pragma unroll
      for (unsigned item = 0; item < 4; ++item) sums_of(run)[item] += four.items[item];
    }
  }
  return true;
}

}  // namespace sparse::wgmma
