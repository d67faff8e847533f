// Maxima and minima of the terms of CSR's rows. Each entry point is named
// extremes_<kernel>_<element type>. Sums and means run on the kernels of csr.cu.
//
// sass extremes_wide_*: LDGSTS\.E\.BYPASS.*\.128 && LDG\.E\.128\.CONSTANT && STS\.128 && STG\.E\.128
// sass extremes_argmax_*: LDGSTS\.E\.BYPASS.*\.128 && LDG\.E\.128\.CONSTANT && STS\.128 && STG\.E\.128
// sass extremes_column_*: LDGSTS\.E\.BYPASS.*\.128 && SHFL\.UP
// sass extremes_carries_*: LDG\.E\.EF\.128 && STG\.E\.128
//
// All of a turn's gathers must be in flight together. The loop has two ways through it.
// loop extremes_wide_*f16: LDG\.E\.128\.CONSTANT, 860 instructions, 1 round trip
// loop extremes_wide_f32: LDG\.E\.128\.CONSTANT, 390 instructions, 1 round trip
// loop extremes_wide_f64: LDG\.E\.128\.CONSTANT, 310 instructions, 1 round trip
// loop extremes_argmax_*f16: LDG\.E\.128\.CONSTANT, 1100 instructions, 1 round trip
// loop extremes_argmax_f32: LDG\.E\.128\.CONSTANT, 490 instructions, 1 round trip
// loop extremes_argmax_f64: LDG\.E\.128\.CONSTANT, 390 instructions, 1 round trip
// loop extremes_column_*: STS\.128, 260 instructions, 1 round trip

#include "csr/carries.cuh"
#include "csr/wide.cuh"

using namespace sparse;
using namespace sparse::spmm;

#define ENTRY_POINT(name, T, kernel, min_blocks, ...)                        \
  extern "C" __global__ void __launch_bounds__(kernel::kThreads, min_blocks) \
      extremes_##name##_##T(kernel::Args<T> args) {                          \
    kernel::run<__VA_ARGS__>(args);                                          \
  }

// The columns double the shared memory of a tile.
#define ENTRY_POINTS(T)                                                           \
  ENTRY_POINT(wide, T, wide, sizeof(T) == 8 ? 5 : 6, Partial<T, Kept::kGreatest>) \
  ENTRY_POINT(argmax, T, wide, 4, Partial<T, Kept::kGreatestAndColumn>)           \
  ENTRY_POINT(column, T, wide, 6, Partial<T, Kept::kGreatestAndColumn, 1>, false) \
  ENTRY_POINT(carries, T, carries, 2, Partial<T, Kept::kGreatestAndColumn>)

ENTRY_POINTS(f64)
ENTRY_POINTS(f32)
ENTRY_POINTS(f16)
ENTRY_POINTS(bf16)
