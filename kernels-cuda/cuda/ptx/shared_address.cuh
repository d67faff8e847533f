// The 32-bit addresses by which Hopper's instructions name shared memory.
#pragma once

#include <cstdint>

#ifdef SPARSE_EMULATOR
#include <hopper.h>
#endif

namespace sparse::ptx {

__device__ __forceinline__ uint32_t shared_address(const void* pointer) {
#ifdef SPARSE_EMULATOR
  return emulator::hopper::shared_address(pointer);
#else
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
#endif
}

}  // namespace sparse::ptx
