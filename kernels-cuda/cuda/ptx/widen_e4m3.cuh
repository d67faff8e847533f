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

// Takes bytes kLow and kHigh of the word. The shift and the sum can go to the multiplier, which
// leaves three instructions for the integer unit.
template <unsigned kLow, unsigned kHigh>
__device__ __forceinline__ uint32_t widen_e4m3_pair(uint32_t bytes) {
  // Each byte, extended with its sign to 16 bits.
  uint32_t extended;
#ifdef SPARSE_EMULATOR
  extended = uint16_t(int8_t(bytes >> 8 * kLow)) | uint32_t(int8_t(bytes >> 8 * kHigh)) << 16;
#else
  asm("prmt.b32 %0, %1, 0, %2;"
      : "=r"(extended)
      : "r"(bytes), "n"(kHigh * 0x1100 | kLow * 0x11 | 0x8080));
#endif
  const uint32_t halves = extended << 7 & 0xbf80bf80;
  // Only NaN has every bit set, and so carries into the exponent's top bit.
  return halves | ((halves + 0x00800080) & 0x40004000);
}
#endif

}  // namespace sparse::ptx
