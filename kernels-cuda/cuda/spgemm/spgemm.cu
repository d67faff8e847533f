// The values of a product of two sparse matrices. Each entry point is named
// spgemm_<lanes of a group>_<element type>.
//
// sass spgemm_*_f32: LDG\.E\.EF\.128 && SHFL\.IDX && LDS && FFMA && STS
// sass spgemm_*_cf32: LDG\.E\.EF\.128 && SHFL\.IDX && LDS && FFMA && STS
// sass spgemm_*_cf64: LDG\.E\.EF\.128 && SHFL\.IDX && LDS && DFMA && STS
// sass spgemm_*_f64: LDG\.E\.EF\.128 && SHFL\.IDX && LDS && DFMA && STS

#include "common/element.cuh"
#include "spgemm/stretches.cuh"

using namespace sparse;

#define ENTRY_POINT(lanes, T, min_blocks)                                       \
  extern "C" __global__ void __launch_bounds__(stretches::kThreads, min_blocks) \
      spgemm_##lanes##_##T(stretches::Args<T> args) {                           \
    stretches::run<T, lanes>(args);                                             \
  }

#define ENTRY_POINTS(T, min_blocks) ENTRY_POINT(8, T, min_blocks) ENTRY_POINT(32, T, min_blocks)

ENTRY_POINTS(f64, 7)
ENTRY_POINTS(f32, 7)
ENTRY_POINTS(cf64, 4)
ENTRY_POINTS(cf32, 7)
