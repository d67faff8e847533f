// Sampled products. Each entry point is named sample_<kernel>_<element type>.
//
// sass sample_tensor_*: HMMA\.16816 && LDSM\.16\.M88\.4 && LDSM\.16\.MT88\.4
// sass sample_tensor_*: LDGSTS\.E\.BYPASS\.128\s
// sass sample_general_*: [DF]FMA && SHFL\.BFLY
// loop sample_general_*: LDG\.E\.(64|128)\.CONSTANT, 165 instructions, 1 round trip
// sass sample_entries_*: LDG\.E\.128\.CONSTANT && SHFL\.BFLY
// loop sample_entries_*: LDG\.E\.128\.CONSTANT, 200 instructions, 1 round trip

#include "sample/entries.cuh"
#include "sample/general.cuh"
#include "sample/tensor.cuh"

using namespace sparse;
using namespace sparse::blocks;

#define ENTRY_POINT(name, T, kernel, ...)                                            \
  extern "C" __global__ void __launch_bounds__(kernel::kThreads, kernel::kMinBlocks) \
      sample_##name##_##T(kernel::Args<T> args) {                                    \
    kernel::run<__VA_ARGS__>(args);                                                  \
  }

#define EVERY_TYPE(T) \
  ENTRY_POINT(entries, T, spmm::sample, T) ENTRY_POINT(general, T, sample_general, T, 4)

#define TENSOR(T, size) ENTRY_POINT(tensor_##size, T, sample_tensor, T, size)
#define SIXTEEN_BIT(T) TENSOR(T, 4) TENSOR(T, 8) TENSOR(T, 16) TENSOR(T, 32) TENSOR(T, 64)

EVERY_TYPE(f64)
EVERY_TYPE(f32)
EVERY_TYPE(f16)
EVERY_TYPE(bf16)
SIXTEEN_BIT(f16)
SIXTEEN_BIT(bf16)
