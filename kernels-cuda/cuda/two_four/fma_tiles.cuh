// Y = A X with its epilogue, for 2:4 A of W and an X of T, which is f32 or f64, on CUDA cores.
//
// Suits    operands of more than a few dozen columns.
// Layout   a block computes 128 rows by 512 bytes of Y, and each thread 8 of the rows. A thread
//          holds all four rows of X that a group could use, and predicates its products on the
//          mask, so it issues as many as a dense kernel. Fetching only the kept rows would need a
//          shared load for every product, which is slower still.
// Assumes  `a` was packed by pack.cuh; `Args` describes X and Y truly; they are disjoint.
// Numerics sums in column order. Dropped positions never meet X; beta == 0 never reads y.
// Launch   one block per tile of Y, by splits; kSharedBytes of dynamic shared memory.
#pragma once

#include <algorithm>

#include "common/loaded.cuh"
#include "ptx/predicated.cuh"
#include "ptx/shared_memory.cuh"
#include "two_four/ring.cuh"
#include "two_four/sum_tile.cuh"

namespace sparse::two_four {

template <typename T, bool kXByRows, typename W = T>
struct FmaTiles {
  // Choosing a row's weights takes six instructions, which 16 columns outweigh. In f64 they fit
  // between the products, which issue at half the rate or less.
  static constexpr unsigned kOwnRows = 8;
  static constexpr unsigned kOwnCols = sizeof(T) == 4 ? 16 : 4;
  static constexpr unsigned kRows = 128, kCols = 512 / sizeof(T);
  static constexpr unsigned kDown = kRows / kOwnRows, kAcross = kCols / kOwnCols;
  static constexpr unsigned kThreads = kDown * kAcross;

  using Weights = WeightTile<T, W, kRows, kMaskDepth, kThreads>;
  using X = XTile<T, kXByRows, kMaskDepth, kCols, kThreads, !kXByRows>;
  using Stages = Ring<T, Weights, X, kMaskDepth, 3>;
  using Output = SumTile<T, kRows, kCols, kThreads>;
  static constexpr size_t kSharedBytes =
      std::max(size_t{Stages::kBytes}, sizeof(typename Output::Memory));

  static __device__ __forceinline__ unsigned band_of(unsigned own) {
    return own * kDown / kBandRows;
  }

  static __device__ __forceinline__ unsigned row_in_band(unsigned own) {
    return own * kDown % kBandRows + threadIdx.x / kAcross;
  }

  // Adjacent threads read adjacent packs of a row, or the same pack of adjacent columns.
  static __device__ __forceinline__ unsigned col_of(unsigned own) {
    constexpr unsigned kRun = kXByRows ? kPack<T> : 1;
    return (own / kRun * kAcross + threadIdx.x % kAcross) * kRun + own % kRun;
  }

  static __device__ __forceinline__ void load_x(const char* tile, unsigned group,
                                                T (&x)[4][kOwnCols]) {
#pragma unroll
    for (unsigned position = 0; position < 4; position += kXByRows ? 1 : kPack<T>) {
#pragma unroll
      for (unsigned col = 0; col < kOwnCols; col += kXByRows ? kPack<T> : 1) {
        const char* first = tile + X::offset(4 * group + position, col_of(col));
        const auto pack = *reinterpret_cast<const Pack<T, kPack<T>>*>(first);
#pragma unroll
        for (unsigned item = 0; item < kPack<T>; ++item) {
          (kXByRows ? x[position][col + item] : x[position + item][col]) = pack.items[item];
        }
      }
    }
  }

  static __device__ __forceinline__ void add_stage(const Stages& stages,
                                                   T (&sums)[kOwnRows][kOwnCols]) {
    uint32_t masks[kOwnRows];
#pragma unroll
    for (unsigned row = 0; row < kOwnRows; ++row) {
      const unsigned offset = Weights::metadata_offset(band_of(row), row_in_band(row) * 4);
      masks[row] = *reinterpret_cast<const uint32_t*>(stages.weights() + offset);
    }
#pragma unroll 1
    for (unsigned group = 0; group < kMaskDepth / 4; ++group) {
      T x[4][kOwnCols];
      load_x(stages.x(), group, x);
      const unsigned byte = 2 * group * sizeof(W);
      const char* pairs =
          stages.weights() + byte / kChunkBytes * kBandRows * kChunkBytes + byte % kChunkBytes;
#pragma unroll
      for (unsigned row = 0; row < kOwnRows; ++row) {
        const unsigned offset = Weights::value_offset(band_of(row), row_in_band(row) * kChunkBytes);
        const auto pair = *reinterpret_cast<const Loaded<W, 2>*>(pairs + offset);
        const T lower = pair[0], upper = pair[1];
        const uint32_t mask = masks[row];
        const T weights[] = {lower, mask & 1 ? upper : lower, mask & 8 ? lower : upper, upper};
#pragma unroll
        for (unsigned position = 0; position < 4; ++position) {
          ptx::add_products_if(mask & 1 << position, sums[row], weights[position], x[position]);
        }
        masks[row] >>= 4;
      }
    }
  }

  static __device__ __forceinline__ void run(const Args<T>& args) {
    __builtin_assume(threadIdx.x < kThreads);
    if (args.operands.is_gated_off()) return;
    char* shared = ptx::dynamic_shared<char>();
    const Region region = region_of_block<kRows, kCols, 16>(args);
    Stages stages(args, region, shared);
    T sums[kOwnRows][kOwnCols] = {};
#pragma unroll 1
    while (!stages.is_past_end()) {
      stages.fill();
      add_stage(stages, sums);
      stages.advance();
    }
    const Output output(args, region, shared);
#pragma unroll
    for (unsigned row = 0; row < kOwnRows; ++row) {
#pragma unroll
      for (unsigned col = 0; col < kOwnCols; ++col) {
        *output.at(band_of(row) * kBandRows + row_in_band(row), col_of(col)) = sums[row][col];
      }
    }
    output.write();
  }
};

}  // namespace sparse::two_four
