// The entry points of a kernel that multiplies by one column of X, or by a panel, at a time.
#pragma once

#include "common/panel.cuh"

#define SPMV_ENTRY_POINT(name, kernel, T, columns)                                               \
  extern "C" __global__ void __launch_bounds__(kernel::kThreads, kernel::kMinBlocks<T, columns>) \
      name##_##T(kernel::Args<T> args) {                                                         \
    if (!args.operands.is_gated_off()) kernel::run<T, columns>(args);                            \
  }

#define SPMV_FORMS(name, kernel, T)             \
  SPMV_ENTRY_POINT(name##_column, kernel, T, 1) \
  SPMV_ENTRY_POINT(name##_panel, kernel, T, kPanelColumns)

// Two for each float type, named <name>_column_<element type> and <name>_panel_<element type>.
#define SPMV_ENTRY_POINTS(name, kernel)                       \
  SPMV_FORMS(name, kernel, f64) SPMV_FORMS(name, kernel, f32) \
  SPMV_FORMS(name, kernel, f16) SPMV_FORMS(name, kernel, bf16)
