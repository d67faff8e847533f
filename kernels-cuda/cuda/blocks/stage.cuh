// The tile shapes of grouped.cuh, and one stage of its pipeline. The host mirrors them.
//
// A piece is kDepth columns of a block. A slot is the kDepth rows of X that the pieces of one
// column meet. A stage holds some slots, and the pieces of a band that use them.
#pragma once

#include <cstdint>

#include "common/element.cuh"
#include "common/load.cuh"
#include "common/warp.cuh"

namespace sparse::blocks {

struct Tiling {
  unsigned depth;
  unsigned slots;
  unsigned pieces;
  unsigned stages;
  unsigned warps_down;       // Each with its own block rows.
  unsigned warps_per_block;  // Each with some rows of the same blocks.
  unsigned warps_across;
  unsigned block_rows_per_warp;
  unsigned warp_cols;
};

// Every thread keeps 64 sums. Small blocks reuse X too little alone, so their bands are as tall as
// the registers allow. Large blocks seldom share a column, so their tiles are wide instead.
__host__ __device__ constexpr Tiling tiling_of(unsigned element_bytes, unsigned block) {
  if (element_bytes == 2) {
    if (block == 4) return {4, 32, 800, 2, 16, 1, 1, 8, 64};
    if (block == 8) return {8, 16, 112, 3, 16, 1, 1, 4, 64};
    if (block == 16) return {16, 8, 28, 3, 16, 1, 1, 2, 64};
    if (block == 32) return {32, 1, 2, 3, 1, 1, 8, 2, 32};
    return {32, 1, 1, 3, 1, 1, 8, 1, 32};
  }
  if (block == 4) return {4, 16, 224, 2, 16, 1, 1, 4, 128};
  if (block == 8) return {8, 8, 56, 2, 16, 1, 1, 2, 128};
  // With a third stage, two of these blocks would not fit in 99 KiB.
  if (block == 16) return {16, 1, 2, 2, 1, 2, 2, 2, 128};
  if (block == 32) return {16, 1, 1, 2, 1, 2, 2, 1, 128};
  return {16, 1, 1, 3, 1, 4, 1, 1, 128};
}

// kByRows says whether the tile of X is row-major. It follows X, so that no copy transposes.
template <typename T, unsigned kBlockSize, bool kRowMajor>
struct Tile {
  using Element = T;
  static constexpr Tiling kTiling = tiling_of(sizeof(T), kBlockSize);
  static constexpr bool kByRows = kRowMajor;
  static constexpr unsigned kBlock = kBlockSize;
  static constexpr unsigned kDepth = kTiling.depth;
  static constexpr unsigned kSlots = kTiling.slots;
  static constexpr unsigned kPieces = kTiling.pieces;
  static constexpr unsigned kStages = kTiling.stages;
  static constexpr unsigned kWarpsPerBlock = kTiling.warps_per_block;
  static constexpr unsigned kWarpsAcross = kTiling.warps_across;
  static constexpr unsigned kBlockRowsPerWarp = kTiling.block_rows_per_warp;
  static constexpr unsigned kWarpCols = kTiling.warp_cols;

  static constexpr unsigned kBlockRows = kTiling.warps_down * kBlockRowsPerWarp;
  static constexpr unsigned kCols = kWarpsAcross * kWarpCols;
  static constexpr unsigned kThreads =
      kTiling.warps_down * kWarpsPerBlock * kWarpsAcross * kWarpSize;
  static constexpr unsigned kMinBlocks = kThreads == 512 ? 1 : 2;
  static constexpr unsigned kPieceElements = kBlock * kDepth;

  // Two 16-bit blocks of 4 fill a fragment. A lone one is paired with a piece and a slot of zeros.
  static constexpr unsigned kZeroSlots = sizeof(T) == 2 && kBlock == 4 ? 2 : 0;

  // Lines are an odd multiple of 16 bytes apart, so any 8 adjacent ones start in different banks.
  static constexpr unsigned kVector = kWidestLoadBytes / sizeof(T);
  static constexpr unsigned kPitch = (kByRows ? kCols : kSlots * kDepth) + kVector;
  static constexpr unsigned kLines = kByRows ? (kSlots + kZeroSlots) * kDepth : kCols;
  static_assert(kPitch / kVector % 2 == 1 && kZeroSlots * kDepth <= kVector);

  // Where an element of X lies in the tile.
  static __device__ __forceinline__ constexpr unsigned at(unsigned row, unsigned col) {
    return kByRows ? row * kPitch + col : col * kPitch + row;
  }

  static __device__ __forceinline__ constexpr unsigned bytes_to(unsigned row, unsigned col) {
    return at(row, col) * sizeof(T);
  }
};

template <typename T>
__device__ __forceinline__ const T* advance(const T* first, unsigned bytes) {
  return reinterpret_cast<const T*>(reinterpret_cast<const char*>(first) + bytes);
}

struct alignas(4) PieceRange {
  uint16_t first;
  uint16_t end;
};

template <class Tile>
struct alignas(16) Directory {
  PieceRange block_rows[Tile::kBlockRows];
  uint8_t slots[Tile::kPieces];
};

template <class Tile>
struct alignas(16) Stage {
  typename Tile::Element x[Tile::kLines * Tile::kPitch];
  typename Tile::Element pieces[Tile::kPieces * Tile::kPieceElements];
  Directory<Tile> directory;

  __device__ __forceinline__ unsigned slot_of(unsigned piece) const {
    return Tile::kSlots == 1 ? 0 : directory.slots[piece];
  }

  // These take the lane's own offset in bytes, which is the same for every piece.
  __device__ __forceinline__ const typename Tile::Element* x_of(unsigned piece,
                                                                unsigned offset) const {
    return advance(x, offset + slot_of(piece) * Tile::bytes_to(Tile::kDepth, 0));
  }

  __device__ __forceinline__ const typename Tile::Element* values_of(unsigned piece,
                                                                     unsigned offset) const {
    return advance(pieces, offset + piece * unsigned{sizeof(pieces) / Tile::kPieces});
  }
};

// The part of the tile that this thread's warp computes.
template <class Tile>
struct WarpPlace {
  unsigned lane = threadIdx.x % kWarpSize;
  unsigned warp = threadIdx.x / kWarpSize;
  unsigned col = warp % Tile::kWarpsAcross * Tile::kWarpCols;
  unsigned row_in_block =
      warp / Tile::kWarpsAcross % Tile::kWarpsPerBlock * (Tile::kBlock / Tile::kWarpsPerBlock);
  unsigned block_row = warp / (Tile::kWarpsAcross * Tile::kWarpsPerBlock) * Tile::kBlockRowsPerWarp;
};

}  // namespace sparse::blocks
