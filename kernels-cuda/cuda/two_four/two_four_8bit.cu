// 2:4 products of i8 and e4m3 on sparse tensor cores. Each entry point is named
// two_four_8bit_<tile of Y>[_8warps]_<rows or cols: how X lies>_<element type>.
// two_four.cu prunes and packs these types, and adds up their splits.
//
// sass two_four_8bit_*_i8: IMMA\.SP\.16864\.S8\.S8 && LDGSTS\.E\.BYPASS.*\.128
// sass two_four_8bit_*_e4m3: HMMA\.SP\.16832\.F32 && LDGSTS\.E\.BYPASS.*\.128
// sass two_four_8bit_*_rows_*: LDSM\.16\.MT88\.4
// sass two_four_8bit_*_cols_i8: LDSM\.16\.M88\.4
// sass two_four_8bit_128x*: LDS\.128 && STG\.E\.128
//
// The round trips are those of an X that is copied a byte at a time.
// loop two_four_8bit_128x128_*_e4m3: HMMA, 970 instructions, 6 round trips
// loop two_four_8bit_128x128_*_e4m3@sm_80: HMMA, 970 instructions, 4 round trips
// loop two_four_8bit_128x128_*_e4m3@sm_90a: HMMA, 970 instructions, 4 round trips
//
// dynamic-shared two_four_8bit_128x64_*_i8: 73728
// dynamic-shared two_four_8bit_128x128_*_i8: 79872
// dynamic-shared two_four_8bit_128x64_*_e4m3: 37888
// dynamic-shared two_four_8bit_128x128_*_e4m3: 70656
// warps two_four_8bit_*_8warps_*: 8

#include "two_four/mma_tiles.cuh"

using namespace sparse;
using namespace sparse::two_four;

template <typename T, bool kXByRows>
using Tiles128x64 = MmaTiles<T, kXByRows, 128, 64, 32, 4>;
// A stage of e4m3 is half as deep as one of i8.
template <typename T, bool kXByRows>
using Tiles128x128 = MmaTiles<T, kXByRows, 128, 128, 64, std::is_same_v<T, i8> ? 3 : 5>;
template <typename T, bool kXByRows>
using Tiles128x128_8warps = MmaTiles<T, kXByRows, 128, 128, 32, 3>;

#define ENTRY_POINT(name, T, threads, min_blocks, ...)                   \
  extern "C" __global__ void __launch_bounds__(threads, min_blocks)      \
      two_four_8bit_##name##_##T(const __grid_constant__ Args<T> args) { \
    __VA_ARGS__(args);                                                   \
  }

#define TILES(tile, T, blocks, shared_bytes)                                                       \
  static_assert(Tiles##tile<T, true>::kSharedBytes == shared_bytes,                                \
                "the host and the lines above give this size");                                    \
  ENTRY_POINT(tile##_rows, T, (Tiles##tile<T, true>::kThreads), blocks, Tiles##tile<T, true>::run) \
  ENTRY_POINT(tile##_cols, T, (Tiles##tile<T, false>::kThreads), blocks, Tiles##tile<T, false>::run)

TILES(128x64, i8, 2, 73728)
TILES(128x128, i8, 2, 79872)
TILES(128x128_8warps, i8, 1, 79872)
TILES(128x64, e4m3, 2, 37888)
TILES(128x128, e4m3, 2, 70656)
