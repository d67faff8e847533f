// Hints that change only how the compiler schedules code, never a result.
#pragma once

namespace sparse {

// Makes the compiler hold a pointer in registers. It would otherwise rebuild it from the kernel's
// arguments at each predicated load.
template <typename T>
__device__ __forceinline__ const T* held_in_registers(const T* pointer) {
#ifndef SPARSE_EMULATOR
  asm volatile("" : "+l"(pointer));
#endif
  return pointer;
}

}  // namespace sparse
