// A hint that changes only how the compiler schedules code, never a result.
#pragma once

namespace sparse {

// Makes the compiler hold an index in a register. It would otherwise rebuild it from threadIdx
// inside the innermost loop.
__device__ __forceinline__ unsigned held_index(unsigned index) {
#ifndef SPARSE_EMULATOR
  asm volatile("" : "+r"(index));
#endif
  return index;
}

}  // namespace sparse
