// Y = A X with its epilogue, for 2:4 A and a narrow X, at the speed at which A can be read.
// X is of T, and A of W, which may be narrower.
//
// Suits    up to 16 columns of X in 16 or 8 bits, or 8 in f32 and f64. Each further panel of that
//          many reads A again.
// Layout   that of stream.cuh, with four stages. A step has 16 KiB of values, or 8 for i8 against a
//          wider X.
// Assumes  `a` was packed by pack.cuh; `Args` describes X and Y truly; they are disjoint.
// Numerics as in stream.cuh. Padding meets only zeros; beta == 0 never reads y.
// Launch   as in stream.cuh.
#pragma once

#include "common/loaded.cuh"
#include "two_four/fragment.cuh"
#include "two_four/stream.cuh"
#include "two_four/weight_tile.cuh"

namespace sparse::two_four::narrow {

using namespace stream;

template <typename T, typename W>
constexpr unsigned kStepDepth = std::min(unsigned{256 / sizeof(W)}, kDepthMultiple<T>);

template <typename T, typename W>
using Tile = WeightTile<T, W, kRows, kStepDepth<T, W>, kThreads>;

template <typename T, typename W>
struct Weights {
  static constexpr unsigned kBytes = Tile<T, W>::kBytes;

  __device__ __forceinline__ void look_up(const Packed<T>& a, const Region& region, uint32_t step) {
    col = step * kStepDepth<T, W>;
    if (region.first_row != first_row) tile = Tile<T, W>(a, region);
    first_row = region.first_row;
  }

  __device__ __forceinline__ void fill(char* stage) const { tile.fill(stage, col); }

  Tile<T, W> tile;
  uint32_t col, first_row = ~0u;
};

// This lane's first 16 bytes of values. Each further 16 are a warp's width on.
template <typename Item, typename T, typename W>
__device__ __forceinline__ const Item* own_values(const char* tile) {
  const unsigned half = own_half() * (kStepDepth<T, W> / 2 * kValueBytesPerColumn<W>);
  return reinterpret_cast<const Item*>(tile + Tile<T, W>::value_offset(own_band(), half)) + own_lane();
}

template <typename T, bool kXByRows, typename W>
struct TensorCoreWarp : FragmentSums<T, kXByRows, kStepDepth<T, W>> {
  using X = typename TensorCoreWarp::X;
  static constexpr unsigned kHalfDepth = kStepDepth<T, W> / 2;
  static constexpr unsigned kPairs = kHalfDepth / kFragmentDepth<T>, kTiles = kPairs / 2;
  static constexpr unsigned kTileBytes = kTileDepth<T> * kMetadataBytesPerColumn;
  static_assert(kTiles == 1 || kTiles == kTilesPerMetadataLoad<T>, "one load holds the metadata");

  __device__ __forceinline__ void multiply(const char* tile, const char* x, unsigned) {
    const unsigned own_tile = own_half() * kTiles + metadata_tile<T>(own_lane()) % kTiles;
    const unsigned byte = own_tile * kTileBytes + metadata_slot<T>(own_lane()) * sizeof(Registers);
    const Registers metadata =
        *reinterpret_cast<const Registers*>(tile + Tile<T, W>::metadata_offset(own_band(), byte));
    const Registers* values = own_values<Registers, T, W>(tile);
#pragma unroll
    for (unsigned pair = 0; pair < kPairs; ++pair) {
      uint32_t b[2][4];
#pragma unroll
      for (unsigned across = 0; across < 2; across += X::kFragmentsPerLoad) {
        X::load_fragments(x, own_half() * kHalfDepth + pair * kFragmentDepth<T>, across * 8,
                          b + across);
      }
#pragma unroll
      for (unsigned down = 0; down < 2; ++down) {
        const unsigned fragment = 2 * pair + down;
        const Registers loaded = values[fragment * kLoadsPerFragmentPair<T, W> / 2 * kWarpSize];
        const Registers a = unpack_values<T, W>(loaded, down);
#pragma unroll
        for (unsigned across = 0; across < 2; ++across) {
          multiply_fragment<T>(this->sums[down][across], a, b[across], &metadata, fragment / 4,
                               fragment % 4);
        }
      }
    }
  }

  __device__ __forceinline__ void put(Total<T>* columns) const {
    this->put_scaled(columns, [](Total<T> sum) { return true_sum<T>(sum); });
  }
};

// A lane has a row. The warp's reads of X fall on the four rows of one group, so they broadcast.
template <typename T, bool kXByRows, typename W>
struct CudaCoreWarp {
  static constexpr unsigned kCols = 8, kDepth = kStepDepth<T, W>, kHalfDepth = kDepth / 2;
  // In f64, the two halves of a step share a word of masks.
  static constexpr unsigned kRunDepth = std::min(kHalfDepth, kMaskDepth);
  // Unpadded rows of f64 are 64 bytes apart, so a group's first and third would share banks.
  static constexpr unsigned kLinePadding = kXByRows && sizeof(T) == 8 ? kChunkBytes : 0;
  using X = XTile<T, kXByRows, kDepth, kCols, kThreads, false, kLinePadding>;
  using Values = Loaded<W, kPack<W>>;

  T sums[kCols] = {};

  template <unsigned kLive>
  __device__ __forceinline__ void multiply_columns(const char* tile, const char* x) {
#pragma unroll 1
    for (unsigned run = 0; run < kHalfDepth; run += kRunDepth) {
      const unsigned first = own_half() * kHalfDepth + run;
      const unsigned byte = (first / kMaskDepth * kWarpSize + own_lane()) * sizeof(uint32_t);
      const uint32_t masks =
          *reinterpret_cast<const uint32_t*>(tile + Tile<T, W>::metadata_offset(own_band(), byte));
      const uint32_t indices = indices_of_masks(masks >> first % kMaskDepth);
      const Values* own = own_values<Values, T, W>(tile) + run / 2 / kPack<W> * kWarpSize;
      const char* rows = x + X::offset(first, 0);
#pragma unroll
      for (unsigned pack = 0; pack < kRunDepth / 2 / kPack<W>; ++pack) {
        const Values values = own[pack * kWarpSize];
#pragma unroll
        for (unsigned item = 0; item < kPack<W>; ++item) {
          const unsigned kept = pack * kPack<W> + item;
          const char* row = rows + X::offset(kept / 2 * 4, 0) + X::offset(indices >> 2 * kept & 3, 0);
          const T value = values[item];
#pragma unroll
          for (unsigned col = 0; col < kLive; ++col) {
            sums[col] += value * *reinterpret_cast<const T*>(row + X::offset(0, col));
          }
        }
      }
    }
  }

  // Each product takes a shared load, so those of absent columns are worth skipping.
  __device__ __forceinline__ void multiply(const char* tile, const char* x, unsigned cols) {
    if (cols == 1) {
      multiply_columns<1>(tile, x);
    } else if (cols <= kCols / 2) {
      multiply_columns<kCols / 2>(tile, x);
    } else {
      multiply_columns<kCols>(tile, x);
    }
  }

  __device__ __forceinline__ void put(T* columns) const {
#pragma unroll
    for (unsigned col = 0; col < kCols; ++col) columns[col * kPitch + own_lane()] = sums[col];
  }
};

// With three stages on their way, one block on each multiprocessor keeps DRAM busy.
template <typename T, bool kXByRows, typename W = T>
using Kernel = Stream<T, Weights<T, W>,
                      std::conditional_t<kUsesTensorCores<T>, TensorCoreWarp<T, kXByRows, W>,
                                         CudaCoreWarp<T, kXByRows, W>>,
                      4>;

}  // namespace sparse::two_four::narrow
