// Arithmetic under a predicate, where nvcc would make an `if` into a branch that diverges.
#pragma once

#include <type_traits>

namespace sparse::ptx {

// `if (condition) sums[i] += a * b[i]` for every i: any number of floats, or four doubles.
template <typename T, unsigned kCount>
__device__ __forceinline__ void add_products_if(unsigned condition, T (&sums)[kCount], T a,
                                                const T (&b)[kCount]) {
  static_assert(std::is_same_v<T, float> || (std::is_same_v<T, double> && kCount == 4));
#ifdef SPARSE_EMULATOR
  for (unsigned item = 0; condition && item < kCount; ++item) sums[item] += a * b[item];
#else
  if constexpr (std::is_same_v<T, float>) {
#pragma unroll
    for (unsigned item = 0; item < kCount; ++item) {
      asm("{ .reg .pred p; setp.ne.u32 p, %3, 0; @p fma.rn.f32 %0, %1, %2, %0; }"
          : "+f"(sums[item])
          : "f"(a), "f"(b[item]), "r"(condition));
    }
  } else {
    // ptxas makes `@p fma.rn.f64` into a DFMA and two selects, but predicates a branch over four.
    asm("{ .reg .pred p; setp.eq.u32 p, %9, 0; @p bra SKIP;"
        " fma.rn.f64 %0, %4, %5, %0; fma.rn.f64 %1, %4, %6, %1;"
        " fma.rn.f64 %2, %4, %7, %2; fma.rn.f64 %3, %4, %8, %3; SKIP: }"
        : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
        : "d"(a), "d"(b[0]), "d"(b[1]), "d"(b[2]), "d"(b[3]), "r"(condition));
  }
#endif
}

}  // namespace sparse::ptx
