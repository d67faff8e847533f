// The one thread that fills the ring: A by a plain bulk copy, and X through its tensor map.
#pragma once

#include "wgmma/ring.cuh"
#include "wgmma/tiles.cuh"

namespace sparse::wgmma {

// Fetches this block's share of a stage of X, for the whole cluster.
template <typename F>
__device__ __forceinline__ void fetch_x(const Args<typename F::Element>& args, char* stage,
                                        uint32_t first_row, uint32_t first_col,
                                        ptx::Mbarrier* full) {
  const unsigned rank = blockIdx.x % F::kCluster;
  const auto fetch_box = [&](char* to, uint32_t along_line, uint32_t line) {
    if constexpr (F::kCluster > 1) {
      ptx::tma_load_2d_multicast(to, &args.x, along_line, line, full, (1 << F::kCluster) - 1);
    } else {
      ptx::tma_load_2d(to, &args.x, along_line, line, full);
    }
  };
  if (sizeof(typename F::Element) == 2 && args.x_by_rows) {
    const unsigned row = rank * (F::A::kDepth / F::kCluster);
#pragma unroll 1
    for (unsigned slab = 0; slab < F::kCols / kSlabCols; ++slab) {
      fetch_box(stage + slab * kSlabBytes + row * kStepBytes, first_col + slab * kSlabCols,
                first_row + row);
    }
  } else {
    const unsigned col = rank * (F::kCols / F::kCluster);
    fetch_box(stage + col * kStepBytes, first_row, first_col + col);
  }
}

template <typename F>
__device__ __forceinline__ const char* first_piece(const Args<typename F::Element>& args,
                                                   const Tile& tile) {
  if constexpr (F::kIsTwoFour) {
    const uint32_t band = (tile.first_row < args.rows ? tile.first_row : 0) / kBandRows;
    const uint64_t step = uint64_t{band / kPanelBands} * args.shares.steps + tile.first_step;
    return args.pieces + (step * kPanelBands + band % kPanelBands) * F::A::kBytes;
  } else {
    return args.pieces + uint64_t{tile.first_step} * F::kABytes;
  }
}

template <typename F>
__device__ __forceinline__ void produce(const Args<typename F::Element>& args,
                                        typename F::Shared& shared) {
  constexpr unsigned kStepPitch = F::kIsTwoFour ? kPanelBands * F::A::kBytes : F::kABytes;
  Ring<F> ring(shared);
  Tiles<F> tiles(args);
  for (Tile tile; tiles.next(tile);) {
    const auto column_of = [&](uint32_t step) {
      return F::kIsTwoFour ? step * F::A::kDepth : load_cached(args.step_columns + step);
    };
    const char* pieces = first_piece<F>(args, tile);
    const uint32_t end = tile.first_step + tile.steps;
    uint32_t column = column_of(tile.first_step);
#pragma unroll 1
    for (uint32_t step = tile.first_step; step < end; ++step, pieces += kStepPitch) {
      // Only a loaded column is worth a register, of which the producer has few.
      if (F::kIsTwoFour) column = column_of(step);
      const uint32_t next_column = column_of(step + 1);
      const unsigned stage = ring.take_empty();
      ptx::Mbarrier* full = &shared.full[stage];
      // A box counts whole, even where it lies outside X. So does a peer's.
      ptx::mbarrier_arrive_expect_tx(full, F::kABytes + F::kXBytes);
      fetch_x<F>(args, shared.x[stage], column, tile.first_col, full);
      ptx::bulk_load(shared.a[stage], pieces, F::kABytes, full);
      column = next_column;
    }
  }
  ring.close();
}

}  // namespace sparse::wgmma
