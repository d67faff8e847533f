// Rows of dense operands in vectors of 16 bytes, their sums, and the way from those into Y.
#pragma once

#include <cstdint>

#include "common/load.cuh"
#include "common/loaded.cuh"
#include "common/operands.cuh"

namespace sparse::spmm {

template <typename T>
constexpr unsigned kVector = kWidestLoadBytes / sizeof(T);

template <typename T>
using Vector = Pack<T, kVector<T>>;

template <typename T>
using LoadedVector = Loaded<T, kVector<T>>;

// An operand whose rows are whole, aligned vectors. pack.cuh copies any other into this form.
template <typename T>
struct Rows {
  const char* first;
  uint64_t stride;

  __device__ __forceinline__ Rows from_vector(uint64_t vector) const {
    return {first + vector * kWidestLoadBytes, stride};
  }

  __device__ __forceinline__ const Vector<T>* at(uint32_t row) const {
    return reinterpret_cast<const Vector<T>*>(first + row * stride);
  }
};

template <typename T>
using Plane = Vector<Accumulator<T>>;

// The sums of a 16-bit vector take two planes.
template <typename T>
constexpr unsigned kPlanes = sizeof(Accumulator<T>) / sizeof(T);

// A sum for each element of a vector.
template <typename T>
struct Sums {
  using Sum = Accumulator<T>;

  Plane<T> planes[kPlanes<T>];

  __device__ __forceinline__ Sum& operator[](unsigned item) {
    return planes[item / kVector<Sum>].items[item % kVector<Sum>];
  }

  __device__ __forceinline__ void add(Sum value, const LoadedVector<T>& x) {
#pragma unroll
    for (unsigned item = 0; item < kVector<T>; ++item) {
      (*this)[item] += value * x[item];
    }
  }
};

// An item as the 16-byte pieces in which it is moved.
template <typename Item>
struct Planes {
  using Piece = Vector<typename Item::Sum>;
  static constexpr unsigned kCount = sizeof(Item) / sizeof(Piece);
  static_assert(sizeof(Item) % sizeof(Piece) == 0, "a short piece would need loads of its own");

  Piece pieces[kCount];

  static __device__ __forceinline__ Planes of(const Item& item) {
    Planes planes;
    memcpy(&planes, &item, sizeof(item));
    return planes;
  }

  __device__ __forceinline__ Item item() const {
    Item item;
    memcpy(&item, this, sizeof(item));
    return item;
  }
};

// An array in shared memory. It keeps an item's planes apart, so that adjacent lanes touch adjacent
// banks.
template <typename Item, unsigned kCount>
struct SharedPlanes {
  using Piece = typename Planes<Item>::Piece;

  Piece planes[Planes<Item>::kCount][kCount];

  __device__ __forceinline__ void set(unsigned index, const Item& item) {
    set_at_byte(index * kWidestLoadBytes, item);
  }

  __device__ __forceinline__ void set_at_byte(unsigned byte, const Item& item) {
    const auto own = Planes<Item>::of(item);
#pragma unroll
    for (unsigned plane = 0; plane < Planes<Item>::kCount; ++plane) {
      char* first = reinterpret_cast<char*>(planes[plane]);
      *reinterpret_cast<Piece*>(first + byte) = own.pieces[plane];
    }
  }

  __device__ __forceinline__ Item get(unsigned index) const {
    Planes<Item> own;
#pragma unroll
    for (unsigned plane = 0; plane < Planes<Item>::kCount; ++plane) {
      own.pieces[plane] = planes[plane][index];
    }
    return own.item();
  }
};

// One vector of a tile of Y that is 2^lanes_log2 vectors wide.
struct Cell {
  unsigned row;
  unsigned lane;

  // Swizzled, so that a walk down a column spreads over the banks as one along a row does.
  __device__ __forceinline__ unsigned place(unsigned lanes_log2) const {
    return (row << lanes_log2) + (lane ^ (row & ((1u << lanes_log2) - 1)));
  }
};

template <typename T>
struct Output {
  Operands<T> operands;
  uint32_t width;
  uint32_t vectors;     // ceil(width / kVector)
  uint32_t is_by_rows;  // Whether Y's rows are nearer to contiguous than its columns.
  uint32_t is_vector;   // Whether they are contiguous and aligned to 16 bytes.

  // The `index`th cell of a tile, in the order in which Y lies in memory.
  __device__ __forceinline__ Cell cell(unsigned index, unsigned rows, unsigned lanes_log2) const {
    if (is_by_rows) return {index >> lanes_log2, index & ((1u << lanes_log2) - 1)};
    return {index % rows, index / rows};
  }

  // Elements past the width are dropped.
  __device__ __forceinline__ void store(uint32_t row, uint32_t vector, Sums<T> sums) const {
    using Sum = Accumulator<T>;
    const uint32_t first_col = vector * kVector<T>, inside = width - first_col;
    char* first = operands.y_at(row, first_col);
    const Sum scale = operands.scale_of(row), bias = operands.bias_of(row);
    Sum results[kVector<T>];
    const auto put = [&](auto type) {
      using Y = decltype(type);
      if (is_vector && inside >= kVector<T>) {
        return Operands<T>::template put<Y, kVector<T>>(first, results);
      }
#pragma unroll
      for (unsigned item = 0; item < kVector<T>; ++item) {
        Y* target = reinterpret_cast<Y*>(first + item * operands.y_col_stride);
        if (item < inside) *target = narrow<Y>(results[item]);
      }
    };
    // Decided once for the whole vector, since short rows spend most of their time here.
    if (operands.is_plain && !operands.column_scales) {
#pragma unroll
      for (unsigned item = 0; item < kVector<T>; ++item) results[item] = scale * sums[item] + bias;
      return put(T{});
    }
    // The last column stands in for those past it, so that no load has a condition.
    const auto col_of = [&](unsigned item) { return first_col + min(item, inside - 1); };
#pragma unroll
    for (unsigned item = 0; item < kVector<T>; ++item) {
      results[item] = scale * operands.column_scale_of(col_of(item)) * sums[item] + bias;
    }
    operands.template finish<1>(
        results, [&](unsigned item) { return operands.y_at(row, col_of(item)); },
        [&](unsigned item) { return operands.multiplier.at(row, col_of(item)); });
    operands.with_rounded_type(put);
  }
};

}  // namespace sparse::spmm
