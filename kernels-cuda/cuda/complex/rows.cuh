// Y = A X for a complex X, and a real or complex A in CSR or in sliced ELL. One pass over the matrix
// serves kColumns columns of X.
//
// Suits    CSR: rows of like length, each shared by a power of two of lanes. Sliced ELL: many rows,
//          with a lane to each, so that a warp reads adjacent entries.
// Layout   a row has `len` entries from `first` on. They are adjacent in CSR, and 32 apart in a slice,
//          whose padding is never read.
// Assumes  each column indexes X; `row_order` is a permutation; X and Y are disjoint.
// Numerics each lane sums its entries in order, and a fixed tree joins the lanes. A real A has no
//          imaginary zeros, and a factor of 1 is left out, so that neither meets an infinity.
// Launch   ceil(rows * lanes / kThreads) by ceil(width / kColumns) blocks, no shared memory.
#pragma once

#include "common/complex.cuh"
#include "common/panel.cuh"

namespace sparse::complex_rows {

constexpr unsigned kThreads = 128;

// The same bytes as `Operands` has for a real type, but for the last three fields.
template <typename T>
struct Operands {
  const char* x;
  char* y;
  uint64_t x_row_stride, x_col_stride, y_row_stride, y_col_stride;
  const T *row_scales, *column_scales, *bias;  // Or null.
  LikeY multiplier;
  uint32_t unused[3];
  uint8_t unused_bytes[3];
  bool is_conjugated;
  T alpha, beta;

  __device__ __forceinline__ void store(uint32_t row, uint64_t col, T sum) const {
    const auto scaled = [](T value, T by) { return by.re == 1 && by.im == 0 ? value : value * by; };
    T* const own = reinterpret_cast<T*>(y + row * y_row_stride + col * y_col_stride);
    sum = scaled(sum, alpha);
    if (row_scales) sum = scaled(sum, row_scales[row]);
    if (column_scales) sum = scaled(sum, column_scales[col]);
    if (beta.re != 0 || beta.im != 0) sum += scaled(*own, beta);
    if (bias) sum += bias[row];
    if (multiplier.first) sum = scaled(sum, *reinterpret_cast<const T*>(multiplier.at(row, col)));
    *own = sum;
  }
};

template <typename W, typename T>
struct Args {
  Operands<T> operands;
  const uint32_t* offsets;    // In a slice, each row's first entry and length.
  const uint32_t* row_order;  // Null for CSR.
  const uint32_t* columns;
  const W* values;
  uint32_t rows, width, lane_bits, unused;
};

template <bool kIsAligned, typename T>
__device__ __forceinline__ T read(const char* address) {
  if constexpr (kIsAligned) {
    return load_cached(reinterpret_cast<const Pack<T, 1>*>(address)).items[0];
  } else {
    return load_cached(reinterpret_cast<const T*>(address));
  }
}

// Adds `len` entries, `step` apart. kBatch of them, and then their elements of X, are in flight together.
template <bool kIsAligned, unsigned kBatch, typename W, typename T, unsigned kColumns>
__device__ __forceinline__ void add(const Args<W, T>& args, uint32_t first, uint32_t len,
                                    uint32_t step, T (&sums)[kColumns]) {
  const Operands<T>& operands = args.operands;
  const char* inputs[kColumns];
#pragma unroll
  for (unsigned own = 0; own < kColumns; ++own) {
    inputs[own] = operands.x + panel_column<kColumns>(own, args.width) * operands.x_col_stride;
  }
#pragma unroll 1
  for (uint32_t done = 0; done < len; done += kBatch) {
    uint32_t columns[kBatch];
    W values[kBatch];
    T x[kBatch][kColumns];
    // The last entry is read again in place of those past it, so that no load has a condition.
#pragma unroll
    for (unsigned item = 0; item < kBatch; ++item) {
      const uint32_t entry = first + min(done + item, len - 1) * step;
      columns[item] = load_streamed(args.columns + entry);
      values[item] = load_streamed_whole(args.values + entry);
    }
#pragma unroll
    for (unsigned index = 0; index < kBatch * kColumns; ++index) {
      const unsigned item = index / kColumns, own = index % kColumns;
      x[item][own] = read<kIsAligned, T>(inputs[own] + columns[item] * operands.x_row_stride);
    }
#pragma unroll
    for (unsigned index = 0; index < kBatch * kColumns; ++index) {
      const unsigned item = index / kColumns, own = index % kColumns;
      const W value = conjugate_if(operands.is_conjugated, values[item]);
      T sum = sums[own];
      if constexpr (kIsComplex<W>) {
        sum.re = sum.re + value.re * x[item][own].re - value.im * x[item][own].im;
        sum.im = sum.im + value.re * x[item][own].im + value.im * x[item][own].re;
      } else {
        sum = {sum.re + value * x[item][own].re, sum.im + value * x[item][own].im};
      }
      if (item == 0 || done + item < len) sums[own] = sum;
    }
  }
}

template <unsigned kColumns, typename W, typename T>
__device__ __forceinline__ void run(const Args<W, T>& args) {
  constexpr unsigned kBatch = kColumns > 1 ? 2 : 4;
  const uint32_t lanes = 1u << args.lane_bits, lane = threadIdx.x % lanes;
  const uint32_t position = blockIdx.x * (kThreads >> args.lane_bits) + threadIdx.x / lanes;
  // Lanes past the last row stay, with an empty row, because the shuffles need the whole warp.
  uint32_t row = position, first = 0, len = 0;
  if (position < args.rows && args.row_order) {
    const auto span = load_streamed_pack<2>(args.offsets + 2 * uint64_t{position});
    row = load_streamed(args.row_order + position), first = span.items[0], len = span.items[1];
  } else if (position < args.rows) {
    first = load_cached(args.offsets + row) + lane;
    len = (load_cached(args.offsets + row + 1) + lanes - 1 - first) >> args.lane_bits;
  }
  const uint32_t step = args.row_order ? kWarpSize : lanes;
  T sums[kColumns] = {};
  if (reinterpret_cast<uintptr_t>(args.operands.x) % sizeof(T) == 0) {
    add<true, kBatch>(args, first, len, step, sums);
  } else {
    add<false, 1>(args, first, len, step, sums);
  }
  sum_across_group(sums, lanes);
  if (lane != 0 || position >= args.rows) return;
#pragma unroll
  for (unsigned own = 0; own < kColumns; ++own) {
    const uint32_t col = blockIdx.y * kColumns + own;
    if (col < args.width) args.operands.store(row, col, sums[own]);
  }
}

}  // namespace sparse::complex_rows
