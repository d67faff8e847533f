// The scales and biases of a warpgroup's part of Y. A warp's lanes share out its rows and columns.
//
// They are loaded before the main loop and left as they come, since any use would wait for them.
#pragma once

#include "wgmma/tiles.cuh"

namespace sparse::wgmma {

template <typename F>
class Terms {
  using T = typename F::Element;

 public:
  // Column scales take registers, and only quantised inputs usually have them.
  static constexpr bool kHasColumns = kIsEightBit<T>;

  // Of a thread's upper and lower row in a band. The scales include alpha.
  struct Rows {
    f32 scales[2];
    f32 biases[2];
  };

  __device__ __forceinline__ Terms(const Args<T>& args, Place first) : operands_(args.operands) {
    static_assert(F::kOwnBands * kWarpRows <= kWarpSize);
    const unsigned lane = threadIdx.x % kWarpSize, warp = threadIdx.x % kWarpgroupSize / kWarpSize;
    const unsigned band = lane / kWarpRows % F::kOwnBands;
    const uint32_t row =
        min(first.row + band * kBandRows + warp * kWarpRows + lane % kWarpRows, args.rows - 1);
    if (operands_.row_scales) row_scale_ = operands_.row_scales[row];
    if (operands_.bias) {
      operands_.with_rounded_type([&](auto type) {
        bias_bits_ = reinterpret_cast<const Bits<decltype(type)>*>(operands_.bias)[row];
      });
    }
#pragma unroll
    for (unsigned own = 0; kHasColumns && own < F::kOwnCols / kWarpSize; ++own) {
      const uint32_t col = min(first.col + own * kWarpSize + lane, args.width - 1);
      column_scales_[own] = operands_.column_scale_of(col);
    }
  }

  // The whole warp calls this and the next.
  __device__ __forceinline__ Rows of_rows(unsigned band) const {
    f32 bias;
    operands_.with_rounded_type([&](auto type) {
      using Y = decltype(type);
      bias = widen(from_bits<Y>(Bits<Y>(bias_bits_)));
    });
    Rows rows;
#pragma unroll
    for (unsigned lower = 0; lower < 2; ++lower) {
      const unsigned holder = band * kWarpRows + lower * 8 + threadIdx.x % kWarpSize / 4;
      rows.scales[lower] = __shfl_sync(kAllLanes, operands_.alpha * row_scale_, holder);
      rows.biases[lower] = __shfl_sync(kAllLanes, bias, holder);
    }
    return rows;
  }

  // Of this thread's column where lane 0 has `col`, which is constant once loops are unrolled.
  __device__ __forceinline__ f32 column_scale(unsigned col) const {
    if constexpr (kHasColumns) {
      const unsigned holder = col % kWarpSize + threadIdx.x % 4 * 2;
      return __shfl_sync(kAllLanes, column_scales_[col / kWarpSize], holder);
    } else {
      return 1;
    }
  }

 private:
  const Operands<T>& operands_;
  f32 row_scale_ = 1;
  uint32_t bias_bits_ = 0;
  f32 column_scales_[F::kOwnCols / kWarpSize];
};

}  // namespace sparse::wgmma
