// Small kernels that serve the products. Each entry point is named support_<kernel>_<element type>.
//
// sass support_find_non_finite_*: LDG\.E\.128 && RED
// sass support_gather_*: LDG && STG
// sass support_masked_product_*: LDG && FFMA && STG

#include "support/find_non_finite.cuh"
#include "support/gather.cuh"
#include "support/masked_product.cuh"

using namespace sparse;

#define ENTRY_POINT(kernel, T)                                      \
  extern "C" __global__ void __launch_bounds__(kernel::kThreads, 4) \
      support_##kernel##_##T(kernel::Args<T> args) {                \
    kernel::run<T>(args);                                           \
  }

#define ENTRY_POINTS(T) ENTRY_POINT(find_non_finite, T) ENTRY_POINT(gather, T)

ENTRY_POINTS(f64)
ENTRY_POINTS(f32)
ENTRY_POINTS(f16)
ENTRY_POINTS(bf16)
ENTRY_POINTS(e4m3)
ENTRY_POINT(gather, i8)
ENTRY_POINT(masked_product, e4m3)
