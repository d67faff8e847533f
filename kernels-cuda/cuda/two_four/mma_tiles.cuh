// Y = A X with its epilogue, for 2:4 A in 16 or 8 bits, on sparse tensor cores. X is of T,
// and A of W: the same, or i8 against 16 bits.
//
// Suits    operands of more than 16 columns.
// Layout   a block computes kRows x kCols of Y, and each warp 64 x kWarpCols of that. A is already
//          in fragment order, so plain 16-byte loads fetch it from shared memory. X needs ldmatrix,
//          which transposes it if it lies by rows.
// Assumes  `a` was packed by pack.cuh; `Args` describes X and Y truly; they are disjoint.
// Numerics f32 sums, or exact i32 ones for i8, along A's columns. Padding meets only zeros;
//          beta == 0 never reads y.
// Launch   one block per tile of Y, by splits; kSharedBytes of dynamic shared memory.
#pragma once

#include <algorithm>

#include "ptx/shared_memory.cuh"
#include "two_four/fragment.cuh"
#include "two_four/ring.cuh"
#include "two_four/sum_tile.cuh"

namespace sparse::two_four {

template <typename T, bool kXByRows, unsigned kRows, unsigned kCols, unsigned kWarpCols,
          unsigned kStages, typename W = T>
struct MmaTiles {
  static constexpr unsigned kWarpRows = 2 * kBandRows;
  static constexpr unsigned kWarpsAcross = kCols / kWarpCols;
  static constexpr unsigned kThreads = kRows / kWarpRows * kWarpsAcross * kWarpSize;

  // A warp's fragments. A slice multiplies one fragment of X by all kDown fragments of A.
  static constexpr unsigned kDown = kWarpRows / kFragmentRows;
  static constexpr unsigned kAcross = kWarpCols / 8;
  static constexpr unsigned kSlices = 2 * kAcross;

  using Sum = Total<T>;
  using Weights = WeightTile<T, W, kRows, kTileDepth<T>, kThreads>;
  using X = XTile<T, kXByRows, kTileDepth<T>, kCols, kThreads, true>;
  using Stages = Ring<T, Weights, X, kTileDepth<T>, kStages>;
  using Output = SumTile<T, kRows, kCols, kThreads>;
  static constexpr size_t kSharedBytes =
      std::max(size_t{Stages::kBytes}, sizeof(typename Output::Memory));

  // X's fragments take turns in kHeld sets of registers. They are loaded kAhead slices before their
  // use, even across the end of a stage.
  static constexpr unsigned kHeld = 4;
  static constexpr unsigned kAhead = kHeld - X::kFragmentsPerLoad;
  static_assert(kAhead < kAcross && kSlices % kHeld == 0, "a register would be reused early");

  static __device__ __forceinline__ unsigned lane() { return threadIdx.x % kWarpSize; }

  static __device__ __forceinline__ unsigned warp_band() {
    return threadIdx.x / kWarpSize / kWarpsAcross * 2;
  }

  static __device__ __forceinline__ unsigned warp_col() {
    return threadIdx.x / kWarpSize % kWarpsAcross * kWarpCols;
  }

  // `half` picks the first or the second half of the stage's columns.
  static __device__ __forceinline__ void load_a(const char* tile, unsigned half,
                                                Registers (&a)[kDown]) {
    const auto* own = reinterpret_cast<const Registers*>(tile) + lane();
#pragma unroll
    for (unsigned down = 0; down < kDown; ++down) {
      const unsigned band_start = Weights::value_offset(warp_band() + down / 2, 0);
      const unsigned load = (2 * half + down % 2) * kLoadsPerFragmentPair<T, W> / 2;
      a[down] =
          unpack_values<T, W>(own[band_start / sizeof(Registers) + load * kWarpSize], down % 2);
    }
  }

  // That of the warp's two bands, as tiles 0 and 1.
  struct Metadata {
    Registers loads[2 / kTilesPerMetadataLoad<T>];
  };

  static __device__ __forceinline__ Metadata load_metadata(const char* tile) {
    unsigned band = warp_band() + metadata_tile<T>(lane());
    const unsigned byte = metadata_slot<T>(lane()) * sizeof(Registers);
    Metadata metadata;
#pragma unroll
    for (Registers& load : metadata.loads) {
      load = *reinterpret_cast<const Registers*>(tile + Weights::metadata_offset(band++, byte));
    }
    return metadata;
  }

  static __device__ __forceinline__ void load_x(const char* tile, unsigned slice,
                                                uint32_t (&b)[kHeld][4]) {
    if (slice % X::kFragmentsPerLoad != 0) return;
    const unsigned row = slice / kAcross * kFragmentDepth<T>;
    X::load_fragments(tile, row, warp_col() + slice % kAcross * 8, b + slice % kHeld);
  }

  struct Fragments {
    Metadata metadata;
    Registers a[2][kDown];
    uint32_t b[kHeld][4];
  };

  // Takes the fragments of the stage's first slices, and leaves those of the next stage.
  template <bool kNextIsWhole>
  static __device__ __forceinline__ void add_stage(Stages& stages, Fragments& held,
                                                   Sum (&sums)[kDown][kAcross][4]) {
    const Metadata metadata = held.metadata;
#pragma unroll
    for (unsigned slice = 0; slice < kSlices; ++slice) {
      const unsigned coming = (slice + kAhead) % kSlices, half = slice / kAcross;
      if (coming == 0) {
        stages.advance();
        held.metadata = load_metadata(stages.weights());
      }
      if (coming % kAcross == 0) {
        load_a(stages.weights(), coming / kAcross, held.a[coming / kAcross]);
      }
      load_x(stages.x(), coming, held.b);
#pragma unroll
      for (unsigned down = 0; down < kDown; ++down) {
        multiply_fragment<T>(sums[down][slice % kAcross], held.a[half][down], held.b[slice % kHeld],
                             metadata.loads, down / 2, 2 * half + down % 2);
      }
      if (slice == 0) kNextIsWhole ? stages.fill_whole() : stages.fill();
    }
  }

  static __device__ __forceinline__ void multiply(Stages& stages,
                                                  Sum (&sums)[kDown][kAcross][4]) {
    Fragments held;
    held.metadata = load_metadata(stages.weights());
    load_a(stages.weights(), 0, held.a[0]);
#pragma unroll
    for (unsigned slice = 0; slice < kAhead; ++slice) load_x(stages.x(), slice, held.b);
#pragma unroll 1
    while (stages.is_next_whole()) add_stage<true>(stages, held, sums);
#pragma unroll 1
    while (!stages.is_past_end()) add_stage<false>(stages, held, sums);
  }

  static __device__ __forceinline__ void put(const Output& output, bool by_rows,
                                             const Sum (&sums)[kDown][kAcross][4]) {
    const unsigned lane_col = lane() % 4 * 2 * X::kFragmentsPerLoad;
    Sum* first = output.at(warp_band() * kBandRows + lane() / 4, warp_col() + lane_col);
    const auto each_pair = [&](auto store) {
#pragma unroll
      for (unsigned row = 0; row < kWarpRows; row += 8) {
        const auto& fragments = sums[row / kFragmentRows];
        const unsigned r = row / 8 % 2 * 2;
#pragma unroll
        for (unsigned across = 0; across < kAcross; ++across) {
          if constexpr (X::kInterleaves) {
            const unsigned even = across / 2 * 2, second = across % 2;
            store(row, even * 8 + second * 2, true_sum<T>(fragments[even][r + second]),
                  true_sum<T>(fragments[even + 1][r + second]));
          } else {
            store(row, across * 8, true_sum<T>(fragments[across][r]),
                  true_sum<T>(fragments[across][r + 1]));
          }
        }
      }
    };
    if (by_rows) {
      each_pair([&](unsigned row, unsigned col, Sum left, Sum right) {
        *reinterpret_cast<Pack<Sum, 2>*>(first + row * Output::kRowPitch + col) = {left, right};
      });
    } else {
      each_pair([&](unsigned row, unsigned col, Sum left, Sum right) {
        first[col * Output::kColPitch + row] = left;
        first[(col + 1) * Output::kColPitch + row] = right;
      });
    }
  }

  static __device__ __forceinline__ void run(const Args<T>& args) {
    __builtin_assume(threadIdx.x < kThreads);
    if (args.operands.is_gated_off()) return;
    char* shared = ptx::dynamic_shared<char>();
    const Region region = region_of_block<kRows, kCols, 2048 / kRows>(args);
    Stages stages(args, region, shared);
    Sum sums[kDown][kAcross][4] = {};
    multiply(stages, sums);
    __syncthreads();
    const Output output(args, region, shared);
    put(output, args.y_by_rows, sums);
    output.write();
  }
};

}  // namespace sparse::two_four
