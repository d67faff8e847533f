// Block-sparse products without shared tiles, and the kernels that serve every block product.
// Each entry point is named blocks_<kernel>_<element type>.
//
// sass blocks_narrow_*f16: HMMA\.16816
// sass blocks_narrow_4_*f16: LDG\.E\.EF\.64 && LDG\.E\.64\.CONSTANT
// sass blocks_narrow_8_*f16: LDG\.E\.EF\.128 && LDG\.E\.128\.CONSTANT
// sass blocks_narrow_16_*f16: LDG\.E\.EF\.128 && LDG\.E\.128\.CONSTANT
// sass blocks_narrow_*_f32: LDG\.E.*\.128 && FFMA && SHFL\.BFLY
// sass blocks_general_*: [DF]FMA && SHFL\.BFLY
// sass blocks_general_f32: LDG\.E\.128\.CONSTANT
// sass blocks_general_*f16: LDG\.E\.64\.CONSTANT
// sass blocks_spmv_*: LDG\.E\.EF\.(64|128) && SHFL\.BFLY
// sass blocks_spmv_*_f64: LDG\.E\.EF\.128
// sass blocks_spmv_*_f32: LDG\.E\.EF\.128
// sass blocks_spmv_4_column_f32: LDG\.E\.128\.CONSTANT
// sass blocks_sum_parts_*: LDG\.E\.EF
// sass blocks_repack_*: LDG && STG
// loop blocks_narrow_*f16: HMMA, 190 instructions, 1 round trip
// loop blocks_narrow_*_f32: LDG\.E.*\.128, 380 instructions, 1 round trip
// loop blocks_general_*: LDG\.E.*\.CONSTANT, 300 instructions, 1 round trip
// loop blocks_spmv_?_column_*f16: LDG\.E\.EF, 170 instructions, 1 round trip
// loop blocks_spmv_?_column_f32: LDG\.E\.EF, 115 instructions, 1 round trip
// loop blocks_spmv_?_column_f64: LDG\.E\.EF, 125 instructions, 1 round trip
// loop blocks_spmv_?_panel_*: LDG\.E\.EF, 420 instructions, 1 round trip

#include "blocks/general.cuh"
#include "blocks/narrow.cuh"
#include "blocks/narrow_single.cuh"
#include "blocks/repack.cuh"
#include "blocks/spmv.cuh"
#include "blocks/sum_parts.cuh"

using namespace sparse;
using namespace sparse::blocks;

#define PRODUCT(name, T, kernel, threads, ...)                                      \
  extern "C" __global__ void __launch_bounds__(kernel::threads, kernel::kMinBlocks) \
      blocks_##name##_##T(kernel::Args<T> args) {                                   \
    if (!args.job.operands.is_gated_off()) kernel::run<__VA_ARGS__>(args);          \
  }

#define SPMV_FORM(name, T, ...)                                            \
  extern "C" __global__ void                                               \
  __launch_bounds__(spmv::kThreads, spmv::Block<__VA_ARGS__>::kMinBlocks)  \
      blocks_spmv_##name##_##T(spmv::Args<T> args) {                       \
    if (!args.job.operands.is_gated_off()) spmv::run<__VA_ARGS__>(args);   \
  }

#define SPMV(T, size) \
  SPMV_FORM(size##_column, T, T, size, 1) SPMV_FORM(size##_panel, T, T, size, kPanelColumns)

#define REPACK(T)                                                                    \
  extern "C" __global__ void __launch_bounds__(repack::kThreads, repack::kMinBlocks) \
      blocks_repack_##T(repack::Args<T> args) {                                      \
    repack::run<T>(args);                                                            \
  }

#define EVERY_TYPE(T)                           \
  SPMV(T, 2) SPMV(T, 3) SPMV(T, 4) SPMV(T, 6)   \
  PRODUCT(general, T, general, kThreads, T)     \
  PRODUCT(sum_parts, T, sum_parts, kThreads, T) \
  REPACK(T)

#define SIXTEEN_BIT(T)                              \
  PRODUCT(narrow_4, T, narrow_x, kMaxThreads, T, 4) \
  PRODUCT(narrow_8, T, narrow_x, kMaxThreads, T, 8) \
  PRODUCT(narrow_16, T, narrow_x, kMaxThreads, T, 16)

EVERY_TYPE(f64)
EVERY_TYPE(f32)
EVERY_TYPE(f16)
EVERY_TYPE(bf16)
SIXTEEN_BIT(f16)
SIXTEEN_BIT(bf16)
PRODUCT(narrow_4, f32, narrow_single, kMaxThreads, 4)
PRODUCT(narrow_8, f32, narrow_single, kMaxThreads, 8)
PRODUCT(narrow_16, f32, narrow_single, kMaxThreads, 16)
REPACK(i8)
