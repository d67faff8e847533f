// What distinguishes one product kernel from another, and what follows from that.
#pragma once

#include "ptx/mbarrier.cuh"
#include "wgmma/pieces.cuh"

namespace sparse::wgmma {

constexpr unsigned kConsumers = 2;
constexpr unsigned kThreads = (1 + kConsumers) * kWarpgroupSize;
// All that a block can have.
constexpr unsigned kSharedBytes = 227 * 1024;
// What each consumer's results pass through on their way to Y.
constexpr unsigned kOutboxBytes = 8192;

enum class Method { kTwoFour, kTwoFourFromRegisters, kTwoFourInTurns, kBlocks };

// A block computes kTileRows x kTileCols of Y. The blocks of a cluster take tiles one above the
// other, and each fetches a share of their X for all.
template <typename T, Method kMethod, unsigned kTileRows, unsigned kTileCols, unsigned kBlocks>
struct Form {
  using Element = T;
  static constexpr bool kIsTwoFour = kMethod != Method::kBlocks;
  static constexpr bool kHasAInRegisters = kMethod == Method::kTwoFourFromRegisters;
  static constexpr unsigned kRows = kTileRows, kCols = kTileCols, kCluster = kBlocks;
  static_assert(kIsTwoFour || kCluster == 1, "block rows read different rows of X");

  // The consumers take whole tiles in turns, so that one multiplies while the other stores. Or else
  // they halve each tile: its rows, or its columns if there is only one band.
  static constexpr bool kTakesTurns = kMethod == Method::kTwoFourInTurns;
  static constexpr unsigned kSharers = kTakesTurns ? 1 : kConsumers;
  static constexpr bool kIsSideBySide = kRows == kBandRows && !kTakesTurns;
  static constexpr unsigned kOwnBands = kIsSideBySide ? 1 : kRows / kBandRows / kSharers;
  static constexpr unsigned kOwnCols = kIsSideBySide ? kCols / kConsumers : kCols;
  using Sums = Total<T>[kOwnBands][kOwnCols / 2];
  // Its sums leave the epilogue few registers.
  static constexpr bool kIsLargest = sizeof(Sums) > 128 * sizeof(f32);

  // A stage holds one step of both operands.
  using A = Piece<T, kIsTwoFour>;
  static constexpr unsigned kABytes = kRows / kBandRows * A::kBytes;
  static constexpr unsigned kXBytes = kCols * kStepBytes;
  static constexpr unsigned kStages = (kSharedBytes - kConsumers * kOutboxBytes) /
                                      (kABytes + kXBytes + 2 * sizeof(ptx::Mbarrier));
  static_assert(kStages >= 4, "consumers hold two stages, and the rest hide the latency");

  // Starts at a multiple of 1024 bytes, as does each stage of X. Those of A start a swizzle pattern.
  struct Shared {
    char x[kStages][kXBytes];
    char a[kStages][kABytes];
    char outboxes[kConsumers][kOutboxBytes];
    ptx::Mbarrier full[kStages];
    ptx::Mbarrier empty[kStages];
  };
  static_assert(sizeof(Shared) <= kSharedBytes && kXBytes % 1024 == 0);
};

// X by rows arrives in slabs of this many columns by one step.
constexpr unsigned kSlabCols = 64;
constexpr unsigned kSlabBytes = kSlabCols * kStepBytes;

}  // namespace sparse::wgmma
