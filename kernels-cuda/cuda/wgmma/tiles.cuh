// The argument of every product kernel, and the tiles of Y that each block takes in turn.
#pragma once

#include "common/operands.cuh"
#include "common/shares.cuh"
#include "ptx/bulk_copy.cuh"
#include "wgmma/form.cuh"

namespace sparse::wgmma {

// A row and a column, of Y or of a part of it.
struct Place {
  uint32_t row;
  uint32_t col;
};

struct alignas(16) BlockRow {
  uint32_t first_row;
  uint32_t first_step;
  uint32_t steps;
  uint32_t unused;
};

template <typename T>
struct Args {
  // Its box is one block's share of a stage: of the columns, or by rows, of one slab's rows.
  ptx::TensorMap x;
  Operands<T> operands;
  // What the epilogue reads in bulk: Y if beta is not 0, or else a multiplier whose lines run as Y's
  // do and are aligned in the sense of `y_is_aligned`.
  LikeY incoming;
  const char* pieces;
  // For blocks: every block row, longest first, and the column at which each step starts. One more
  // column follows the last.
  const BlockRow* block_rows;
  const uint32_t* step_columns;
  // For 2:4. Its workers are the clusters.
  Shares shares;
  uint32_t rows;
  uint32_t width;
  // Y's extent in clusters' tiles, and how many of those are taken down before going across.
  uint32_t down;
  uint32_t across;
  uint32_t group;
  bool x_is_empty;
  bool x_by_rows;
  bool y_by_rows;
  // Whether those lines of Y are contiguous, and each starts at a multiple of 16 bytes.
  bool y_is_aligned;

  __device__ __forceinline__ char* y_at(Place place) const {
    return operands.y_at(place.row, place.col);
  }
};

// For 2:4, it may have only some of the steps. In a cluster, it may lie wholly below Y.
// Its block then works as usual, and stores nothing.
struct Tile {
  uint32_t index;
  uint32_t first_row;
  uint32_t first_col;
  uint32_t first_step;
  uint32_t steps;
};

// The producer and the consumers each follow their own copy of this, as do all blocks of a cluster.
template <typename F>
class Tiles {
 public:
  __device__ __forceinline__ explicit Tiles(const Args<typename F::Element>& args)
      : args_(args), next_(F::kIsTwoFour ? args.shares.first_turn(cluster()) : cluster()) {}

  static __device__ __forceinline__ uint32_t cluster() { return blockIdx.x / F::kCluster; }

  // Returns false after the last.
  __device__ __forceinline__ bool next(Tile& tile) {
    const uint32_t clusters = gridDim.x / F::kCluster;
    Part part = {next_, 0, 0};
    if constexpr (F::kIsTwoFour) {
      if (!args_.shares.take(cluster(), clusters, next_, part)) return false;
    } else {
      // Every other round goes backwards, so whoever had the longest block row gets the shortest.
      next_ += 2 * (clusters - part.tile % clusters) - 1;
      if (part.tile >= args_.down * args_.across) return false;
    }
    const uint32_t index = part.tile;

    // Tiles that run together form a patch of Y, and so share both operands in L2.
    const uint32_t top = index / (args_.across * args_.group) * args_.group;
    const uint32_t height = min(args_.down - top, args_.group), place = index - top * args_.across;
    const uint32_t row = top + place % height, first_col = place / height * F::kCols;
    if constexpr (F::kIsTwoFour) {
      const uint32_t first_row = (row * F::kCluster + blockIdx.x % F::kCluster) * F::kRows;
      tile = {index, first_row, first_col, part.first_step, part.steps};
    } else {
      const BlockRow found = load_cached(args_.block_rows + row);
      tile = {index, found.first_row, first_col, found.first_step, found.steps};
    }
    return true;
  }

 private:
  const Args<typename F::Element>& args_;
  // A turn of the shares for 2:4, and a tile for blocks.
  uint32_t next_;
};

}  // namespace sparse::wgmma
