// prmt: picks four of eight bytes.
#pragma once

#include <cstdint>

namespace sparse::ptx {

// As `__byte_perm`, which first spends an instruction on masking a selector that is not a constant.
// Here each of the four low nibbles must be below 8 already. The upper half is ignored.
__device__ __forceinline__ uint32_t permute(uint32_t low, uint32_t high, uint32_t selector) {
#ifdef SPARSE_EMULATOR
  if (selector & 0x8888) emulator::fault("prmt's selector %#x would spread a sign", selector);
  return __byte_perm(low, high, selector);
#else
  uint32_t picked;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(picked) : "r"(low), "r"(high), "r"(selector));
  return picked;
#endif
}

}  // namespace sparse::ptx
