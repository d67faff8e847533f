// A warp's sums on tensor cores, for grouped.cuh.
//
// The operands are swapped: X, transposed, is the 16-row one and the block the 8-column one. So a
// block of 8 fills its fragment, and one of 4 half of it.
#pragma once

#include "blocks/patch.cuh"
#include "blocks/stage.cuh"
#include "ptx/held_index.cuh"
#include "ptx/ldmatrix.cuh"
#include "ptx/mma.cuh"

namespace sparse::blocks {

__device__ __forceinline__ uint32_t word_at(const void* address) {
  return *static_cast<const uint32_t*>(address);
}

// For blocks of 8 or more. A piece is 8 x 8 matrices, in the order in which they are loaded.
template <class Tile>
struct TensorSums {
  using T = typename Tile::Element;
  static constexpr unsigned kDown = Tile::kBlock / 8;
  static constexpr unsigned kAcross = Tile::kWarpCols / 16;
  static constexpr unsigned kHalfRows = Tile::kBlockRowsPerWarp * Tile::kBlock / 2;
  using Half = Patch<kHalfRows, Tile::kWarpCols, 8>;
  static_assert(Half::spans_banks(4, 2), "`spill` would conflict on banks");

  float sums[Tile::kBlockRowsPerWarp * kDown][kAcross][4] = {};
  unsigned x_offset;
  unsigned value_offset;

  __device__ __forceinline__ explicit TensorSums(const WarpPlace<Tile>& place) {
    const unsigned lane = place.lane, matrix = lane / 8, line = lane % 8;
    // The four matrices of one load lie side by side, or two by two.
    const unsigned row = Tile::kDepth == 8 ? 0 : matrix / 2 * 8;
    const unsigned col = place.col + (Tile::kDepth == 8 ? matrix : matrix % 2) * 8;
    x_offset = held_index(Tile::kByRows ? Tile::bytes_to(row + line, col)
                                        : Tile::bytes_to(row, col + line));
    value_offset = held_index(lane * (Tile::kDepth == 8 ? 4 : 16));
  }

  __device__ __forceinline__ void add(const Stage<Tile>& stage, unsigned block_row,
                                      PieceRange pieces) {
#pragma unroll 1
    for (unsigned piece = pieces.first; piece < pieces.end; ++piece) {
      const T *x = stage.x_of(piece, x_offset), *values = stage.values_of(piece, value_offset);
      if constexpr (Tile::kDepth == 8) {
        add_8_deep(block_row, x, values);
      } else {
#pragma unroll
        for (unsigned k = 0; k < Tile::kDepth; k += 16) {
          add_16_deep(block_row, x + Tile::at(k, 0), values + k * Tile::kBlock);
        }
      }
    }
  }

  __device__ __forceinline__ void add_8_deep(unsigned block_row, const T* x, const T* values) {
    const uint32_t block[1] = {word_at(values)};
    uint32_t dense[kAcross / 2][4];
#pragma unroll
    for (unsigned pair = 0; pair < kAcross / 2; ++pair) {
      ptx::ldmatrix<Tile::kByRows>(dense[pair], x + Tile::at(0, 32 * pair));
    }
#pragma unroll
    for (unsigned across = 0; across < kAcross; ++across) {
      const uint32_t* half = dense[across / 2] + across % 2 * 2;
      ptx::mma_m16n8k8<T>(sums[block_row][across], {half[0], half[1]}, block);
    }
  }

  __device__ __forceinline__ void add_16_deep(unsigned block_row, const T* x, const T* values) {
    uint32_t dense[kAcross][4], block[kDown / 2][4];
#pragma unroll
    for (unsigned pair = 0; pair < kDown / 2; ++pair) {
      ptx::ldmatrix(block[pair], values + 256 * pair);
    }
#pragma unroll
    for (unsigned across = 0; across < kAcross; ++across) {
      ptx::ldmatrix<Tile::kByRows>(dense[across], x + Tile::at(0, 16 * across));
    }
#pragma unroll
    for (unsigned across = 0; across < kAcross; ++across) {
#pragma unroll
      for (unsigned down = 0; down < kDown; ++down) {
        const uint32_t* half = block[down / 2] + down % 2 * 2;
        ptx::mma_m16n8k16<T>(sums[block_row * kDown + down][across], dense[across],
                             {half[0], half[1]});
      }
    }
  }

  // Writes the upper or lower half of the warp's rows, and returns its first row in the band.
  __device__ __forceinline__ unsigned spill(Half& patch, const WarpPlace<Tile>& place,
                                            unsigned half) const {
    float* own = patch.cells + Half::at(place.lane % 4 * 2, place.lane / 4);
#pragma unroll
    for (unsigned down = 0; down < kHalfRows / 8; ++down) {
#pragma unroll
      for (unsigned index = 0; index < 4 * kAcross; ++index) {
        own[Half::at(8 * down + index % 2, index / 2 * 8)] =
            sums[half * kHalfRows / 8 + down][index / 4][index % 4];
      }
    }
    return place.block_row * Tile::kBlock + half * kHalfRows;
  }
};

// For row-major blocks of 4, two to an instruction. Every range of pieces is of whole pairs.
//
// Sharing the fragment with another block row would let its zeros meet X. So each row is given
// twice, and only one copy's sums are kept between stages, which lets a band be twice as tall.
template <class Tile>
struct PairedTensorSums {
  using T = typename Tile::Element;
  static constexpr unsigned kAcross = Tile::kWarpCols / 16;
  static constexpr unsigned kHalfRows = Tile::kBlockRowsPerWarp * 2;
  using Half = Patch<kHalfRows, Tile::kWarpCols, 4>;
  static_assert(Half::spans_banks(4, 1), "`spill` would conflict on banks");

  float sums[Tile::kBlockRowsPerWarp][2 * kAcross] = {};
  unsigned side;  // Which of a pair this lane addresses in X.
  unsigned x_offset;
  unsigned value_offset;

  __device__ __forceinline__ explicit PairedTensorSums(const WarpPlace<Tile>& place) {
    const unsigned lane = place.lane, g = lane / 4, t = lane % 4;
    side = held_index(Tile::kByRows ? g % 2 : t / 2);
    x_offset = held_index(Tile::kByRows ? Tile::bytes_to(t, place.col + lane / 8 * 8)
                                        : Tile::bytes_to(t % 2 * 2, place.col + g));
    value_offset = held_index((t / 2 * Tile::kPieceElements + g / 2 * 4 + t % 2 * 2) * sizeof(T));
  }

  __device__ __forceinline__ void add(const Stage<Tile>& stage, unsigned block_row,
                                      PieceRange pieces) {
    if (pieces.first >= pieces.end) return;
    // The first pair stands outside the loop, so that it adds to the zero register.
    float doubled[kAcross][4] = {};
    add_pair(doubled, stage, pieces.first);
#pragma unroll 1
    for (unsigned pair = pieces.first + 2; pair < pieces.end; pair += 2) {
      add_pair(doubled, stage, pair);
    }
#pragma unroll
    for (unsigned index = 0; index < 2 * kAcross; ++index) {
      sums[block_row][index] += doubled[index / 2][index % 2 * 2];
    }
  }

  __device__ __forceinline__ void add_pair(float (&doubled)[kAcross][4], const Stage<Tile>& stage,
                                           unsigned pair) const {
    const T* x = stage.x_of(pair + side, x_offset);
    const uint32_t block[1] = {word_at(stage.values_of(pair, value_offset))};
    uint32_t dense[kAcross / 2][4];
#pragma unroll
    for (unsigned four = 0; four < kAcross / 2; ++four) {
      if constexpr (Tile::kByRows) {
        ptx::ldmatrix<true>(dense[four], x + Tile::at(0, 32 * four));
      } else {
        // A slot is only 8 bytes of a column, and ldmatrix takes lines of 16.
#pragma unroll
        for (unsigned matrix = 0; matrix < 4; ++matrix) {
          dense[four][matrix] = word_at(x + Tile::at(0, 32 * four + 8 * matrix));
        }
      }
    }
#pragma unroll
    for (unsigned across = 0; across < kAcross; ++across) {
      const uint32_t* half = dense[across / 2] + across % 2 * 2;
      ptx::mma_m16n8k8<T>(doubled[across], {half[0], half[1]}, block);
    }
  }

  __device__ __forceinline__ unsigned spill(Half& patch, const WarpPlace<Tile>& place,
                                            unsigned half) const {
    float* own = patch.cells + Half::at(place.lane % 4, place.lane / 4);
#pragma unroll
    for (unsigned down = 0; down < kHalfRows / 4; ++down) {
#pragma unroll
      for (unsigned index = 0; index < 2 * kAcross; ++index) {
        own[Half::at(4 * down, 8 * index)] = sums[half * kHalfRows / 4 + down][index];
      }
    }
    return place.block_row * Tile::kBlock + half * kHalfRows;
  }
};

}  // namespace sparse::blocks
