// Puts a matrix's values, or its 2:4 masks, into the pieces of pieces.cuh. Only T's size matters.
//
// Assumes  `source` holds rows x depth / 2 kept values, rows x ceil(depth / 32) valid mask words,
//          or row-major blocks of `block_bands` bands.
// Launch   a block for each piece, padding included. No shared memory.
#pragma once

#include "two_four/packed.cuh"
#include "wgmma/pieces.cuh"

namespace sparse::wgmma::pack {

constexpr unsigned kThreads = kWarpgroupSize;

struct Args {
  char* pieces;
  const void* source;
  // For blocks: the column of the matrix at which each step starts.
  const uint32_t* step_columns;
  uint32_t rows;
  uint32_t depth;
  // For 2:4: the steps of a panel.
  uint32_t steps;
  uint32_t block_bands;
};

// Copies the first `rows` x `cols` of this block's piece from `first`, and zeroes the rest.
template <typename T, typename Layout>
__device__ __forceinline__ void fill(const Args& args, uint64_t first, uint32_t pitch, int64_t rows,
                                     int64_t cols) {
  constexpr unsigned kCount = kWidestLoadBytes / sizeof(T);
  char* piece = args.pieces + uint64_t{blockIdx.x} * Layout::kBytes;
#pragma unroll 1
  for (unsigned byte = threadIdx.x * kWidestLoadBytes; byte < Layout::kValueBytes;
       byte += kThreads * kWidestLoadBytes) {
    const unsigned row = byte / Layout::kRowBytes, col = byte % Layout::kRowBytes / sizeof(T);
    const Bits<T>* from = static_cast<const Bits<T>*>(args.source) + first + uint64_t{row} * pitch;
    auto pack = two_four::load_run<kCount>(from + col, row < rows ? cols - col : 0);
    *reinterpret_cast<decltype(pack)*>(piece + ptx::swizzled(byte, Layout::kSwizzle)) = pack;
  }
}

struct PlaceInPanels {
  uint32_t first_row;
  uint32_t step;

  __device__ __forceinline__ explicit PlaceInPanels(const Args& args)
      : first_row((blockIdx.x / kPanelBands / args.steps * kPanelBands + blockIdx.x % kPanelBands) *
                  kBandRows),
        step(blockIdx.x / kPanelBands % args.steps) {}
};

template <typename T>
__device__ __forceinline__ void values(const Args& args) {
  using Layout = Piece<T, true>;
  const PlaceInPanels place(args);
  const uint32_t kept = args.depth / 2, col = place.step * (Layout::kDepth / 2);
  fill<T, Layout>(args, uint64_t{place.first_row} * kept + col, kept,
                  int64_t{args.rows} - place.first_row, kept - col);
}

template <typename T>
__device__ __forceinline__ void metadata(const Args& args) {
  using Layout = Piece<T, true>;
  const PlaceInPanels place(args);
  const uint32_t words = two_four::divide_up(args.depth, two_four::kMaskDepth);
  const auto masks_at = [&](uint32_t row, uint32_t word) {
    const auto* masks = static_cast<const uint32_t*>(args.source);
    return row < args.rows && word < words ? load_cached(masks + row * words + word) : 0;
  };
  const unsigned warp = threadIdx.x / kWarpSize, g = threadIdx.x % kWarpSize / 4;
  const unsigned t = threadIdx.x % 4;
  const uint32_t row = place.first_row + warp * kWarpRows + g;
  const uint32_t word = place.step * (Layout::kDepth / two_four::kMaskDepth) + t / 2;
  typename Layout::Metadata own;
#pragma unroll
  for (unsigned item = 0; item < Layout::kMetadataWords; ++item) {
    const auto four_groups = [&](uint32_t row) {
      return masks_at(row, word) >> t % 2 * 16 & 0xffff;
    };
    own.items[item] =
        two_four::indices_of_masks(sizeof(T) == 2 ? four_groups(row) | four_groups(row + 8) << 16
                                                  : masks_at(row + t % 2 * 8, word + 2 * item));
  }
  char* piece = args.pieces + uint64_t{blockIdx.x} * Layout::kBytes;
  reinterpret_cast<decltype(own)*>(piece + Layout::kValueBytes)[threadIdx.x] = own;
}

// Rows outside the matrix keep whatever they hold, since their sums are never stored.
template <typename T>
__device__ __forceinline__ void blocks(const Args& args) {
  using Layout = Piece<T, false>;
  static_assert(Layout::kDepth == kBandRows, "a block has as many steps as bands");
  const uint32_t bands = args.block_bands, side = bands * kBandRows;
  const uint32_t step = blockIdx.x / bands;
  const uint64_t row = uint64_t{step / bands} * side + blockIdx.x % bands * kBandRows;
  fill<T, Layout>(args, row * side + step % bands * Layout::kDepth, side, kBandRows,
                  int64_t{args.depth} - load_cached(args.step_columns + step));
}

}  // namespace sparse::wgmma::pack
