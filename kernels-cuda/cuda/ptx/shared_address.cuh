// The 32-bit addresses by which Hopper's instructions name shared memory, and their models' header.
#pragma once

#include <cstdint>

#ifdef SPARSE_EMULATOR
#include <hopper.h>
// As SPARSE_CALL_SITE, for a wrapper with no other parameter.
#define SPARSE_ONLY_CALL_SITE emulator::Site site = emulator::Site::here()
#else
#define SPARSE_ONLY_CALL_SITE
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
