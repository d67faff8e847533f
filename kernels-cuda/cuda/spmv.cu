// Sparse matrix times vector. Each entry point is named spmv_<kernel>_<element type>.
//
// The matrix must arrive by 16-byte evict-first loads, and x through the read-only cache:
// sass spmv_csr_*: LDG\.E\.EF\.128 && LDG\.E(\.64|\.U16)?\.CONSTANT
// sass spmv_csr_lanes_*: SHFL\.BFLY
// sass spmv_csr_warp_*: SHFL\.BFLY
// sass spmv_csr_merge_*: STS\.128 && SHFL\.UP
// sass spmv_sell_32_*: LDG\.E\.EF\.128 && LDG\.E(\.64|\.U16)?\.CONSTANT
// sass spmv_sum_carries_*: SHFL\.BFLY
//
// Columns and values must be in flight together, and then all of x:
// loop spmv_csr_thread_*: LDG\.E\.EF, 120 instructions, 2 round trips
// loop spmv_csr_lanes_*: LDG\.E\.EF, 120 instructions, 2 round trips
// loop spmv_csr_warp_*: LDG\.E\.EF, 120 instructions, 2 round trips
// loop spmv_sell_32_*: LDG\.E\.EF, 112 instructions, 2 round trips
// together spmv_csr_merge_*: LDG\.E\.EF\.(64|128)

#include "spmv/csr_lanes.cuh"
#include "spmv/csr_merge.cuh"
#include "spmv/sell.cuh"
#include "spmv/sum_carries.cuh"

using namespace sparse;

#define ENTRY_POINT(name, T, kernel, min_blocks, ...)                        \
  extern "C" __global__ void __launch_bounds__(kernel::kThreads, min_blocks) \
      spmv_##name##_##T(kernel::Args<T> args) {                              \
    if (!args.operands.is_gated_off()) kernel::run<__VA_ARGS__>(args);       \
  }

#define ENTRY_POINTS(T)                                                      \
  ENTRY_POINT(csr_thread, T, csr_lanes, csr_lanes::kMinBlocks, T, 1)         \
  ENTRY_POINT(csr_lanes_2, T, csr_lanes, csr_lanes::kMinBlocks, T, 2)        \
  ENTRY_POINT(csr_lanes_4, T, csr_lanes, csr_lanes::kMinBlocks, T, 4)        \
  ENTRY_POINT(csr_lanes_8, T, csr_lanes, csr_lanes::kMinBlocks, T, 8)        \
  ENTRY_POINT(csr_lanes_16, T, csr_lanes, csr_lanes::kMinBlocks, T, 16)      \
  ENTRY_POINT(csr_warp, T, csr_lanes, csr_lanes::kMinBlocks, T, 32)          \
  ENTRY_POINT(csr_merge, T, csr_merge, csr_merge::kMinBlocks, T)             \
  ENTRY_POINT(sum_carries, T, sum_carries, sum_carries::kMinBlocks, T)       \
  ENTRY_POINT(sell_32, T, sell, sell::kMinBlocks<T>, T)

ENTRY_POINTS(f64)
ENTRY_POINTS(f32)
ENTRY_POINTS(f16)
ENTRY_POINTS(bf16)
