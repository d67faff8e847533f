// Block-sparse products whose matrix is narrower than X. Each entry point is named
// blocks_mixed_<kernel>_<type of the matrix>_<type of X>. blocks.cu packs for them, and joins
// their parts.
//
// sass blocks_mixed_general_*: FFMA && SHFL\.BFLY
// sass blocks_mixed_general_*f16_f32: LDG\.E\.64\.CONSTANT
// sass blocks_mixed_spmv_*: LDG\.E\.EF && SHFL\.BFLY
// sass blocks_mixed_spmv_4_*: LDG\.E\.EF\.128
// sass blocks_mixed_spmv_6_*: LDG\.E\.EF\.128
// loop blocks_mixed_general_*: LDG\.E.*\.CONSTANT, 320 instructions, 1 round trip
// loop blocks_mixed_spmv_?_column_*: LDG\.E\.EF, 400 instructions, 1 round trip
// loop blocks_mixed_spmv_?_panel_*: LDG\.E\.EF, 900 instructions, 1 round trip

#include "blocks/general.cuh"
#include "blocks/spmv.cuh"

using namespace sparse;
using namespace sparse::blocks;

#define PRODUCT(name, W, T, kernel, min_blocks, ...)                         \
  extern "C" __global__ void __launch_bounds__(kernel::kThreads, min_blocks) \
      blocks_mixed_##name##_##W##_##T(kernel::Args<T, W> args) {             \
    if (!args.job.operands.is_gated_off()) kernel::run<__VA_ARGS__>(args);   \
  }

#define SPMV_FORM(name, W, T, ...) \
  PRODUCT(spmv_##name, W, T, spmv, (spmv::Block<__VA_ARGS__>::kMinBlocks), __VA_ARGS__)

#define SPMV(W, T, size)                        \
  SPMV_FORM(size##_column, W, T, T, size, 1, W) \
  SPMV_FORM(size##_panel, W, T, T, size, kPanelColumns, W)

#define ENTRY_POINTS(W, T)                                \
  SPMV(W, T, 2) SPMV(W, T, 3) SPMV(W, T, 4) SPMV(W, T, 6) \
  PRODUCT(general, W, T, general, general::kMinBlocks, T, W)

ENTRY_POINTS(f16, f32)
ENTRY_POINTS(bf16, f32)
ENTRY_POINTS(i8, f16)
ENTRY_POINTS(i8, bf16)
ENTRY_POINTS(i8, f32)
