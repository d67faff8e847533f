// Finishes a warpgroup's results in registers, and moves Y 16 bytes a thread.
#pragma once

#include "ptx/async_copy.cuh"
#include "wgmma/outbox.cuh"
#include "wgmma/terms.cuh"

namespace sparse::wgmma {

template <typename F>
class QuickStore {
  using T = typename F::Element;

 public:
  __device__ __forceinline__ QuickStore(const Args<T>& args, const Terms<F>& terms, Place first)
      : args_(args), terms_(terms), first_(first) {}

  __device__ __forceinline__ void store_words(const Outbox& outbox,
                                              const typename F::Sums& sums) const {
    each_outbox<kWordCols>([&](Place corner, const Rows& rows) {
      const Total<T>* own = &sums[corner.row / kBandRows][corner.col / 2];
      f32 results[kWordCols / 2];
      if (args_.operands.is_exact()) {
        memcpy(results, own, sizeof(results));
      } else {
        scale(results, own, rows, corner.col);
        rectify(results);
      }
      outbox.sync();
      outbox.put_words(results);
      deliver<4>(outbox, corner);
    });
  }

  // The old Y, or if kIsGated the multiplier, comes in through the outbox, the way that results go
  // out. A gate has its own copy, so that other products need not jump over its code.
  template <bool kIsGated>
  __device__ __forceinline__ void store_halves(const Outbox& outbox,
                                               const typename F::Sums& sums) const {
    const bool collects = args_.incoming.first;
    unsigned line = outbox.own_line();
    // The last tile may have read the outbox in another order than `collect` writes it.
    if (collects) outbox.sync();
    each_outbox<kHalfCols>([&](Place corner, const Rows& rows) {
      if (collects) collect(outbox, corner);
      outbox.sync();
#pragma unroll
      for (unsigned own = 0; own < kHalfCols; own += kBatchCols) {
        const unsigned col = corner.col + own;
        Results results;
        scale(results, &sums[corner.row / kBandRows][col / 2], rows, col);
        if constexpr (kIsGated) {
          rectify(results);
          activate_if<Activation::kSilu>(args_.operands.activation, results);
          if (collects) take(outbox, line, [&](unsigned item, f32 by) { results[item] *= by; });
        } else {
          const f32 beta = args_.operands.beta;
          if (collects) take(outbox, line, [&](unsigned item, f32 y) { results[item] += beta * y; });
          rectify(results);
        }
        put_rounded(results, outbox, line);
        line = outbox.moved(line, own ^ (own + kBatchCols) % kHalfCols);
      }
      deliver<2>(outbox, corner);
    });
  }

 private:
  static constexpr unsigned kHalfCols = Outbox::kCols<2>, kWordCols = Outbox::kCols<4>;
  // 16-bit results are finished this many columns at a time. With more, the largest tile spills.
  static constexpr unsigned kBatchCols = 16, kPairs = kBatchCols / 4;
  using Results = f32[2 * kPairs];
  using Rows = typename Terms<F>::Rows;
  using Run = Pack<uint32_t, 4>;
  static constexpr unsigned kPasses = kOutboxBytes / kWarpgroupSize / sizeof(Run);

  // Calls `visit` with the corner of each band by kCols columns of the part, and its rows' terms.
  template <unsigned kCols, typename Visit>
  __device__ __forceinline__ void each_outbox(Visit visit) const {
#pragma unroll
    for (unsigned band = 0; band < F::kOwnBands; ++band) {
      const Rows rows = terms_.of_rows(band);
#pragma unroll
      for (unsigned col = 0; col < F::kOwnCols; col += kCols) {
        visit(Place{band * kBandRows, col}, rows);
      }
    }
  }

  template <unsigned kCount>
  __device__ __forceinline__ void scale(f32 (&results)[kCount], const Total<T>* sums,
                                        const Rows& rows, unsigned col) const {
#pragma unroll
    for (unsigned own = 0; own < kCount / 2; ++own) {
      const f32 column_scale = terms_.column_scale(col + own / 2 * 8 + own % 2);
#pragma unroll
      for (unsigned lower = 0; lower < 2; ++lower) {
        const unsigned item = own / 2 * 4 + lower * 2 + own % 2;
        results[item] = rows.scales[lower] * column_scale * f32(sums[item]) + rows.biases[lower];
      }
    }
  }

  // Calls `use` with each collected element of a batch.
  template <typename Use>
  __device__ __forceinline__ void take(const Outbox& outbox, unsigned line, Use use) const {
    Outbox::Pairs pairs;
    outbox.take_pairs(pairs, line);
    with_pair_type([&](auto type) {
#pragma unroll
      for (unsigned pair = 0; pair < kPairs; ++pair) {
        const auto both = from_bits<decltype(type)>(pairs[pair]);
        use(2 * pair, widen(both.x));
        use(2 * pair + 1, widen(both.y));
      }
    });
  }

  template <unsigned kCount>
  __device__ __forceinline__ void rectify(f32 (&results)[kCount]) const {
    activate_if<Activation::kRelu>(args_.operands.activation, results);
  }

  __device__ __forceinline__ void put_rounded(const Results& results, const Outbox& outbox,
                                              unsigned line) const {
    Outbox::Pairs pairs;
    with_pair_type([&](auto both) {
#pragma unroll
      for (unsigned pair = 0; pair < kPairs; ++pair) {
        if constexpr (std::is_same_v<decltype(both), __half2>) {
          both = __floats2half2_rn(results[2 * pair], results[2 * pair + 1]);
        } else {
          both = __floats2bfloat162_rn(results[2 * pair], results[2 * pair + 1]);
        }
        memcpy(&pairs[pair], &both, sizeof(both));
      }
    });
    outbox.put_pairs(pairs, line);
  }

  // Calls `visit` with each pass whose run is in Y, and that run's address in an array like Y.
  template <unsigned kItemBytes, typename Byte, typename Visit>
  __device__ __forceinline__ void each_run(const Outbox& outbox, Place part, Place corner,
                                           Byte* array, uint64_t row_stride, uint64_t col_stride,
                                           Visit visit) const {
    constexpr unsigned kRun = sizeof(Run) / kItemBytes;
    const Place own = outbox.place_of<kItemBytes, kRun>(0);
    const Place first = {part.row + own.row, part.col + own.col};
    const int rows_left = args_.rows - first.row - corner.row;
    const int cols_left = args_.width - first.col - corner.col;
    const int lines_left =
        min(rows_left, cols_left) <= 0 ? 0 : args_.y_by_rows ? rows_left : cols_left;
    const unsigned pass_lines = outbox.lines_per_pass<kItemBytes, kRun>();
    const uint64_t pitch = args_.y_by_rows ? row_stride : col_stride;
    const auto offset = [&](Place place) { return place.row * row_stride + place.col * col_stride; };
    Byte* run = array + offset(first) + offset(corner);
#pragma unroll
    for (unsigned pass = 0; pass < kPasses; ++pass, run += pass_lines * pitch) {
      if (int(pass * pass_lines) < lines_left) visit(pass, run);
    }
  }

  // A thread overwrites only the runs that it has delivered.
  __device__ __forceinline__ void collect(const Outbox& outbox, Place corner) const {
    const LikeY& from = args_.incoming;
    const auto copy = [&](unsigned pass, const char* run) {
      ptx::cp_async<16>(outbox.halves(pass), run);
    };
    each_run<2>(outbox, first_, corner, from.first, from.row_stride, from.col_stride, copy);
    ptx::cp_async_commit();
    ptx::cp_async_wait<0>();
  }

  template <unsigned kItemBytes>
  __device__ __forceinline__ void deliver(const Outbox& outbox, Place corner) const {
    outbox.sync();
    Run runs[kPasses];
#pragma unroll
    for (unsigned pass = 0; pass < kPasses; ++pass) {
      runs[pass] = kItemBytes == 2 ? *outbox.halves(pass)
                                   : outbox.words<uint32_t, 4>(outbox.place_of<4, 4>(pass));
    }
    const Operands<T>& to = args_.operands;
    const auto store = [&](unsigned pass, char* run) { *reinterpret_cast<Run*>(run) = runs[pass]; };
    // Where registers are short, the addresses seem to depend on the results, so that they are not
    // worked out while those are. blockIdx.z is always 0.
    const uint32_t zero = F::kIsLargest ? runs[0].items[0] & blockIdx.z : 0;
    const Place part = {first_.row | zero, first_.col | zero};
    each_run<kItemBytes>(outbox, part, corner, to.y, to.y_row_stride, to.y_col_stride, store);
  }

  // Calls `visit` with a value of the type that holds two elements of a 16-bit Y.
  template <typename Visit>
  __device__ __forceinline__ void with_pair_type(Visit visit) const {
    if (kIsEightBit<T> ? args_.operands.y_type == OutputType::kF16 : std::is_same_v<T, f16>) {
      visit(__half2{});
    } else {
      visit(__nv_bfloat162{});
    }
  }

  const Args<T>& args_;
  const Terms<F>& terms_;
  Place first_;
};

}  // namespace sparse::wgmma
