// A real or complex matrix times a complex X. Each entry point is named complex_<form>_<X's type>,
// and one for a real matrix has that type before the last. X must arrive in whole elements.
//
// sass complex_*_cf64: LDG\.E\.EF && LDG\.E\.128\.CONSTANT && DFMA && SHFL
// sass complex_*_cf32: LDG\.E\.EF && LDG\.E\.64\.CONSTANT && FFMA && SHFL

#include "complex/rows.cuh"

using namespace sparse;

#define ENTRY_POINT(name, W, T, columns, min_blocks)                               \
  extern "C" __global__ void __launch_bounds__(complex_rows::kThreads, min_blocks) \
      complex_##name(complex_rows::Args<W, T> args) {                              \
    complex_rows::run<columns>(args);                                              \
  }

#define ENTRY_POINTS(types, W, T) \
  ENTRY_POINT(column_##types, W, T, 1, 8) ENTRY_POINT(panel_##types, W, T, kPanelColumns, 5)

ENTRY_POINTS(cf64, cf64, cf64)
ENTRY_POINTS(cf32, cf32, cf32)
ENTRY_POINTS(f64_cf64, f64, cf64)
ENTRY_POINTS(f32_cf32, f32, cf32)
