// One interface to Y for every element type: that of `EightBitOutput`.
#pragma once

#include "common/eight_bit.cuh"

namespace sparse::wgmma {

template <typename T>
class SixteenBitOutput {
 public:
  __device__ __forceinline__ explicit SixteenBitOutput(const Operands<T>& operands)
      : operands_(operands) {}

  __device__ __forceinline__ bool is_exact() const { return false; }
  __device__ __forceinline__ unsigned element_bytes() const { return sizeof(T); }
  __device__ __forceinline__ f32 bias_of(uint32_t row) const { return operands_.bias_of(row); }

  template <typename Visit>
  __device__ __forceinline__ void with_rounded_type(Visit visit) const {
    visit(T{});
  }

  template <unsigned kCount>
  __device__ __forceinline__ void store_run(char* first, const f32 (&sums)[kCount],
                                            const f32 (&scales)[kCount],
                                            const f32 (&biases)[kCount]) const {
    auto* target = reinterpret_cast<Pack<T, kCount>*>(first);
    Pack<T, kCount> run = {};
    if (operands_.beta != 0) run = *target;
#pragma unroll
    for (unsigned item = 0; item < kCount; ++item) {
      run.items[item] = operands_.finish(sums[item], scales[item], biases[item], &run.items[item]);
    }
    *target = run;
  }

 private:
  const Operands<T>& operands_;
};

template <typename T>
using Output = std::conditional_t<kIsEightBit<T>, EightBitOutput<T>, SixteenBitOutput<T>>;

}  // namespace sparse::wgmma
