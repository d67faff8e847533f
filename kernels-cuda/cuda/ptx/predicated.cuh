// Arithmetic under a predicate, where nvcc would make an `if` into a branch that diverges.
#pragma once

#include <type_traits>

namespace sparse::ptx {

// `if (condition) sum += a * b`, for float or double.
template <typename T>
__device__ __forceinline__ void add_product_if(unsigned condition, T& sum, T a, T b) {
#ifdef SPARSE_EMULATOR
  if (condition) sum += a * b;
#else
  if constexpr (std::is_same_v<T, float>) {
    asm("{ .reg .pred p; setp.ne.u32 p, %3, 0; @p fma.rn.f32 %0, %1, %2, %0; }"
        : "+f"(sum)
        : "f"(a), "f"(b), "r"(condition));
  } else {
    asm("{ .reg .pred p; setp.ne.u32 p, %3, 0; @p fma.rn.f64 %0, %1, %2, %0; }"
        : "+d"(sum)
        : "d"(a), "d"(b), "r"(condition));
  }
#endif
}

}  // namespace sparse::ptx
