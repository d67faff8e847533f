// A block's sums, on their way through shared memory from any order in registers to Y's lines.
#pragma once

#include "two_four/product.cuh"

namespace sparse::two_four {

template <typename T, unsigned kRows, unsigned kCols, unsigned kThreads>
class SumTile {
  using Sum = Total<T>;
  using Scale = Accumulator<T>;
  static constexpr unsigned kItems = kPack<Sum>;
  using Sums = Pack<Sum, kItems>;

 public:
  // With these, a warp stores an mma fragment without bank conflicts: in pairs along a row, and
  // singly down a column.
  static constexpr unsigned kRowPitch = kCols + 8;
  static constexpr unsigned kColPitch = kRows + 4;
  static_assert(kRows * kRowPitch >= kCols * kColPitch);

  struct Memory {
    Sum sums[kRows * kRowPitch];
    Scale scales[kRows];
    Scale biases[kRows];
  };

  __device__ __forceinline__ SumTile(const Args<T>& args, const Region& region, char* shared)
      : args_(args), region_(region), memory_(*reinterpret_cast<Memory*>(shared)) {}

  __device__ __forceinline__ Sum* at(unsigned row, unsigned col) const {
    return memory_.sums + (by_rows() ? row * kRowPitch + col : col * kColPitch + row);
  }

  // The whole block calls this, once each thread has put its sums.
  __device__ __forceinline__ void write() const {
    static_assert(kRows <= kThreads);
    if (threadIdx.x < region_.rows) {
      const uint32_t row = region_.first_row + threadIdx.x;
      memory_.scales[threadIdx.x] = args_.operands.scale_of(row);
      memory_.biases[threadIdx.x] = args_.operands.bias_of(row);
    }
    __syncthreads();
    if (args_.partial_sums) {
      write_partial_sums();
    } else if (args_.y_takes_packs && length() % kItems == 0) {
      write_runs<kItems, 4>();
    } else {
      write_runs<1, 1>();
    }
  }

 private:
  // A thread keeps its place within a line, and takes every `step`th line.
  struct Walk {
    unsigned item;
    unsigned line;
    unsigned step;
  };

  __device__ __forceinline__ bool by_rows() const { return args_.y_by_rows; }
  __device__ __forceinline__ unsigned lines() const {
    return by_rows() ? region_.rows : region_.cols;
  }
  __device__ __forceinline__ unsigned length() const {
    return by_rows() ? region_.cols : region_.rows;
  }

  template <unsigned kCount>
  __device__ __forceinline__ Walk walk() const {
    constexpr unsigned kInRow = kCols / kCount, kInCol = kRows / kCount;
    if (by_rows()) return {threadIdx.x % kInRow * kCount, threadIdx.x / kInRow, kThreads / kInRow};
    return {threadIdx.x % kInCol * kCount, threadIdx.x / kInCol, kThreads / kInCol};
  }

  __device__ __forceinline__ const Sum* sum_at(unsigned line, unsigned item) const {
    return memory_.sums + line * (by_rows() ? kRowPitch : kColPitch) + item;
  }

  // An element's scale is that of its line times that of its place in the line.
  __device__ __forceinline__ Scale scale_of(bool is_row, unsigned index) const {
    return is_row ? memory_.scales[index]
                  : args_.operands.column_scale_of(region_.first_col + index);
  }

  template <unsigned kCount>
  __device__ __forceinline__ Pack<Scale, kCount> scales_from(unsigned item) const {
    Pack<Scale, kCount> scales;
#pragma unroll
    for (unsigned next = 0; next < kCount; ++next) {
      scales.items[next] = scale_of(!by_rows(), item + next);
    }
    return scales;
  }

  __device__ __forceinline__ uint64_t y_line_stride() const {
    return by_rows() ? args_.operands.y_row_stride : args_.operands.y_col_stride;
  }

  __device__ __forceinline__ uint32_t row_of(unsigned line, unsigned item) const {
    return region_.first_row + (by_rows() ? line : item);
  }

  __device__ __forceinline__ uint64_t col_of(unsigned line, unsigned item) const {
    return region_.first_col + (by_rows() ? item : line);
  }

  __device__ __forceinline__ void write_partial_sums() const {
    const Walk own = walk<kItems>();
    if (own.item >= length()) return;
    Sum* first = args_.partial_sum(blockIdx.y, region_.first_row, region_.first_col) + own.item;
#pragma unroll 2
    for (unsigned line = own.line; line < lines(); line += own.step) {
      *reinterpret_cast<Sums*>(first + line * args_.partial_pitch) =
          *reinterpret_cast<const Sums*>(sum_at(line, own.item));
    }
  }

  // Takes kBatch lines at a time, so that their loads from global memory are in flight together.
  template <unsigned kRun, unsigned kBatch>
  __device__ __forceinline__ void write_runs() const {
    const Operands<T>& operands = args_.operands;
    const Walk own = walk<kRun>();
    if (own.item >= length()) return;
    char* first = operands.y_at(row_of(0, own.item), col_of(0, own.item));
    const auto own_scales = scales_from<kRun>(own.item);
    // With Y by columns, a thread has the same rows in every line.
    const auto own_biases =
        *reinterpret_cast<const Pack<Scale, kRun>*>(memory_.biases + (by_rows() ? 0 : own.item));
#pragma unroll 1
    for (unsigned start = own.line; start < lines(); start += kBatch * own.step) {
      // Past the last line, it repeats the batch's first.
      const auto line_of = [&](unsigned turn) {
        return start + turn * own.step < lines() ? start + turn * own.step : start;
      };
      char* runs[kBatch];
      Sum sums[kBatch * kRun];
      Scale scales[kBatch * kRun], biases[kBatch * kRun];
#pragma unroll
      for (unsigned turn = 0; turn < kBatch; ++turn) {
        const unsigned line = line_of(turn);
        runs[turn] = first + line * y_line_stride();
        const auto run = *reinterpret_cast<const Pack<Sum, kRun>*>(sum_at(line, own.item));
        const Scale line_scale = scale_of(by_rows(), line);
#pragma unroll
        for (unsigned item = 0; item < kRun; ++item) {
          sums[turn * kRun + item] = run.items[item];
          scales[turn * kRun + item] = own_scales.items[item] * line_scale;
          biases[turn * kRun + item] = by_rows() ? memory_.biases[line] : own_biases.items[item];
        }
      }
      operands.store_runs(runs, sums, scales, biases, [&](unsigned index) {
        const LikeY& factors = operands.multiplier;
        const unsigned line = line_of(index / kRun);
        return factors.at(row_of(line, own.item), col_of(line, own.item)) +
               index % kRun * (by_rows() ? factors.col_stride : factors.row_stride);
      });
    }
  }

  const Args<T>& args_;
  const Region& region_;
  Memory& memory_;
};

}  // namespace sparse::two_four
