// What some adjacent terms of a row reduce to, and the way from a whole row's into Y.
#pragma once

#include <cmath>
#include <cstdint>

#include "common/vectors.cuh"
#include "common/warp.cuh"
#include "csr/matrix.cuh"

namespace sparse::spmm {

// What a kernel keeps of the terms. A minimum is the greatest of the negated terms.
enum class Kept { kSum, kGreatest, kGreatestAndColumn };

template <unsigned kCount>
struct Winners {
  int32_t columns[kCount];
};

template <>
struct Winners<0> {};

// For the first kCount elements of a vector.
template <typename T, Kept kKept, unsigned kCount = kVector<T>>
struct alignas(16) Partial : Winners<kKept == Kept::kGreatestAndColumn ? kCount : 0> {
  using Element = T;
  using Sum = Accumulator<T>;
  // The form in which the parts of a split row wait to be joined.
  using Carry = Partial<T, kKept == Kept::kSum ? Kept::kSum : Kept::kGreatestAndColumn>;
  static constexpr unsigned kItems = kCount;
  static constexpr bool kIsSum = kKept == Kept::kSum;
  static constexpr bool kHasColumns = kKept == Kept::kGreatestAndColumn;

  Sum values[kCount];

  static __device__ __forceinline__ Partial of_no_terms() {
    Partial none = {};
#pragma unroll
    for (unsigned item = 0; item < kCount; ++item) none.values[item] = kIsSum ? 0 : -INFINITY;
    return none;
  }

  __device__ __forceinline__ int32_t column(unsigned item) const {
    if constexpr (kHasColumns) {
      return this->columns[item];
    } else {
      return 0;
    }
  }

  // Takes in what comes after all that it holds. So the first of equal terms wins, or the first NaN.
  __device__ __forceinline__ void add(unsigned item, Sum later, int32_t column) {
    Sum& value = values[item];
    if constexpr (kIsSum) {
      value += later;
    } else {
      const bool wins = !(later <= value) & (value == value);
      value = wins ? later : value;
      if constexpr (kHasColumns) this->columns[item] = wins ? column : this->columns[item];
    }
  }

  __device__ __forceinline__ void add(Sum value, uint32_t column, const LoadedVector<T>& x) {
#pragma unroll
    for (unsigned item = 0; item < kCount; ++item) add(item, value * x[item], column);
  }

  __device__ __forceinline__ void add(const Partial& later) {
#pragma unroll
    for (unsigned item = 0; item < kCount; ++item) add(item, later.values[item], later.column(item));
  }

  // That of the lane this far below. Every lane of the warp must call it.
  __device__ __forceinline__ Partial shuffled_up(unsigned distance) const {
    Partial below = {};
#pragma unroll
    for (unsigned item = 0; item < kCount; ++item) {
      below.values[item] = __shfl_up_sync(kAllLanes, values[item], distance);
      if constexpr (kHasColumns) {
        below.columns[item] = __shfl_up_sync(kAllLanes, column(item), distance);
      }
    }
    return below;
  }

  __device__ __forceinline__ Carry carry() const {
    Carry carry = {};
#pragma unroll
    for (unsigned item = 0; item < kCount; ++item) {
      carry.values[item] = values[item];
      if constexpr (kHasColumns) carry.columns[item] = column(item);
    }
    return carry;
  }
};

// What an aggregation asks beyond a product, for which it is all zeros.
struct Reduction {
  char* argmax;  // Or null.
  uint64_t argmax_row_stride;
  uint64_t argmax_col_stride;
  bool argmax_is_vector;  // Whether its rows are contiguous, and aligned for `store_argmax`.
  bool is_mean;
  bool is_minimum;

  // The factor that makes the wanted term the greatest. It changes no other bit.
  template <typename Sum>
  __device__ __forceinline__ Sum sign() const {
    return is_minimum ? -1 : 1;
  }

  // Takes what all of a row's terms reduce to.
  template <typename T, typename Whole>
  __device__ __forceinline__ void store(const Output<T>& output, const Csr<T>& matrix, uint32_t row,
                                        uint32_t vector, Whole whole) const {
    if constexpr (Whole::kIsSum) {
      if (is_mean) divide(whole, matrix.offsets + row);
    } else {
      settle(whole, matrix, row);
      if constexpr (Whole::kHasColumns) {
        if (argmax) store_argmax(whole.columns, row, vector * kVector<T>, output.width);
      }
    }
    if constexpr (Whole::kItems == 1) {
      output.operands.store(row, 0, whole.values[0]);
    } else {
      Sums<T> sums;
#pragma unroll
      for (unsigned item = 0; item < kVector<T>; ++item) sums[item] = whole.values[item];
      output.store(row, vector, sums);
    }
  }

 private:
  template <typename Whole>
  static __device__ __forceinline__ void divide(Whole& whole, const uint32_t* offsets) {
    const typename Whole::Sum count = max(load_cached(offsets + 1) - load_cached(offsets), 1u);
#pragma unroll
    for (unsigned item = 0; item < Whole::kItems; ++item) whole.values[item] /= count;
  }

  // No term beats the minus infinity that a search starts from, if the row is empty or all its terms
  // equal that. Telling those apart here keeps the test out of the inner loop.
  template <typename T, typename Whole>
  __device__ __forceinline__ void settle(Whole& whole, const Csr<T>& matrix, uint32_t row) const {
    bool is_unbeaten = false;
#pragma unroll
    for (unsigned item = 0; item < Whole::kItems; ++item) {
      is_unbeaten |= whole.values[item] == -INFINITY;
    }
    int32_t first_column = 0;
    if (is_unbeaten) {
      const uint32_t first = load_cached(matrix.offsets + row);
      const bool is_empty = first == load_cached(matrix.offsets + row + 1);
      first_column = is_empty ? -1 : int32_t(load_cached(matrix.columns + first));
    }
#pragma unroll
    for (unsigned item = 0; item < Whole::kItems; ++item) {
      auto& value = whole.values[item];
      if constexpr (Whole::kHasColumns) {
        if (value == -INFINITY) whole.columns[item] = first_column;
      }
      value = first_column < 0 ? 0 : sign<typename Whole::Sum>() * value;
    }
  }

  // Elements past the width are dropped.
  template <unsigned kCount>
  __device__ __forceinline__ void store_argmax(const int32_t (&columns)[kCount], uint32_t row,
                                               uint32_t first_col, uint32_t width) const {
    constexpr unsigned kRun = kCount < kVector<int32_t> ? kCount : kVector<int32_t>;
    char* first = argmax + row * argmax_row_stride + first_col * argmax_col_stride;
    if (argmax_is_vector && first_col + kCount <= width) {
#pragma unroll
      for (unsigned start = 0; start < kCount; start += kRun) {
        Pack<int32_t, kRun> run;
#pragma unroll
        for (unsigned item = 0; item < kRun; ++item) run.items[item] = columns[start + item];
        reinterpret_cast<Pack<int32_t, kRun>*>(first)[start / kRun] = run;
      }
      return;
    }
#pragma unroll
    for (unsigned item = 0; item < kCount; ++item) {
      int32_t* target = reinterpret_cast<int32_t*>(first + item * argmax_col_stride);
      if (first_col + item < width) *target = columns[item];
    }
  }
};

}  // namespace sparse::spmm
