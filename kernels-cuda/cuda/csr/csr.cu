// Products with plain CSR. Each entry point is named csr_<kernel>_<element type>.
//
// Against a vector, the matrix must arrive by 16-byte evict-first loads, and x through the read-only
// cache. Columns and values must be in flight together, and then all of x:
// sass csr_lanes_*: LDG\.E\.EF\.128 && LDG\.E(\.64|\.U16)?\.CONSTANT
// sass csr_lanes_2_*: SHFL\.BFLY
// sass csr_lanes_4_*: SHFL\.BFLY
// sass csr_lanes_8_*: SHFL\.BFLY
// sass csr_lanes_??_*: SHFL\.BFLY
// sass csr_merge_*: LDG\.E\.EF\.128 && LDG\.E(\.64|\.U16)?\.CONSTANT && STS\.128 && SHFL\.UP
// loop csr_lanes_*: LDG\.E\.EF, 120 instructions, 2 round trips
// together csr_merge_*: LDG\.E\.EF\.(64|128)
//
// Rows of a wide X must move 16 bytes at a time:
// sass csr_wide_*: SHFL\.UP
// sass csr_wide_*: LDGSTS\.E\.BYPASS.*\.128 && LDG\.E\.128\.CONSTANT && STS\.128 && STG\.E\.128
// sass csr_strided_*: LDGSTS\.E\.BYPASS.*\.128 && STS\.128 && STG\.E\.128
// sass csr_column_*: LDGSTS\.E\.BYPASS.*\.128 && LDG\.E(\.64|\.U16)?\.CONSTANT
// sass csr_carries_*: LDG\.E\.EF\.128 && STG\.E\.128
// sass csr_staged_*: LDGSTS\.E\.BYPASS.*\.128 && LDS\.128 && STG\.E\.128
// dynamic-shared csr_staged_*: 82944
//
// All of a turn's gathers must be in flight together. The loop of `wide` has two ways through it.
// loop csr_wide_*f16: LDG\.E\.128\.CONSTANT, 420 instructions, 1 round trip
// loop csr_wide_f32: LDG\.E\.128\.CONSTANT, 175 instructions, 1 round trip
// loop csr_wide_f64: LDG\.E\.128\.CONSTANT, 140 instructions, 1 round trip
// loop csr_column_*: STS\.128, 160 instructions, 1 round trip

#include "csr/carries.cuh"
#include "csr/lanes.cuh"
#include "csr/merge.cuh"
#include "csr/staged.cuh"
#include "csr/wide.cuh"

using namespace sparse;
using spmm::Kept;
using spmm::Partial;

static_assert(sizeof(spmm::staged::Shared<f32>) == 82944, "the host and the line above say so");

#define ENTRY_POINT(name, T, kernel, min_blocks, operands, ...)              \
  extern "C" __global__ void __launch_bounds__(kernel::kThreads, min_blocks) \
      csr_##name##_##T(kernel::Args<T> args) {                               \
    if (!args.operands.is_gated_off()) kernel::run<__VA_ARGS__>(args);       \
  }

#define LANES(T, lanes) \
  ENTRY_POINT(lanes_##lanes, T, csr_lanes, csr_lanes::kMinBlocks, operands, T, lanes)
#define WIDE(name, T, kernel, min_blocks, ...) \
  ENTRY_POINT(name, T, spmm::kernel, min_blocks, output.operands, __VA_ARGS__)

// `strided` and `column` read X where it lies, for when a copy into rows would not pay.
#define ENTRY_POINTS(T)                                                     \
  LANES(T, 1) LANES(T, 2) LANES(T, 4) LANES(T, 8) LANES(T, 16) LANES(T, 32) \
  ENTRY_POINT(merge, T, csr_merge, csr_merge::kMinBlocks, operands, T)      \
  WIDE(wide, T, wide, 6, Partial<T, Kept::kSum>)                            \
  WIDE(strided, T, wide, 4, Partial<T, Kept::kSum>, false)                  \
  WIDE(column, T, wide, 6, Partial<T, Kept::kSum, 1>, false)                \
  WIDE(carries, T, carries, 4, Partial<T, Kept::kSum>)                      \
  WIDE(staged, T, staged, spmm::staged::kMinBlocks, T)

ENTRY_POINTS(f64)
ENTRY_POINTS(f32)
ENTRY_POINTS(f16)
ENTRY_POINTS(bf16)
