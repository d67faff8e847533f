// 2:4 products whose weights are narrower than X. Each entry point is named
// two_four_mixed_<kernel>_<type of the weights>_<type of X>. two_four.cu packs their metadata and
// adds up their splits, which depend only on X's type.
//
// sass two_four_mixed_128x*: HMMA\.SP\.16832\.F32 && LDGSTS\.E\.BYPASS.*\.128 && LDSM\.16\.MT?88\.4
// sass two_four_mixed_fma_*: LDGSTS\.E\.BYPASS.*\.128 && LDS\.128 && STG\.E\.128
// sass two_four_mixed_pack_values_*: STG\.E\.128
//
// loop two_four_mixed_fma_cols_*: @!?P\d +FFMA .*\.reuse, 620 instructions, 0 round trips
//
// For sm_90a, ptxas moves many of the sums between registers in each turn of this loop:
// loop two_four_mixed_fma_rows_*: @!?P\d +FFMA .*\.reuse, 750 instructions, 0 round trips
//
// warps two_four_mixed_*_8warps_*: 8
//
// dynamic-shared two_four_mixed_fma_*: 70656
// dynamic-shared two_four_mixed_128x64_*: 53248
// dynamic-shared two_four_mixed_128x128_*: 70656

#include "two_four/fma_tiles.cuh"
#include "two_four/mma_tiles.cuh"
#include "two_four/pack.cuh"

using namespace sparse;
using namespace sparse::two_four;

template <typename T, bool kXByRows, typename W>
using Tiles128x64 = MmaTiles<T, kXByRows, 128, 64, 32, 4, W>;
template <typename T, bool kXByRows, typename W>
using Tiles128x128 = MmaTiles<T, kXByRows, 128, 128, 64, 3, W>;
template <typename T, bool kXByRows, typename W>
using Tiles128x128_8warps = MmaTiles<T, kXByRows, 128, 128, 32, 3, W>;

#define ENTRY_POINT(name, W, T, Argument, threads, min_blocks, ...)                 \
  extern "C" __global__ void __launch_bounds__(threads, min_blocks)                 \
      two_four_mixed_##name##_##W##_##T(const __grid_constant__ Argument<T> args) { \
    __VA_ARGS__(args);                                                              \
  }

#define EVERY_PAIR(W, T) \
  ENTRY_POINT(pack_values, W, T, pack::Args, pack::kThreads, 12, pack::values<T, W>)

#define LINES(name, Tiles, W, T, by_rows)                         \
  ENTRY_POINT(name, W, T, Args, (Tiles<T, by_rows, W>::kThreads), \
              (256 / Tiles<T, by_rows, W>::kThreads), Tiles<T, by_rows, W>::run)

#define TILES(name, Tiles, W, T, shared_bytes)                   \
  static_assert(Tiles<T, true, W>::kSharedBytes == shared_bytes, \
                "the host and the lines above give this size");  \
  LINES(name##_rows, Tiles, W, T, true) LINES(name##_cols, Tiles, W, T, false)

#define AGAINST_F32(W) EVERY_PAIR(W, f32) TILES(fma, FmaTiles, W, f32, 70656)
#define I8_AGAINST(T)                        \
  EVERY_PAIR(i8, T)                          \
  TILES(128x64, Tiles128x64, i8, T, 53248)   \
  TILES(128x128, Tiles128x128, i8, T, 70656) \
  TILES(128x128_8warps, Tiles128x128_8warps, i8, T, 70656)

AGAINST_F32(f16)
AGAINST_F32(bf16)
AGAINST_F32(i8)
I8_AGAINST(f16)
I8_AGAINST(bf16)
