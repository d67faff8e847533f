// A warp's f32 sums on CUDA cores, for grouped.cuh.
//
// A lane keeps 16 rows by 4 columns. Pieces are column-major, so one broadcast load gives the warp
// 4 rows' values, and every load from shared memory is of 16 bytes.
#pragma once

#include "blocks/patch.cuh"
#include "blocks/stage.cuh"
#include "ptx/held_index.cuh"

namespace sparse::blocks {

template <class Tile>
struct RegisterSums {
  using Four = Pack<float, 4>;
  static constexpr unsigned kRowsPerPiece = Tile::kBlock / Tile::kWarpsPerBlock;
  static constexpr unsigned kHalfRows = 8;
  using Half = Patch<kHalfRows, Tile::kWarpCols, 8>;
  static_assert(Tile::kBlockRowsPerWarp * kRowsPerPiece == 2 * kHalfRows && Tile::kWarpCols == 128);

  float sums[2 * kHalfRows][4] = {};
  unsigned x_offset;
  unsigned value_offset;

  __device__ __forceinline__ explicit RegisterSums(const WarpPlace<Tile>& place)
      : x_offset(held_index(Tile::bytes_to(0, place.col + col_of(place.lane, 0)))),
        value_offset(place.row_in_block * sizeof(float)) {}

  // Whichever way the tile lies, adjacent lanes then read different banks.
  static __device__ __forceinline__ unsigned col_of(unsigned lane, unsigned index) {
    return Tile::kByRows ? 4 * lane + index : lane + kWarpSize * index;
  }

  __device__ __forceinline__ void add(const Stage<Tile>& stage, unsigned block_row,
                                      PieceRange pieces) {
#pragma unroll 1
    for (unsigned piece = pieces.first; piece < pieces.end; ++piece) {
      const float *x = stage.x_of(piece, x_offset), *values = stage.values_of(piece, value_offset);
#pragma unroll(kRowsPerPiece == 16 ? 1 : 2)
      for (unsigned k = 0; k < Tile::kDepth; k += 4) {
        add_4_deep(block_row * kRowsPerPiece, x + Tile::at(k, 0), values + k * Tile::kBlock);
      }
    }
  }

  __device__ __forceinline__ void add_4_deep(unsigned first_row, const float* x,
                                             const float* values) {
    Four dense[4];
#pragma unroll
    for (unsigned line = 0; line < 4; ++line) {
      const unsigned offset = Tile::kByRows ? Tile::at(line, 0) : Tile::at(0, col_of(0, line));
      dense[line] = *reinterpret_cast<const Four*>(x + offset);
    }
#pragma unroll
    for (unsigned k = 0; k < 4; ++k) {
#pragma unroll
      for (unsigned row = 0; row < kRowsPerPiece; row += 4) {
        const Four block = *reinterpret_cast<const Four*>(values + k * Tile::kBlock + row);
#pragma unroll
        for (unsigned index = 0; index < 16; ++index) {
          const unsigned down = index / 4, col = index % 4;
          sums[first_row + row + down][col] +=
              block.items[down] * (Tile::kByRows ? dense[k].items[col] : dense[col].items[k]);
        }
      }
    }
  }

  // Writes the upper or lower half of the warp's rows, and returns its first row in the band.
  __device__ __forceinline__ unsigned spill(Half& patch, const WarpPlace<Tile>& place,
                                            unsigned half) const {
#pragma unroll
    for (unsigned index = 0; index < 4 * kHalfRows; ++index) {
      const unsigned row = index / 4, col = index % 4;
      patch.cells[Half::at(row, col_of(place.lane, col))] = sums[half * kHalfRows + row][col];
    }
    const unsigned row = half * kHalfRows;
    return (place.block_row + row / kRowsPerPiece) * Tile::kBlock + place.row_in_block +
           row % kRowsPerPiece;
  }
};

}  // namespace sparse::blocks
