// Takes a warpgroup's sums to Y. The tensor cores are idle meanwhile, so it has two ways.
//
// The quick way finishes results in registers and stores 16 bytes a thread. It is unrolled, and so
// leaves to the other way, which is a loop, whatever is long or rare: GELU, beta, an 8-bit Y,
// column scales of a 16-bit product, and lines that do not divide into aligned pieces.
#pragma once

#include "hopper/outbox.cuh"
#include "hopper/output.cuh"
#include "hopper/tiles.cuh"

namespace sparse::hopper {

template <typename F>
class Epilogue {
  using T = typename F::Element;
  using Sums = typename F::Sums;

 public:
  __device__ __forceinline__ Epilogue(const Args<T>& args, char* outbox, unsigned consumer)
      : args_(args), output_(args.operands), outbox_(outbox, consumer, args.y_by_rows) {}

  // Starts loading what the part of Y at `first` needs, apart from its sums.
  __device__ __forceinline__ void prepare(Place first) {
    first_ = first;
    const unsigned lane = threadIdx.x % kWarpSize, warp = threadIdx.x % kWarpgroupSize / kWarpSize;
#pragma unroll
    for (unsigned own = 0; own < 2 * F::kOwnBands; ++own) {
      const unsigned down = own / 2 * kBandRows + warp * kWarpRows + own % 2 * 8 + lane / 4;
      const uint32_t row = min(first.row + down, args_.rows - 1);
      row_scales_[own] = args_.operands.scale_of(row);
      biases_[own] = output_.bias_of(row);
    }
#pragma unroll
    for (unsigned own = 0; kScalesColumns && own < F::kOwnCols / kWarpSize; ++own) {
      const uint32_t col = min(first.col + own * kWarpSize + lane, args_.width - 1);
      column_scales_[own] = args_.operands.column_scale_of(col);
    }
  }

  __device__ __forceinline__ void store(const Sums& sums) const {
    if (args_.y_is_aligned && args_.operands.beta == 0 && output_.element_bytes() > 1 &&
        args_.operands.activation != Activation::kGelu &&
        (kScalesColumns || !args_.operands.column_scales) &&
        has_whole_runs(first_, {F::kOwnBands * kBandRows, F::kOwnCols}, 8)) {
#pragma unroll
      for (unsigned band = 0; band < F::kOwnBands; ++band) {
#pragma unroll
        for (unsigned col = 0; col < F::kOwnCols; col += kWordCols) store_quickly(sums, band, col);
      }
    } else {
      store_in_a_loop(sums);
    }
  }

 private:
  // Whether the quick way does. It takes registers, and only quantised inputs usually have them.
  static constexpr bool kScalesColumns = kIsEightBit<T>;
  static constexpr unsigned kHalfCols = Outbox::kCols<2>, kWordCols = Outbox::kCols<4>;
  static constexpr unsigned kPasses = kOutboxBytes / kWarpgroupSize / sizeof(uint4);
  // The largest tile leaves too few registers for a longer one.
  static constexpr unsigned kLoopRun = sizeof(Sums) > 128 * sizeof(f32) ? 2 : 4;
  using Results = f32[kWordCols / 2];

  // Whether Y's edge cuts no run of a part's lines.
  __device__ __forceinline__ bool has_whole_runs(Place first, Place extent, unsigned run) const {
    const uint32_t end = args_.y_by_rows ? first.col + extent.col : first.row + extent.row;
    return min(end, args_.y_by_rows ? args_.width : args_.rows) % run == 0;
  }

  __device__ __forceinline__ bool is_inside(Place place) const {
    return place.row < args_.rows && place.col < args_.width;
  }

  __device__ __forceinline__ uint64_t offset_of(Place place) const {
    return place.row * args_.operands.y_row_stride + place.col * args_.operands.y_col_stride;
  }

  // Stores the outbox, whose corner is at `corner` of this warpgroup's part.
  template <unsigned kItemBytes>
  __device__ __forceinline__ void deliver(Place corner) const {
    constexpr unsigned kRun = sizeof(uint4) / kItemBytes;
    using Run = Pack<uint32_t, 4>;
    Run runs[kPasses];
#pragma unroll
    for (unsigned pass = 0; pass < kPasses; ++pass) {
      runs[pass] = kItemBytes == 2 ? outbox_.halves(pass)
                                   : outbox_.words<uint32_t, 4>(outbox_.place_of<4, 4>(pass));
    }
    const Place own = outbox_.place_of<kItemBytes, kRun>(0);
    const Place first = {first_.row + own.row, first_.col + own.col};
    const int rows_left = args_.rows - first.row - corner.row;
    const int cols_left = args_.width - first.col - corner.col;
    const int lines_left =
        min(rows_left, cols_left) <= 0 ? 0 : args_.y_by_rows ? rows_left : cols_left;
    const unsigned pass_lines = outbox_.lines_per_pass<kItemBytes, kRun>();
    const Operands<T>& operands = args_.operands;
    const uint64_t pitch = args_.y_by_rows ? operands.y_row_stride : operands.y_col_stride;
    char* to = operands.y + offset_of(first) + offset_of(corner);
#pragma unroll
    for (unsigned pass = 0; pass < kPasses; ++pass, to += pass_lines * pitch) {
      if (int(pass * pass_lines) < lines_left) *reinterpret_cast<Run*>(to) = runs[pass];
    }
  }

  // Scales, biases and activates the fragment of 32 columns that starts at `col`.
  __device__ __forceinline__ void finish(Results& results, const Sums& all_sums, unsigned band,
                                         unsigned col) const {
    const Total<T>* sums = &all_sums[band][col / 2];
    if (output_.is_exact()) {
#pragma unroll
      for (unsigned item = 0; item < kWordCols / 2; ++item) {
        results[item] = __int_as_float(sums[item]);
      }
      return;
    }
#pragma unroll
    for (unsigned own = 0; own < kWordCols / 4; ++own) {
      f32 column_scale = 1;
      if constexpr (kScalesColumns) {
        const unsigned holder = own / 2 * 8 + threadIdx.x % 4 * 2 + own % 2;
        column_scale = __shfl_sync(kAllLanes, column_scales_[col / kWarpSize], holder);
      }
#pragma unroll
      for (unsigned lower = 0; lower < 2; ++lower) {
        const unsigned item = own / 2 * 4 + lower * 2 + own % 2, row = 2 * band + lower;
        results[item] = row_scales_[row] * column_scale * f32(sums[item]) + biases_[row];
      }
    }
    if (args_.operands.activation == Activation::kRelu) {
#pragma unroll
      for (f32& result : results) result = activate(Activation::kRelu, result);
    }
  }

  template <typename Y>
  static __device__ __forceinline__ void round_to_pairs(uint32_t (&pairs)[2][4],
                                                        const Results& results) {
#pragma unroll
    for (unsigned pair = 0; pair < kWordCols / 4; ++pair) {
      const f32 low = results[2 * pair], high = results[2 * pair + 1];
      if constexpr (std::is_same_v<Y, f16>) {
        const __half2 both = __floats2half2_rn(low, high);
        memcpy(&pairs[pair / 4][pair % 4], &both, sizeof(both));
      } else {
        const __nv_bfloat162 both = __floats2bfloat162_rn(low, high);
        memcpy(&pairs[pair / 4][pair % 4], &both, sizeof(both));
      }
    }
  }

  // Takes 32 columns. It needs two such calls to fill the outbox with 16-bit results.
  __device__ __forceinline__ void store_quickly(const Sums& sums, unsigned band,
                                                unsigned col) const {
    Results results;
    finish(results, sums, band, col);
    if (output_.element_bytes() == 4) {
      outbox_.put_words(results);
      return deliver<4>({band * kBandRows, col});
    }
    uint32_t pairs[2][4];
    if (kIsEightBit<T> ? args_.operands.y_type == OutputType::kF16 : std::is_same_v<T, f16>) {
      round_to_pairs<f16>(pairs, results);
    } else {
      round_to_pairs<bf16>(pairs, results);
    }
    outbox_.put_pairs(pairs, col % kHalfCols);
    if (col % kHalfCols > 0) deliver<2>({band * kBandRows, col - kWordCols});
  }

  __device__ __forceinline__ void store_in_a_loop(const Sums& sums) const {
    constexpr unsigned kAcross = F::kOwnCols / kWordCols, kParts = F::kOwnBands * kAcross;
#pragma unroll 1
    for (unsigned part = 0; part < kParts; ++part) {
      const Place corner = {first_.row + part / kAcross * kBandRows,
                            first_.col + part % kAcross * kWordCols};
      if (!is_inside(corner)) continue;
      const Outbox outbox = outbox_.afresh();
      // Registers cannot be indexed at run time.
#pragma unroll
      for (unsigned known = 0; known < kParts; ++known) {
        const Total<T>* fragment = &sums[known / kAcross][known % kAcross * kWordCols / 2];
        if (part == known) outbox.put_words(fragment);
      }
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
        biases[item] = output_.bias_of(row);
      }
      const auto run = outbox.words<Total<T>, kRun>(own);
      char* to = args_.operands.y + offset_of(first);
      output_.template store_run<kRun>(to, run.items, scales, biases);
    }
  }

  const Args<T>& args_;
  Output<T> output_;
  Outbox outbox_;
  Place first_;
  // Of this thread's rows. A warp's lanes share out the columns.
  f32 row_scales_[2 * F::kOwnBands];
  f32 biases_[2 * F::kOwnBands];
  f32 column_scales_[F::kOwnCols / kWarpSize];
};

}  // namespace sparse::hopper
