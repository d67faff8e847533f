// Block-sparse products with a wide X. Each entry point is named
// blocks_grouped_<block size>_<layout of the tile of X>_<element type>.
//
// sass blocks_grouped_*: LDGSTS\.E\.BYPASS.*\.128
// sass blocks_grouped_*f16: HMMA && STG\.E\.64
// sass blocks_grouped_*_rows_*f16: LDSM\.16\.MT88\.4
// sass blocks_grouped_8_cols_*f16: LDSM\.16\.M88\.4
// sass blocks_grouped_??_*f16: LDSM\.16\.M88\.4 && HMMA\.16816
// sass blocks_grouped_*_f32: LDS\.128 && FFMA && STG\.E\.128
// loop blocks_grouped_*f16: HMMA, 56 instructions, 0 round trips
// dynamic-shared blocks_grouped_?_*: 101376
// dynamic-shared blocks_grouped_16_*f16: 101376
// dynamic-shared blocks_grouped_??_*f32: 46080
// dynamic-shared blocks_grouped_32_*f16: 73824
// dynamic-shared blocks_grouped_64_*f16: 73824
// warps blocks_grouped_*: 8

#include "blocks/grouped.cuh"

using namespace sparse;
using namespace sparse::blocks;

#define ENTRY_POINT(T, block, layout, by_rows)                                          \
  extern "C" __global__ void __launch_bounds__(Tile<T, block, by_rows>::kThreads,       \
                                               Tile<T, block, by_rows>::kMinBlocks)     \
      blocks_grouped_##block##_##layout##_##T(grouped::Args<T> args) {                  \
    if (!args.job.operands.is_gated_off()) grouped::run<Tile<T, block, by_rows>>(args); \
  }

#define LAYOUTS(T, block) ENTRY_POINT(T, block, rows, true) ENTRY_POINT(T, block, cols, false)
#define ENTRY_POINTS(T) LAYOUTS(T, 4) LAYOUTS(T, 8) LAYOUTS(T, 16) LAYOUTS(T, 32) LAYOUTS(T, 64)

ENTRY_POINTS(f32)
ENTRY_POINTS(f16)
ENTRY_POINTS(bf16)
