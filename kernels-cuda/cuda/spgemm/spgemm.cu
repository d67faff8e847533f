// The values of a product of two sparse matrices. Each entry point is named
// spgemm_<lanes of a group>_<element type>.
//
// sass spgemm_*_f32: LDG\.E\.EF\.128 && SHFL\.IDX && LDS && FFMA && STS
// sass spgemm_*_f64: LDG\.E\.EF\.128 && SHFL\.IDX && LDS && DFMA && STS

#include "common/element.cuh"
#include "spgemm/stretches.cuh"

using namespace sparse;

#define ENTRY_POINT(lanes, T)                                          \
  extern "C" __global__ void __launch_bounds__(stretches::kThreads, 7) \
      spgemm_##lanes##_##T(stretches::Args<T> args) {                  \
    stretches::run<T, lanes>(args);                                    \
  }

ENTRY_POINT(8, f64)
ENTRY_POINT(8, f32)
ENTRY_POINT(32, f64)
ENTRY_POINT(32, f32)
