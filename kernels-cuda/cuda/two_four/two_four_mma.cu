// Wide 2:4 products on sparse tensor cores. Each entry point is named
// two_four_mma_<tile of Y>[_8warps]_<rows or cols: how X lies>_<element type>.
//
// sass two_four_mma_*: HMMA\.SP\.16832\.F32 && LDGSTS\.E\.BYPASS.*\.128 && LDS\.128 && STG\.E\.64
// sass two_four_mma_*_rows_*: LDSM\.16\.MT88\.4
// sass two_four_mma_*_cols_*: LDSM\.16\.M88\.4
//
// dynamic-shared two_four_mma_128x64_*: 69632
// dynamic-shared two_four_mma_128x128_*: 76800
// dynamic-shared two_four_mma_256x128_*: 141312
// warps two_four_mma_*_8warps_*: 8

#include "two_four/mma_tiles.cuh"

using namespace sparse;
using namespace sparse::two_four;

template <typename T, bool kXByRows>
using Tiles128x64 = MmaTiles<T, kXByRows, 128, 64, 32, 4>;
template <typename T, bool kXByRows>
using Tiles128x128 = MmaTiles<T, kXByRows, 128, 128, 64, 3>;
// For the cards on which only one block of the others fits.
template <typename T, bool kXByRows>
using Tiles128x128_8warps = MmaTiles<T, kXByRows, 128, 128, 32, 3>;
template <typename T, bool kXByRows>
using Tiles256x128 = MmaTiles<T, kXByRows, 256, 128, 64, 4>;

#define ENTRY_POINT(tile, lines, T, by_rows, min_blocks)                                        \
  extern "C" __global__ void __launch_bounds__((Tiles##tile<T, by_rows>::kThreads), min_blocks) \
      two_four_mma_##tile##_##lines##_##T(const __grid_constant__ Args<T> args) {               \
    Tiles##tile<T, by_rows>::run(args);                                                         \
  }

#define ENTRY_POINTS(tile, min_blocks, shared_bytes)                  \
  static_assert(Tiles##tile<f16, true>::kSharedBytes == shared_bytes, \
                "the host and the lines above give this size");       \
  ENTRY_POINT(tile, rows, f16, true, min_blocks)                      \
  ENTRY_POINT(tile, cols, f16, false, min_blocks)                     \
  ENTRY_POINT(tile, rows, bf16, true, min_blocks)                     \
  ENTRY_POINT(tile, cols, bf16, false, min_blocks)

ENTRY_POINTS(128x64, 2, 69632)
ENTRY_POINTS(128x128, 2, 76800)
ENTRY_POINTS(128x128_8warps, 1, 76800)
ENTRY_POINTS(256x128, 1, 141312)
