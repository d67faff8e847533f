// Copies a dense operand of any strides into rows of whole, aligned vectors.
//
// Suits    a column-major or misaligned operand whose rows are then gathered many times.
// Layout   a thread makes one vector, and a block 2^lanes_log2 of each of its rows. The host keeps
//          that small enough for a warp to read whole sectors of a column, so a transposition
//          wastes no bytes and needs no shared memory. Elements past the width become zeros.
// Assumes  tiles_across = ceil(ceil(width / kVector) / 2^lanes_log2).
// Numerics none: bits are copied.
// Launch   ceil(rows / (kThreads >> lanes_log2)) * tiles_across blocks.
#pragma once

#include "common/vectors.cuh"

namespace sparse::spmm::pack {

constexpr unsigned kThreads = 256;
constexpr unsigned kMinBlocks = 6;

template <typename T>
struct Args {
  Operands<T> product;  // Only for its gate.
  const char* source;
  Vector<T>* target;
  uint64_t row_stride;
  uint64_t col_stride;
  uint64_t width;
  uint32_t rows;
  uint32_t tiles_across;
  uint32_t lanes_log2;
};

template <typename T>
__device__ __forceinline__ void run(const Args<T>& args) {
  const unsigned log2 = args.lanes_log2;
  const uint32_t row = blockIdx.x / args.tiles_across * (kThreads >> log2) + (threadIdx.x >> log2);
  const uint64_t vector =
      (uint64_t{blockIdx.x % args.tiles_across} << log2) + (threadIdx.x & ((1u << log2) - 1));
  const uint64_t vectors = (args.width + kVector<T> - 1) / kVector<T>;
  if (row >= args.rows || vector >= vectors) return;

  const uint64_t first_col = vector * kVector<T>;
  const char* from = args.source + row * args.row_stride + first_col * args.col_stride;
  Vector<T> packed = {};
#pragma unroll
  for (unsigned item = 0; item < kVector<T>; ++item, from += args.col_stride) {
    if (first_col + item < args.width) {
      packed.items[item] = load_cached(reinterpret_cast<const T*>(from));
    }
  }
  args.target[row * vectors + vector] = packed;
}

}  // namespace sparse::spmm::pack
