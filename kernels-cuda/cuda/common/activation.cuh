// The functions that a product can apply to its results. Each keeps a NaN.
#pragma once

#include <cstdint>

#include "common/element.cuh"

namespace sparse {

enum class Activation : uint8_t { kIdentity, kRelu, kGelu, kSilu };

template <Activation kActivation, typename Sum>
__device__ __forceinline__ Sum activated(Sum y) {
  if constexpr (kActivation == Activation::kRelu) {
    return y < 0 ? Sum(0) : y;
  } else {
    constexpr Sum kRootOfHalf = 0.70710678118654752440, kLog2OfE = 1.44269504088896340736;
    Sum share;
    if constexpr (std::is_same_v<Sum, f64>) {
      share = kActivation == Activation::kGelu ? 0.5 + 0.5 * erf(y * kRootOfHalf)
                                               : 1 / (1 + exp2(-kLog2OfE * y));
    } else {
      // The rounded exponent matters only where the share is too near 0 or 1 to show it.
      share = kActivation == Activation::kGelu ? 0.5f + 0.5f * erff(y * kRootOfHalf)
                                               : __fdividef(1, 1 + exp2f(-kLog2OfE * y));
    }
    return share == 0 ? share : y * share;  // Not -inf * 0.
  }
}

// Applies kActivation if that is the one asked for.
template <Activation kActivation, typename Sum, unsigned kCount>
__device__ __forceinline__ void activate_if(Activation asked, Sum (&results)[kCount]) {
  if (asked != kActivation) return;
#pragma unroll
  for (Sum& result : results) result = activated<kActivation>(result);
}

}  // namespace sparse
