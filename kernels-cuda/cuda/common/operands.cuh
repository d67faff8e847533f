// The dense side of a product, and everything that is done to a sum on its way into Y.
#pragma once

#include <cstdint>

#include "common/activation.cuh"
#include "common/eight_bit.cuh"
#include "common/load.cuh"

namespace sparse {

// The type of Y, the bias and the multiplier. kOwn is X's.
enum class OutputType : uint8_t { kOwn, kF32, kF16, kBf16, kI32 };

// A read-only array of Y's type and shape.
struct LikeY {
  const char* first;  // Or null.
  uint64_t row_stride;
  uint64_t col_stride;

  __device__ __forceinline__ const char* at(uint32_t row, uint64_t col) const {
    return first + row * row_stride + col * col_stride;
  }
};

// T is X's type. Y's is known only at run time, and only loads and stores depend on it, so the
// arithmetic is compiled once. Every branch on an option goes the same way in all threads.
//
// Strides count bytes, which saves a shift in every gather.
template <typename T>
struct Operands {
  using Sum = Accumulator<T>;

  const char* x;
  char* y;
  uint64_t x_row_stride;
  uint64_t x_col_stride;
  uint64_t y_row_stride;
  uint64_t y_col_stride;
  const Sum* row_scales;     // Or null.
  const Sum* column_scales;  // Or null.
  const char* bias;          // Or null.
  LikeY multiplier;
  const uint32_t* gate;  // Or null.
  uint32_t open_gate;
  Activation activation;
  OutputType y_type;
  // Whether Y is of T, with no beta, activation or multiplier. One test then skips them all.
  bool is_plain;
  Sum alpha;
  Sum beta;

  // A matrix with fill launches two kernels, and an earlier one sets the gate to say which is to
  // run. Every product kernel returns at once on this; all its threads get the same answer.
  __device__ __forceinline__ bool is_gated_off() const { return gate && *gate != open_gate; }

  // Whether Y is i32. It then takes the sums as they are, or adds them if beta is 1.
  __device__ __forceinline__ bool is_exact() const {
    return std::is_same_v<T, i8> && y_type == OutputType::kI32;
  }

  // Calls `visit` with a value of Y's type. Not for when `is_exact`.
  template <typename Visit>
  __device__ __forceinline__ void with_rounded_type(Visit visit) const {
    if constexpr (kIsEightBit<T>) {
      if (y_type == OutputType::kBf16) return visit(bf16{});
      if (y_type == OutputType::kF16) return visit(f16{});
    }
    if constexpr (sizeof(T) < sizeof(f32)) {
      if (y_type == OutputType::kF32) return visit(f32{});
    }
    visit(T{});
  }

  __device__ __forceinline__ unsigned y_element_bytes() const {
    unsigned bytes = sizeof(i32);
    if (!is_exact()) with_rounded_type([&](auto type) { bytes = sizeof(type); });
    return bytes;
  }

  __device__ __forceinline__ char* y_at(uint32_t row, uint64_t col) const {
    return y + row * y_row_stride + col * y_col_stride;
  }

  // An element's scale is the product of these two. The first includes alpha.
  __device__ __forceinline__ Sum scale_of(uint32_t row) const {
    return row_scales ? alpha * row_scales[row] : alpha;
  }

  __device__ __forceinline__ Sum column_scale_of(uint64_t col) const {
    return column_scales ? column_scales[col] : Sum(1);
  }

  // Of the rows from `first` on.
  template <unsigned kCount>
  __device__ __forceinline__ void load_biases(uint32_t first, Sum (&biases)[kCount]) const {
    if (!bias) return;
    with_rounded_type([&](auto type) {
      const auto* own = reinterpret_cast<const decltype(type)*>(bias) + first;
#pragma unroll
      for (unsigned item = 0; item < kCount; ++item) biases[item] = widen(own[item]);
    });
  }

  __device__ __forceinline__ Sum bias_of(uint32_t row) const {
    Sum biases[1] = {};
    load_biases(row, biases);
    return biases[0];
  }

  // Takes scaled and biased sums through beta, the activation and the multiplier. The functions give
  // an item's address in Y, which is read in aligned runs of kRun, and in the multiplier.
  template <unsigned kRun, unsigned kCount, typename OldAt, typename FactorAt>
  __device__ __forceinline__ void finish(Sum (&results)[kCount], OldAt old_at,
                                         FactorAt factor_at) const {
    if (beta != 0) {
      read<kRun, kCount>(old_at, [&](unsigned item, Sum old) { results[item] += beta * old; });
    }
    activate_if<Activation::kRelu>(activation, results);
    activate_if<Activation::kGelu>(activation, results);
    activate_if<Activation::kSilu>(activation, results);
    if (multiplier.first) {
      read<1, kCount>(factor_at, [&](unsigned item, Sum factor) { results[item] *= factor; });
    }
  }

  // Rounds kRun results into adjacent elements, which are aligned to all of them or to 16 bytes.
  template <typename Y, unsigned kRun>
  static __device__ __forceinline__ void put(char* first, const Sum* results) {
    constexpr unsigned kMost = kWidestLoadBytes / sizeof(Y), kPiece = kRun < kMost ? kRun : kMost;
#pragma unroll
    for (unsigned start = 0; start < kRun; start += kPiece) {
      Pack<Y, kPiece> piece;
#pragma unroll
      for (unsigned item = 0; item < kPiece; ++item) {
        piece.items[item] = narrow<Y>(results[start + item]);
      }
      reinterpret_cast<Pack<Y, kPiece>*>(first)[start / kPiece] = piece;
    }
  }

  // Finishes runs of up to 4 adjacent elements, each aligned as a whole, from their whole sums. All
  // are read before any is written, so their loads are in flight together and a run may come twice.
  template <unsigned kRuns, unsigned kCount, typename FactorAt>
  __device__ __forceinline__ void store_runs(char* const (&runs)[kRuns],
                                             const Total<T> (&sums)[kCount],
                                             const Sum (&scales)[kCount],
                                             const Sum (&biases)[kCount],
                                             FactorAt factor_at) const {
    constexpr unsigned kRun = kCount / kRuns;
    if constexpr (std::is_same_v<T, i8>) {
      if (is_exact()) return store_exact(runs, sums);
    }
    Sum results[kCount];
#pragma unroll
    for (unsigned item = 0; item < kCount; ++item) {
      results[item] = scales[item] * Sum(sums[item]) + biases[item];
    }
    const auto put_all = [&](auto type) {
#pragma unroll
      for (unsigned run = 0; run < kRuns; ++run) {
        put<decltype(type), kRun>(runs[run], results + run * kRun);
      }
    };
    // An 8-bit Y is too rare, and its rounding too long, for a second copy.
    if constexpr (!kIsEightBit<T>) {
      if (is_plain) return put_all(T{});
    }
    finish<kRun>(results, [&](unsigned item) { return runs[item / kRun]; }, factor_at);
    with_rounded_type(put_all);
  }

  // Takes an element's whole sum, so that it is rounded once.
  __device__ __forceinline__ void store(uint32_t row, uint64_t col, Total<T> sum) const {
    store_runs<1, 1>({y_at(row, col)}, {sum}, {scale_of(row) * column_scale_of(col)},
                     {bias_of(row)}, [&](unsigned) { return multiplier.at(row, col); });
  }

 private:
  // Loads kCount elements of Y's type, and then calls `use` with each.
  template <unsigned kRun, unsigned kCount, typename At, typename Use>
  __device__ __forceinline__ void read(At at, Use use) const {
    with_rounded_type([&](auto type) {
      using Run = Pack<decltype(type), kRun>;
      Run runs[kCount / kRun];
#pragma unroll
      for (unsigned item = 0; item < kCount; item += kRun) {
        runs[item / kRun] = *reinterpret_cast<const Run*>(at(item));
      }
#pragma unroll
      for (unsigned item = 0; item < kCount; ++item) {
        use(item, widen(runs[item / kRun].items[item % kRun]));
      }
    });
  }

  // Unsigned, so that adding to Y wraps.
  template <unsigned kRuns, unsigned kCount>
  __device__ __forceinline__ void store_exact(char* const (&runs)[kRuns],
                                              const i32 (&sums)[kCount]) const {
    constexpr unsigned kRun = kCount / kRuns;
    using Run = Pack<uint32_t, kRun>;
    Run totals[kRuns] = {};
#pragma unroll
    for (unsigned run = 0; run < kRuns; ++run) {
      if (beta != 0) totals[run] = *reinterpret_cast<const Run*>(runs[run]);
    }
#pragma unroll
    for (unsigned item = 0; item < kCount; ++item) {
      totals[item / kRun].items[item % kRun] += uint32_t(sums[item]);
    }
#pragma unroll
    for (unsigned run = 0; run < kRuns; ++run) *reinterpret_cast<Run*>(runs[run]) = totals[run];
  }
};

}  // namespace sparse
