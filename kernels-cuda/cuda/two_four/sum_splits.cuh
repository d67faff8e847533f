// Adds up the splits of a product, in order, and applies the epilogue. A thread has one element.
//
// Assumes  a product kernel has just run with the same argument and this many splits.
// Launch   ceil(rows * width / kThreads) blocks, no shared memory.
#pragma once

#include "two_four/product.cuh"

namespace sparse::two_four::sum_splits {

constexpr unsigned kThreads = 256;

template <typename T>
__device__ __forceinline__ void run(const Args<T>& args) {
  if (args.operands.is_gated_off()) return;
  const uint32_t element = blockIdx.x * kThreads + threadIdx.x;
  const uint32_t rows = args.a.rows, width = args.width, length = args.y_by_rows ? width : rows;
  if (element >= rows * width) return;
  const uint32_t line = element / length, item = element % length;
  const uint32_t row = args.y_by_rows ? line : item, col = args.y_by_rows ? item : line;
  const uint32_t splits = divide_up(args.a.depth, args.split_depth);
  Total<T> sum = 0;
#pragma unroll 4
  for (uint32_t split = 0; split < splits; ++split) {
    sum += load_streamed(args.partial_sum(split, row, col));
  }
  args.operands.store(row, col, sum);
}

}  // namespace sparse::two_four::sum_splits
