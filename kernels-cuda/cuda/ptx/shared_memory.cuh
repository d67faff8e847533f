// Dynamic shared memory. Static arrays need no wrapper.
#pragma once

namespace sparse::ptx {

// The bytes that the launch asked for, aligned to 1024 as the widest swizzle needs.
template <class T>
__device__ __forceinline__ T* dynamic_shared() {
#ifdef SPARSE_EMULATOR
  return static_cast<T*>(emulator::dynamic_shared());
#else
  extern __shared__ __align__(1024) unsigned char bytes[];
  return reinterpret_cast<T*>(bytes);
#endif
}

}  // namespace sparse::ptx
