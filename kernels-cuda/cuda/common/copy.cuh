// Copies of a run of a dense operand to shared memory. Each reads `count` elements and zeroes the
// rest of the run, so nothing outside the operand is read, and nothing stale is multiplied.
#pragma once

#include <cstdint>

#include "common/load.cuh"
#include "ptx/async_copy.cuh"

namespace sparse::blocks {

// For adjacent elements, aligned to the whole run. `origin` is any such run of the operand.
template <unsigned kRun, typename T>
__device__ __forceinline__ void copy_vector(T* to, const char* from, unsigned count,
                                            const char* origin) {
  ptx::cp_async<kRun * sizeof(T)>(to, count ? from : origin, count * sizeof(T));
}

// For any stride in bytes and any alignment.
template <unsigned kRun, typename T>
__device__ __forceinline__ void copy_elements(T* to, const char* from, unsigned count,
                                              uint64_t stride) {
  Pack<Bits<T>, kRun> run;
#pragma unroll
  for (unsigned index = 0; index < kRun; ++index, from += stride) {
    run.items[index] = index < count ? load_cached(reinterpret_cast<const Bits<T>*>(from)) : 0;
  }
  *reinterpret_cast<Pack<Bits<T>, kRun>*>(to) = run;
}

}  // namespace sparse::blocks
