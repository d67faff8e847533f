// Triangular solves. Each entry point is named triangular_<form>_<element type>.
//
// sass triangular_*64: LDG\.E\.EF && BAR\.SYNC && DFMA && SHFL
// sass triangular_*32: LDG\.E\.EF && BAR\.SYNC && FFMA && SHFL

#include "triangular/levels.cuh"

using namespace sparse;

#define ENTRY_POINT(form, T, columns, min_blocks)                            \
  extern "C" __global__ void __launch_bounds__(levels::kThreads, min_blocks) \
      triangular_##form##_##T(levels::Args<T> args) {                        \
    levels::run<columns>(args);                                              \
  }

#define ENTRY_POINTS(T) ENTRY_POINT(column, T, 1, 4) ENTRY_POINT(panel, T, kPanelColumns, 2)

ENTRY_POINTS(f64)
ENTRY_POINTS(f32)
ENTRY_POINTS(cf64)
ENTRY_POINTS(cf32)
