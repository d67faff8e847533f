// Converts two e4m3 to two f16, exactly but for the constant factor kWidenedScale.
//
// sm_89 and later have an instruction. Earlier cards, and the emulator, move the bits.
#pragma once

#include <cstdint>

namespace sparse::ptx {

#if !defined(SPARSE_EMULATOR) && __CUDA_ARCH__ >= 890
constexpr float kWidenedScale = 1;

template <unsigned kLow, unsigned kHigh>
__device__ __forceinline__ uint32_t widen_e4m3_pair(uint32_t bytes) {
  const auto pair = uint16_t(kHigh == kLow + 1 ? bytes >> 8 * kLow
                                               : __byte_perm(bytes, 0, kHigh << 4 | kLow));
  uint32_t halves;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(pair));
  return halves;
}
#else
// The exponent keeps its bits, and f16's bias is 8 more.
constexpr float kWidenedScale = 0x1p-8f;

// Takes bytes kLow and kHigh of the word.
template <unsigned kLow, unsigned kHigh>
__device__ __forceinline__ uint32_t widen_e4m3_pair(uint32_t bytes) {
  const uint32_t spread = __byte_perm(bytes, 0, kHigh << 12 | kLow << 4 | 0x404);
  const uint32_t magnitudes = spread >> 1 & 0x3f803f80;
  // Only NaN has every bit set, and so carries into the exponent's top bit.
  const uint32_t nans = (magnitudes + 0x00800080) & 0x40004000;
  return (spread & 0x80008000) | magnitudes | nans;
}
#endif

}  // namespace sparse::ptx
