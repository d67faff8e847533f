// ELL and HYB times a few columns. The matrix must arrive by 16-byte evict-first loads, and x
// through the read-only cache. Columns and values must be in flight together, and then all of x.
//
// sass ell_*: LDG\.E\.EF\.128 && LDG\.E(\.64|\.U16)?\.CONSTANT
// sass ell_overflow_*: SHFL\.UP
// loop ell_thread_column_*: LDG\.E\.EF\.128, 112 instructions, 2 round trips
// loop ell_thread_panel_*: LDG\.E\.EF\.128, 280 instructions, 2 round trips
// together ell_overflow_*: LDG\.E\.EF

#include "common/entry_point.cuh"
#include "ell/ell.cuh"
#include "ell/hyb_overflow.cuh"

using namespace sparse;

SPMV_ENTRY_POINTS(ell_thread, ell)
SPMV_ENTRY_POINTS(ell_overflow, hyb_overflow)
