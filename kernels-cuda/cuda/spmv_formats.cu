// ELL, HYB and CSR5 times a vector. Each entry point is named spmv_formats_<kernel>_<element type>.
//
// The matrix must arrive by 16-byte evict-first loads, and x through the read-only cache:
// sass spmv_formats_*: LDG\.E\.EF\.128 && LDG\.E(\.64|\.U16)?\.CONSTANT
// sass spmv_formats_csr5_*: SHFL\.UP
// sass spmv_formats_hyb_overflow_*: SHFL\.UP
//
// Columns and values must be in flight together, and then all of x:
// loop spmv_formats_ell_*: LDG\.E\.EF\.128, 112 instructions, 2 round trips
// together spmv_formats_csr5_*: LDG\.E.*\.128
// together spmv_formats_csr5_*: LDG\.E(\.64|\.U16)?\.CONSTANT
// together spmv_formats_hyb_overflow_*: LDG\.E\.EF

#include "spmv/csr5.cuh"
#include "spmv/ell.cuh"
#include "spmv/hyb_overflow.cuh"

using namespace sparse;

#define ENTRY_POINT(kernel, T)                                                          \
  extern "C" __global__ void __launch_bounds__(kernel::kThreads, kernel::kMinBlocks<T>) \
      spmv_formats_##kernel##_##T(kernel::Args<T> args) {                               \
    if (!args.operands.is_gated_off()) kernel::run<T>(args);                            \
  }

#define ENTRY_POINTS(T) ENTRY_POINT(ell, T) ENTRY_POINT(hyb_overflow, T) ENTRY_POINT(csr5, T)

ENTRY_POINTS(f64)
ENTRY_POINTS(f32)
ENTRY_POINTS(f16)
ENTRY_POINTS(bf16)
