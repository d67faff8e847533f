// Matrices as bitmaps. Each product is named bitmap_<rows or cols: how X lies>_<element type>.
//
// sass bitmap_*s_*: LDGSTS\.E\.BYPASS.*\.128 && HMMA\.16816\.F32 && IDP\.4A && LDSM\.16\.MT?88\.4
// sass bitmap_pack_*: STG\.E\.U16
//
// dynamic-shared bitmap_*s_*: 78080
// warps bitmap_*s_*: 8

#include "bitmap/narrow.cuh"
#include "bitmap/pack.cuh"

using namespace sparse;
using namespace sparse::bitmap;

static_assert(Kernel<f16, true>::kSharedBytes == 78080, "the host and the line above give this size");

#define PRODUCT(lines, T, by_rows)                                 \
  extern "C" __global__ void __launch_bounds__(kThreads, 2)        \
      bitmap_##lines##_##T(const __grid_constant__ Args<T> args) { \
    Kernel<T, by_rows>::run(args);                                 \
  }

PRODUCT(rows, f16, true)
PRODUCT(cols, f16, false)
PRODUCT(rows, bf16, true)
PRODUCT(cols, bf16, false)

// It serves bf16 too.
extern "C" __global__ void __launch_bounds__(pack::kThreads, 1)
    bitmap_pack_f16(const __grid_constant__ pack::Args args) {
  pack::run(args);
}
