// Takes a warpgroup's sums to Y. In most forms the tensor cores wait for that, so it has
// two ways.
//
// The quick way is in quick_store.cuh. It is unrolled, and so leaves to the other way, which is a
// loop, whatever is long or rare: GELU, an 8-bit Y, column scales of a 16-bit product, and lines
// that do not divide into aligned pieces. It takes either beta or a gate (SiLU, a multiplier or
// both), and those only for a 16-bit Y. The largest tile has no registers for a quick 32-bit Y.
#pragma once

#include "ptx/prefetch.cuh"
#include "wgmma/quick_store.cuh"

namespace sparse::wgmma {

template <typename F>
class Epilogue {
  using T = typename F::Element;
  using Sums = typename F::Sums;

 public:
  // Starts loading the scales and biases of the part of Y at `first`.
  __device__ __forceinline__ Epilogue(const Args<T>& args, char* outbox, unsigned consumer,
                                      Place first)
      : args_(args),
        outbox_(outbox, consumer, args.y_by_rows),
        first_(first),
        terms_(args, first) {}

  __device__ __forceinline__ const Outbox& outbox() const { return outbox_; }

  // Brings the part of `incoming` into L2. Each thread follows a line, and none branches alone.
  __device__ __forceinline__ void prefetch() const {
    const unsigned lines = args_.y_by_rows ? kPartRows : F::kOwnCols;
    const unsigned length = args_.y_by_rows ? F::kOwnCols : kPartRows;
    const unsigned stride = ptx::kCacheLineBytes / args_.operands.y_element_bytes();
    const unsigned thread = held_index(threadIdx.x) % kWarpgroupSize;
#pragma unroll 1
    for (unsigned start = 0; start < lines; start += kWarpgroupSize) {
      const unsigned line = min(start + thread, lines - 1);
      // It ends on the last item, which in an unaligned line has a cache line of its own.
#pragma unroll 1
      for (unsigned next = 0; next < length + stride; next += stride) {
        const unsigned item = min(next, length - 1);
        const Place own = {min(first_.row + (args_.y_by_rows ? line : item), args_.rows - 1),
                           min(first_.col + (args_.y_by_rows ? item : line), args_.width - 1)};
        ptx::prefetch_to_l2(args_.incoming.at(own.row, own.col));
      }
    }
  }

  __device__ __forceinline__ void store(const Sums& sums) const {
    const Operands<T>& operands = args_.operands;
    const unsigned bytes = operands.y_element_bytes();
    const bool reads_y = operands.beta != 0, multiplies = operands.multiplier.first;
    const bool is_gated = multiplies || operands.activation == Activation::kSilu;
    const bool may_be_quick = args_.y_is_aligned && operands.activation != Activation::kGelu &&
                              (Terms<F>::kHasColumns || !operands.column_scales) &&
                              has_whole_runs(first_, {kPartRows, F::kOwnCols}, 8);
    const QuickStore<F> quick(args_, terms_, first_);
    if (may_be_quick && bytes == 2 && !is_gated) {
      quick.template store_halves<false>(outbox_, sums);
    } else if (may_be_quick && bytes == 2 && !reads_y && (!multiplies || args_.incoming.first)) {
      quick.template store_halves<true>(outbox_, sums);
    } else if (may_be_quick && bytes == 4 && !reads_y && !is_gated && !F::kIsLargest) {
      quick.store_words(outbox_, sums);
    } else {
      store_in_a_loop(sums);
    }
  }

 private:
  static constexpr unsigned kPartRows = F::kOwnBands * kBandRows;
  static constexpr unsigned kWordCols = Outbox::kCols<4>;
  // The largest tile leaves too few registers for a longer one.
  static constexpr unsigned kLoopRun = F::kIsLargest ? 2 : 4;

  // Whether Y's edge cuts no run of a part's lines.
  __device__ __forceinline__ bool has_whole_runs(Place first, Place extent, unsigned run) const {
    const uint32_t end = args_.y_by_rows ? first.col + extent.col : first.row + extent.row;
    return min(end, args_.y_by_rows ? args_.width : args_.rows) % run == 0;
  }

  __device__ __forceinline__ bool is_inside(Place place) const {
    return place.row < args_.rows && place.col < args_.width;
  }

  __device__ __forceinline__ void store_in_a_loop(const Sums& sums) const {
    constexpr unsigned kAcross = F::kOwnCols / kWordCols, kParts = F::kOwnBands * kAcross;
#pragma unroll 1
    for (unsigned part = 0; part < kParts; ++part) {
      const Place corner = {first_.row + part / kAcross * kBandRows,
                            first_.col + part % kAcross * kWordCols};
      if (!is_inside(corner)) continue;
      const Outbox outbox = outbox_.afresh();
      outbox.sync();
      // Registers cannot be indexed at run time.
#pragma unroll
      for (unsigned known = 0; known < kParts; ++known) {
        const Total<T>* fragment = &sums[known / kAcross][known % kAcross * kWordCols / 2];
        if (part == known) outbox.put_words(fragment);
      }
      outbox.sync();
      if (args_.y_is_aligned && has_whole_runs(corner, {kBandRows, kWordCols}, kLoopRun)) {
        finish_runs<kLoopRun>(outbox, corner);
      } else {
        finish_runs<1>(outbox, corner);
      }
    }
  }

  template <unsigned kRun>
  __device__ __forceinline__ void finish_runs(const Outbox& outbox, Place corner) const {
#pragma unroll 1
    for (unsigned pass = 0; pass < kBandRows * kWordCols / kWarpgroupSize / kRun; ++pass) {
      const Place own = outbox.place_of<4, kRun>(pass);
      const Place first = {corner.row + own.row, corner.col + own.col};
      if (!is_inside(first)) continue;
      f32 scales[kRun], biases[kRun];
#pragma unroll
      for (unsigned item = 0; item < kRun; ++item) {
        const uint32_t row = first.row + (args_.y_by_rows ? 0 : item);
        const uint32_t col = first.col + (args_.y_by_rows ? item : 0);
        scales[item] = args_.operands.scale_of(row) * args_.operands.column_scale_of(col);
        biases[item] = args_.operands.bias_of(row);
      }
      const auto run = outbox.words<Total<T>, kRun>(own);
      args_.operands.store_runs({args_.y_at(first)}, run.items, scales, biases, [&](unsigned item) {
        return args_.operands.multiplier.at(first.row + (args_.y_by_rows ? 0 : item),
                                            first.col + (args_.y_by_rows ? item : 0));
      });
    }
  }

  const Args<T>& args_;
  Outbox outbox_;
  Place first_;
  Terms<F> terms_;
};

}  // namespace sparse::wgmma
