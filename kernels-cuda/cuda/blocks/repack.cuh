// Copies a BSR matrix's values into the pieces that a kernel reads.
//
// Layout   pieces come in groups, often of one. `order` gives each element of a group its piece, and
//          its offset in the block were that piece to start at column 0. A piece's columns from
//          `inside` on lie outside the matrix, and become zeros.
// Assumes  with no `sources`, it is a plain copy.
// Numerics none: bits are copied.
// Launch   ceil(count / kThreads) blocks.
#pragma once

#include <cstdint>

#include "common/eight_bit.cuh"
#include "common/load.cuh"

namespace sparse::blocks::repack {

constexpr unsigned kThreads = 256;
constexpr unsigned kMinBlocks = 4;

struct alignas(8) Source {
  uint32_t first_value;
  uint32_t inside;
};

struct alignas(4) Place {
  uint16_t piece;
  uint16_t offset;
};

template <typename T>
struct Args {
  const T* values;
  T* pieces;
  const Source* sources;
  const Place* order;
  uint32_t count;
  uint32_t block_size;
  uint32_t group_pieces;
  uint32_t group_elements;
};

template <typename T>
__device__ __forceinline__ void run(const Args<T>& args) {
  const uint32_t index = blockIdx.x * kThreads + threadIdx.x;
  if (index >= args.count) return;
  if (!args.sources) {
    args.pieces[index] = load_cached(args.values + index);
    return;
  }
  const Place place = load_cached(args.order + index % args.group_elements);
  const Source source =
      load_cached(args.sources + index / args.group_elements * args.group_pieces + place.piece);
  const bool is_inside = place.offset % args.block_size < source.inside;
  args.pieces[index] =
      is_inside ? load_cached(args.values + source.first_value + place.offset) : narrow<T>(0);
}

}  // namespace sparse::blocks::repack
