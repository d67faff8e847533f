// The product of an 8-bit CSR matrix, a thread to an element of Y.
//
// Suits    standing behind a mask: it nearly always finds its gate shut, and so is not tuned.
// Layout   plain CSR; X and Y have any strides.
// Assumes  each column indexes X; X and Y are disjoint.
// Numerics sums in the order of a row's entries.
// Launch   any number of blocks, which loop over Y. No shared memory.
#pragma once

#include <cstdint>

#include "common/operands.cuh"

namespace sparse::masked_product {

constexpr unsigned kThreads = 256;

template <typename T>
struct Args {
  Operands<T> operands;
  const uint32_t* offsets;
  const uint32_t* columns;
  const T* values;
  uint64_t rows;
  uint64_t width;
};

template <typename T>
__device__ __forceinline__ void run(const Args<T>& args) {
  static_assert(std::is_same_v<T, e4m3>, "i8 has no NaN, and so needs no mask");
  const Operands<T>& operands = args.operands;
  if (operands.is_gated_off()) return;
  for (uint64_t element = uint64_t{blockIdx.x} * kThreads + threadIdx.x;
       element < args.rows * args.width; element += uint64_t{gridDim.x} * kThreads) {
    const auto row = uint32_t(element / args.width);
    const uint64_t col = element % args.width;
    const char* x = operands.x + col * operands.x_col_stride;
    f32 sum = 0;
    for (uint32_t entry = args.offsets[row]; entry < args.offsets[row + 1]; ++entry) {
      const char* met = x + args.columns[entry] * operands.x_row_stride;
      sum += widen(args.values[entry]) * widen(*reinterpret_cast<const T*>(met));
    }
    operands.store(row, col, sum);
  }
}

}  // namespace sparse::masked_product
