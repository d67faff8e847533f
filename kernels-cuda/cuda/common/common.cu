// Small kernels that serve several families. Each entry point is named
// common_<kernel>_<element type>, and one that widens has the narrower type before that.
//
// sass common_find_non_finite_*: LDG\.E\.128 && RED
// sass common_gather_*: LDG && STG
// sass common_masked_product_*: LDG && FFMA && STG
// sass common_pack_*: STG\.E\.128
// sass common_sum_carries_*: SHFL\.BFLY

#include "common/find_non_finite.cuh"
#include "common/gather.cuh"
#include "common/masked_product.cuh"
#include "common/pack.cuh"
#include "common/sum_carries.cuh"

using namespace sparse;
using namespace sparse::spmm;

#define ENTRY_POINT(kernel, T, min_blocks, condition)                        \
  extern "C" __global__ void __launch_bounds__(kernel::kThreads, min_blocks) \
      common_##kernel##_##T(kernel::Args<T> args) {                          \
    if (condition) kernel::run<T>(args);                                     \
  }

#define UNGATED(kernel, T) ENTRY_POINT(kernel, T, 4, true)

#define WIDENING_GATHER(W, T)                                       \
  extern "C" __global__ void __launch_bounds__(gather::kThreads, 4) \
      common_gather_##W##_##T(gather::Args<T, W> args) {            \
    gather::run(args);                                              \
  }

#define EVERY_TYPE(T) \
  UNGATED(gather, T) ENTRY_POINT(pack, T, pack::kMinBlocks, !args.product.is_gated_off())

#define ENTRY_POINTS(T)                     \
  EVERY_TYPE(T) UNGATED(find_non_finite, T) \
  ENTRY_POINT(sum_carries, T, sum_carries::kMinBlocks, !args.operands.is_gated_off())

ENTRY_POINTS(f64)
ENTRY_POINTS(f32)
ENTRY_POINTS(f16)
ENTRY_POINTS(bf16)
UNGATED(find_non_finite, e4m3)
UNGATED(gather, cf64)
UNGATED(gather, cf32)
EVERY_TYPE(e4m3)
EVERY_TYPE(i8)
UNGATED(masked_product, e4m3)
WIDENING_GATHER(f16, f32)
WIDENING_GATHER(bf16, f32)
WIDENING_GATHER(i8, f16)
WIDENING_GATHER(i8, bf16)
WIDENING_GATHER(i8, f32)
