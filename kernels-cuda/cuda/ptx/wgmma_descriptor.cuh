// How `wgmma` finds a tile in shared memory.
//
// A tile is a series of slabs, each W bytes wide, as one TMA box writes them. W is the swizzle's
// width, or 16 without one. With R rows to a slab:
//                        stride_bytes   leading_bytes
//   K-major, swizzled    8 W            unused
//   K-major, plain       128            16 R
//   MN-major, swizzled   8 W            R W
//   MN-major, plain      16 R           128
#pragma once

#include "ptx/shared_address.cuh"

namespace sparse::ptx {

// Which index is contiguous. Only f16 and bf16 tiles can be MN-major.
enum class Major { kK, kMN };

// Numbered as in a descriptor, which is not as in a tensor map.
enum class Swizzle { kNone, k128, k64, k32 };

__host__ __device__ constexpr uint32_t swizzle_bytes(Swizzle swizzle) {
  return swizzle == Swizzle::kNone ? 16 : 256 >> static_cast<int>(swizzle);
}

// Where the byte at `offset` lies, in a tile that is aligned to 8 W.
__host__ __device__ constexpr uint32_t swizzled(uint32_t offset, Swizzle swizzle) {
  return offset ^ (offset >> 7 & (swizzle_bytes(swizzle) / 16 - 1)) << 4;
}

struct Descriptor {
  uint64_t bits;

  // Starts `bytes` later, a multiple of 16 that is counted before swizzling. The start never
  // carries into the high word, so one 32-bit addition does.
  __device__ __forceinline__ Descriptor advanced(uint32_t bytes) const {
    return {(bits & 0xffffffff00000000) | (static_cast<uint32_t>(bits) + (bytes >> 4))};
  }
};

// A swizzled `tile` is aligned to 8 W.
__device__ __forceinline__ Descriptor make_descriptor(const void* tile, uint32_t leading_bytes,
                                                      uint32_t stride_bytes, Swizzle swizzle) {
  const uint32_t low = (shared_address(tile) & 0x3ffff) >> 4 | leading_bytes >> 4 << 16;
  const uint32_t high = stride_bytes >> 4 | static_cast<uint32_t>(swizzle) << 30;
  return {uint64_t{high} << 32 | low};
}

}  // namespace sparse::ptx
