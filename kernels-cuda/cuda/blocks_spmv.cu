// Small blocks times a vector. Each entry point is named blocks_spmv_<block size>_<element type>.
//
// sass blocks_spmv_*: LDG\.E\.EF\.(64|128) && SHFL\.BFLY
// sass blocks_spmv_*_f64: LDG\.E\.EF\.128
// sass blocks_spmv_*_f32: LDG\.E\.EF\.128
// sass blocks_spmv_4_f32: LDG\.E\.128\.CONSTANT
// loop blocks_spmv_*f16: LDG\.E\.EF, 170 instructions, 1 round trip
// loop blocks_spmv_*_f32: LDG\.E\.EF, 115 instructions, 1 round trip
// loop blocks_spmv_*_f64: LDG\.E\.EF, 125 instructions, 1 round trip

#include "blocks/spmv.cuh"

using namespace sparse;
using namespace sparse::blocks;

#define ENTRY_POINT(T, size)                                                                    \
  extern "C" __global__ void __launch_bounds__(spmv::kThreads, spmv::Block<T, size>::kMinBlocks) \
      blocks_spmv_##size##_##T(spmv::Args<T> args) {                                            \
    if (!args.job.operands.is_gated_off()) spmv::run<T, size>(args);                            \
  }

#define ENTRY_POINTS(T) ENTRY_POINT(T, 2) ENTRY_POINT(T, 3) ENTRY_POINT(T, 4) ENTRY_POINT(T, 6)

ENTRY_POINTS(f64)
ENTRY_POINTS(f32)
ENTRY_POINTS(f16)
ENTRY_POINTS(bf16)
