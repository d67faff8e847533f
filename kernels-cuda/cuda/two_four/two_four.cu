// 2:4 matrices: pruning, packing, and the products that have no file of their own. Each entry point
// is named two_four_<kernel>_<element type>. A product has one for X by rows, and one by columns.
//
// sass two_four_fma_*: LDGSTS\.E\.BYPASS.*\.128 && LDS\.128 && STG\.E\.128
// sass two_four_sum_splits_*: LDG\.E\.EF
// sass two_four_pack_values_*: STG\.E\.128
// sass two_four_pack_values_*f16: LDG\.E\.CONSTANT
// sass two_four_pack_values_i8: LDG\.E\.CONSTANT
// sass two_four_pack_values_f32: LDG\.E\.128
// sass two_four_pack_values_f64: LDG\.E\.128
// sass two_four_pack_metadata_*: STG
// sass two_four_prune_*: LDG\.E(\.64|\.128)?\.CONSTANT && SHFL\.BFLY
// sass two_four_prune_*f*: LDG\.E\.(64|128)\.CONSTANT
//
// The products must be predicated. The epilogue has such an FMA too, but reuses no operand in it:
// sass two_four_fma_*_f64@sm_80: @!?P\d +DFMA .*\.reuse
// sass two_four_fma_*_f64@sm_90a: @!?P\d +DFMA .*\.reuse
// sass two_four_fma_*: @!?P\d +[FD]FMA
// loop two_four_fma_*_f32: @!?P\d +FFMA .*\.reuse, 660 instructions, 0 round trips
//
// dynamic-shared two_four_fma_*_f32: 75264
// dynamic-shared two_four_fma_*_f64: 99840

#include "two_four/fma_tiles.cuh"
#include "two_four/pack.cuh"
#include "two_four/prune.cuh"
#include "two_four/sum_splits.cuh"

using namespace sparse;
using namespace sparse::two_four;

static_assert(FmaTiles<f32, true>::kSharedBytes == 75264 &&
                  FmaTiles<f64, true>::kSharedBytes == 99840,
              "the host and the lines above give these sizes");

#define ENTRY_POINT(name, T, Argument, threads, min_blocks, ...)        \
  extern "C" __global__ void __launch_bounds__(threads, min_blocks)     \
      two_four_##name##_##T(const __grid_constant__ Argument<T> args) { \
    __VA_ARGS__(args);                                                  \
  }

#define SUPPORT_ENTRY_POINTS(T)                                                 \
  ENTRY_POINT(sum_splits, T, Args, sum_splits::kThreads, 4, sum_splits::run)    \
  ENTRY_POINT(pack_values, T, pack::Args, pack::kThreads, 12, pack::values)     \
  ENTRY_POINT(pack_metadata, T, pack::Args, pack::kThreads, 12, pack::metadata) \
  ENTRY_POINT(prune, T, prune::Args, prune::kThreads, 6, prune::run)

#define FMA_ENTRY_POINT(lines, T, by_rows, min_blocks)                           \
  ENTRY_POINT(fma_##lines, T, Args, (FmaTiles<T, by_rows>::kThreads), min_blocks, \
              FmaTiles<T, by_rows>::run)

SUPPORT_ENTRY_POINTS(f64)
SUPPORT_ENTRY_POINTS(f32)
SUPPORT_ENTRY_POINTS(f16)
SUPPORT_ENTRY_POINTS(bf16)
SUPPORT_ENTRY_POINTS(i8)
SUPPORT_ENTRY_POINTS(e4m3)
ENTRY_POINT(prune, i32, prune::Args, prune::kThreads, 6, prune::run)
FMA_ENTRY_POINT(rows, f64, true, 1)
FMA_ENTRY_POINT(cols, f64, false, 1)
FMA_ENTRY_POINT(rows, f32, true, 2)
FMA_ENTRY_POINT(cols, f32, false, 2)
