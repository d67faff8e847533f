// Copies a BSR matrix's values into the pieces that a kernel reads.
//
// Layout   `order` gives the offset in its block of each element of a piece that starts at column
//          0. A piece's columns from `inside` on lie outside the matrix, and become zeros.
// Assumes  block and piece sizes are powers of two. With no `sources`, it is a plain copy.
// Numerics none: bits are copied.
// Launch   ceil(count / kThreads) blocks.
#pragma once

#include <cstdint>

#include "common/element.cuh"
#include "common/load.cuh"

namespace sparse::blocks::repack {

constexpr unsigned kThreads = 256;
constexpr unsigned kMinBlocks = 4;

struct alignas(8) Source {
  uint32_t first_value;
  uint32_t inside;
};

template <typename T>
struct Args {
  const T* values;
  T* pieces;
  const Source* sources;
  const uint16_t* order;
  uint32_t count;
  uint32_t block_size;
  uint32_t piece_log2;
};

template <typename T>
__device__ __forceinline__ void run(const Args<T>& args) {
  const uint32_t index = blockIdx.x * kThreads + threadIdx.x;
  if (index >= args.count) return;
  if (!args.sources) {
    args.pieces[index] = load_cached(args.values + index);
    return;
  }
  const Source source = load_cached(args.sources + (index >> args.piece_log2));
  const uint32_t offset = load_cached(args.order + (index & ((1 << args.piece_log2) - 1)));
  const bool is_inside = (offset & (args.block_size - 1)) < source.inside;
  args.pieces[index] =
      is_inside ? load_cached(args.values + source.first_value + offset) : narrow<T>(0);
}

}  // namespace sparse::blocks::repack
