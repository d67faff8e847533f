// Sampled products. Each entry point is named blocks_sample_<kernel>_<element type>.
//
// sass blocks_sample_tensor_*: HMMA\.16816 && LDSM\.16\.M88\.4 && LDSM\.16\.MT88\.4
// sass blocks_sample_tensor_*: LDGSTS\.E\.BYPASS\.128\s
// sass blocks_sample_general_*: [DF]FMA && SHFL\.BFLY
// loop blocks_sample_general_*: LDG\.E\.(64|128)\.CONSTANT, 165 instructions, 1 round trip

#include "blocks/sample_general.cuh"
#include "blocks/sample_tensor.cuh"

using namespace sparse;
using namespace sparse::blocks;

#define ENTRY_POINT(kernel, size, T)                                                 \
  extern "C" __global__ void __launch_bounds__(kernel::kThreads, kernel::kMinBlocks) \
      blocks_##kernel##_##size##_##T(kernel::Args<T> args) {                         \
    kernel::run<T, size>(args);                                                      \
  }

#define EVERY_TYPE(T) ENTRY_POINT(sample_general, 4, T)

#define SIXTEEN_BIT(T)              \
  ENTRY_POINT(sample_tensor, 4, T)  \
  ENTRY_POINT(sample_tensor, 8, T)  \
  ENTRY_POINT(sample_tensor, 16, T) \
  ENTRY_POINT(sample_tensor, 32, T) \
  ENTRY_POINT(sample_tensor, 64, T)

EVERY_TYPE(f64)
EVERY_TYPE(f32)
EVERY_TYPE(f16)
EVERY_TYPE(bf16)
SIXTEEN_BIT(f16)
SIXTEEN_BIT(bf16)
