// How A lies on the device: in pieces, each byte for byte what `wgmma` reads in shared memory.
//
// A piece is a band of 64 rows by one step: as many columns as 128 bytes of X hold.
//
// 2:4     A piece has the kept values, 64 bytes to a row and swizzled, and then each of a
//         warpgroup's threads' metadata. Four bands make a panel. A panel runs along its steps with
//         the four pieces of each together, so any tile's share of a step is one run of bytes.
//         Padding has the value zero and the index nibble 0x4.
// Blocks  A piece has 128 bytes to a row, swizzled. Blocks keep their order, and each runs along
//         its steps with the pieces of each together. Columns outside the matrix are zero.
#pragma once

#include "common/eight_bit.cuh"
#include "common/warp.cuh"
#include "ptx/wgmma_descriptor.cuh"

namespace sparse::wgmma {

constexpr unsigned kWarpgroupSize = 128;
constexpr unsigned kBandRows = 64;
constexpr unsigned kWarpRows = 16;
constexpr unsigned kPanelBands = 4;
constexpr unsigned kStepBytes = 128;

template <typename T, bool kIsTwoFour>
struct Piece {
  static constexpr unsigned kDepth = kStepBytes / sizeof(T);
  static constexpr ptx::Swizzle kSwizzle = kIsTwoFour ? ptx::Swizzle::k64 : ptx::Swizzle::k128;
  static constexpr unsigned kRowBytes = ptx::swizzle_bytes(kSwizzle);
  static constexpr unsigned kValueBytes = kBandRows * kRowBytes;
  // A step's two 16-bit instructions share a word, by their selectors.
  static constexpr unsigned kMetadataWords = 2 / sizeof(T);
  using Metadata = Pack<uint32_t, kMetadataWords>;
  static constexpr unsigned kBytes =
      kValueBytes + (kIsTwoFour ? kWarpgroupSize * sizeof(Metadata) : 0);
  static_assert(kBytes % (8 * kRowBytes) == 0, "the next piece must start a swizzle pattern");
};

}  // namespace sparse::wgmma
