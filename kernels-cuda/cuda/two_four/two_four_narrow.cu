// 2:4 products with a narrow X. Each entry point is named
// two_four_narrow_<rows or cols: how X lies>[_<type of narrower weights>]_<type of X>.
//
// sass two_four_narrow_*: LDGSTS\.E\.BYPASS.*\.128 && LDS\.128 && ATOMG?\.E\.ADD
// sass two_four_narrow_*f16: HMMA\.SP\.16832\.F32
// sass two_four_narrow_*_e4m3: HMMA\.SP\.16832\.F32
// sass two_four_narrow_*s_i8: IMMA\.SP\.16864\.S8\.S8
// sass two_four_narrow_rows_*f16: LDSM\.16\.MT88\.4
// sass two_four_narrow_cols_*f16: LDSM\.16\.M88\.4
//
// The most that any takes:
// dynamic-shared two_four_narrow_*: 98304
// warps two_four_narrow_*: 8

#include "two_four/narrow.cuh"

using namespace sparse;
using namespace sparse::two_four;

#define ENTRY_POINT(name, W, T, by_rows)                                    \
  extern "C" __global__ void __launch_bounds__(stream::kThreads, 1)         \
      two_four_narrow_##name(const __grid_constant__ stream::Args<T> args) { \
    narrow::Kernel<T, by_rows, W>::run(args);                               \
  }

#define ENTRY_POINTS(types, W, T, shared_bytes)                              \
  static_assert(narrow::Kernel<T, true, W>::kSharedBytes == shared_bytes &&  \
                    narrow::Kernel<T, false, W>::kSharedBytes <= shared_bytes, \
                "the host gives this size");                                 \
  ENTRY_POINT(rows_##types, W, T, true) ENTRY_POINT(cols_##types, W, T, false)

#define SAME(T, shared_bytes) ENTRY_POINTS(T, T, T, shared_bytes)
#define MIXED(W, T, shared_bytes) ENTRY_POINTS(W##_##T, W, T, shared_bytes)

SAME(f64, 77824)
SAME(f32, 77824)
SAME(f16, 90112)
SAME(bf16, 90112)
SAME(i8, 98304)
SAME(e4m3, 98304)
MIXED(f16, f32, 90112)
MIXED(bf16, f32, 90112)
MIXED(i8, f32, 57344)
MIXED(i8, f16, 73728)
MIXED(i8, bf16, 73728)
