// Warp-wide steps, which every lane of the warp must call. Sums are in a fixed order.
#pragma once

namespace sparse {

constexpr unsigned kWarpSize = 32;
constexpr unsigned kAllLanes = 0xffffffffu;

// Keeps earlier loads ahead of later ones. To save registers, ptxas would otherwise load values
// only after the gather that waits for their columns, and so pay the DRAM latency twice.
__device__ __forceinline__ void issue_earlier_loads() { __syncwarp(); }

// Gives each lane the total of its group of kLanes adjacent lanes.
template <unsigned kLanes, typename Sum>
__device__ __forceinline__ Sum sum_across_lanes(Sum sum) {
  static_assert(kWarpSize % kLanes == 0, "groups must tile the warp");
#pragma unroll
  for (unsigned distance = kLanes / 2; distance > 0; distance /= 2) {
    sum += __shfl_xor_sync(kAllLanes, sum, distance);
  }
  return sum;
}

// An inclusive running total that starts afresh at each lane whose bit is set in `restarts`.
template <typename Sum>
__device__ __forceinline__ Sum scan_segments(Sum sum, unsigned lane, unsigned restarts) {
  const unsigned reach = __clz((restarts | 1u) << (kWarpSize - 1 - lane));
#pragma unroll
  for (unsigned distance = 1; distance < kWarpSize; distance *= 2) {
    const Sum earlier = __shfl_up_sync(kAllLanes, sum, distance);
    if (distance <= reach) sum += earlier;
  }
  return sum;
}

}  // namespace sparse
