// prefetch: starts bringing the line of 128 bytes around a global address into L2.
#pragma once

namespace sparse::ptx {

constexpr unsigned kCacheLineBytes = 128;

// `address` lies in an allocation.
__device__ __forceinline__ void prefetch_to_l2(const void* address) {
#ifdef SPARSE_EMULATOR
  emulator::check_load(address, 1, 1, emulator::Space::kGlobal);
#else
  asm volatile("prefetch.global.L2 [%0];" : : "l"(__cvta_generic_to_global(address)));
#endif
}

}  // namespace sparse::ptx
