// The entry points of a kernel that multiplies by one column of X at a time.
#pragma once

#define SPMV_ENTRY_POINT(name, kernel, T)                                               \
  extern "C" __global__ void __launch_bounds__(kernel::kThreads, kernel::kMinBlocks<T>) \
      name##_##T(kernel::Args<T> args) {                                                \
    if (!args.operands.is_gated_off()) kernel::run<T>(args);                            \
  }

// One for each float type, named <name>_<element type>.
#define SPMV_ENTRY_POINTS(name, kernel)                                   \
  SPMV_ENTRY_POINT(name, kernel, f64) SPMV_ENTRY_POINT(name, kernel, f32) \
  SPMV_ENTRY_POINT(name, kernel, f16) SPMV_ENTRY_POINT(name, kernel, bf16)
