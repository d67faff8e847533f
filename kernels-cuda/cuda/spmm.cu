// An unstructured matrix with wide operands. Each entry point is named spmm_<kernel>_<element type>.
//
// Rows of X must move 16 bytes at a time:
// sass spmm_pack_*: STG\.E\.128
// sass spmm_wide_*: LDGSTS\.E\.BYPASS.*\.128 && LDG\.E\.128\.CONSTANT && STS\.128 && STG\.E\.128
// sass spmm_strided_*: LDGSTS\.E\.BYPASS.*\.128 && STS\.128 && STG\.E\.128
// sass spmm_carries_*: LDG\.E\.EF\.128 && STG\.E\.128
// sass spmm_staged_*: LDGSTS\.E\.BYPASS.*\.128 && LDS\.128 && STG\.E\.128
// sass spmm_sample_*: LDG\.E\.128\.CONSTANT && SHFL\.BFLY
// dynamic-shared spmm_staged_*: 82944
//
// All of a turn's gathers must be in flight together. The loop of `wide` has two ways through it.
// loop spmm_wide_*f16: LDG\.E\.128\.CONSTANT, 420 instructions, 1 round trip
// loop spmm_wide_f32: LDG\.E\.128\.CONSTANT, 175 instructions, 1 round trip
// loop spmm_wide_f64: LDG\.E\.128\.CONSTANT, 140 instructions, 1 round trip
// loop spmm_sample_*: LDG\.E\.128\.CONSTANT, 200 instructions, 1 round trip

#include "spmm/carries.cuh"
#include "spmm/pack.cuh"
#include "spmm/sample.cuh"
#include "spmm/staged.cuh"
#include "spmm/wide.cuh"

using namespace sparse;
using namespace sparse::spmm;

static_assert(sizeof(staged::Shared<f32>) == 82944, "the host and the line above say so");

#define ENTRY_POINT(kernel, T, condition)                                            \
  extern "C" __global__ void __launch_bounds__(kernel::kThreads, kernel::kMinBlocks) \
      spmm_##kernel##_##T(kernel::Args<T> args) {                                    \
    if (condition) kernel::run<T>(args);                                             \
  }

#define PRODUCT(kernel, T) ENTRY_POINT(kernel, T, !args.output.operands.is_gated_off())

#define ENTRY_POINTS(T)                              \
  PRODUCT(wide, T)                                   \
  PRODUCT(strided, T)                                \
  PRODUCT(carries, T)                                \
  PRODUCT(staged, T)                                 \
  ENTRY_POINT(pack, T, !args.product.is_gated_off()) \
  ENTRY_POINT(sample, T, true)

ENTRY_POINTS(f64)
ENTRY_POINTS(f32)
ENTRY_POINTS(f16)
ENTRY_POINTS(bf16)
