// Sets a flag if a dense matrix holds a NaN or an infinity.
//
// Suits    deciding, without a trip to the host, whether the zeros that fill a format are harmless.
// Layout   any strides, in bytes; the inner axis should be the one with the smaller stride.
// Assumes  the flag starts at 0.
// Numerics none. Threads that race to set the flag all do so with an integer atomic.
// Launch   any grid: x strides over the inner axis and y over the outer. No shared memory.
#pragma once

#include <cstdint>

#include "common/eight_bit.cuh"
#include "common/load.cuh"

namespace sparse::find_non_finite {

constexpr unsigned kThreads = 256;

template <typename T>
struct Args {
  const char* first;
  uint64_t inner_extent;
  uint64_t inner_stride;
  uint64_t outer_extent;
  uint64_t outer_stride;
  uint32_t* flag;
};

template <typename T>
__device__ __forceinline__ void run(const Args<T>& args) {
  constexpr unsigned kVector = kWidestLoadBytes / sizeof(T);
  using Vector = Pack<T, kVector>;
  // Zero times a finite number is zero, and times anything else is NaN.
  Accumulator<T> probe = 0;
  for (uint64_t outer = blockIdx.y; outer < args.outer_extent; outer += gridDim.y) {
    const char* line = args.first + outer * args.outer_stride;
    const uint32_t own = blockIdx.x * kThreads + threadIdx.x, step = gridDim.x * kThreads;
    const bool has_vectors =
        args.inner_stride == sizeof(T) && reinterpret_cast<uintptr_t>(line) % sizeof(Vector) == 0;
    const uint64_t vectors = has_vectors ? args.inner_extent / kVector : 0;
#pragma unroll 1
    for (uint64_t index = own; index < vectors; index += step) {
      const Vector vector = load_cached(reinterpret_cast<const Vector*>(line) + index);
#pragma unroll
      for (unsigned item = 0; item < kVector; ++item) probe += 0 * widen(vector.items[item]);
    }
#pragma unroll 1
    for (uint64_t inner = vectors * kVector + own; inner < args.inner_extent; inner += step) {
      probe += 0 * widen(*reinterpret_cast<const T*>(line + inner * args.inner_stride));
    }
  }
  if (probe != 0) atomicOr(args.flag, 1u);
}

}  // namespace sparse::find_non_finite
