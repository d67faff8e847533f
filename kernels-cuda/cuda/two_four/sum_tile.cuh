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
  using Elements = Pack<T, kItems>;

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
      if constexpr (kIsEightBit<T>) {
        memory_.biases[threadIdx.x] = EightBitOutput<T>(args_.operands).bias_of(row);
      } else {
        memory_.biases[threadIdx.x] = args_.operands.bias_of(row);
      }
    }
    __syncthreads();
    const bool takes_packs = args_.y_takes_packs && length() % kItems == 0;
    if (args_.partial_sums) {
      write_partial_sums();
    } else if constexpr (kIsEightBit<T>) {
      takes_packs ? write_runs<kItems>() : write_runs<1>();
    } else if (!takes_packs) {
      write_elements();
    } else if (args_.operands.activation == Activation::kIdentity) {
      write_packs<Activation::kIdentity, 4>();
    } else if (args_.operands.activation == Activation::kRelu) {
      write_packs<Activation::kRelu, 2>();
    } else {
      write_packs<Activation::kGelu, 1>();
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

  // This item of the region's first line.
  __device__ __forceinline__ char* y_at(unsigned item) const {
    const Operands<T>& operands = args_.operands;
    return operands.y + (region_.first_row + (by_rows() ? 0 : item)) * operands.y_row_stride +
           (region_.first_col + (by_rows() ? item : 0)) * operands.y_col_stride;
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

  __device__ __forceinline__ void write_elements() const {
    const Walk own = walk<1>();
    if (own.item >= length()) return;
    char* first = y_at(own.item);
    const Scale own_scale = scale_of(!by_rows(), own.item);
#pragma unroll 1
    for (unsigned line = own.line; line < lines(); line += own.step) {
      const unsigned row = by_rows() ? line : own.item;
      T* target = reinterpret_cast<T*>(first + line * y_line_stride());
      *target = args_.operands.finish(*sum_at(line, own.item),
                                      own_scale * scale_of(by_rows(), line), memory_.biases[row],
                                      target);
    }
  }

  // For the 8-bit types, whose Y may be of several.
  template <unsigned kCount>
  __device__ __forceinline__ void write_runs() const {
    const Walk own = walk<kCount>();
    if (own.item >= length()) return;
    char* first = y_at(own.item);
    const auto own_scales = scales_from<kCount>(own.item);
    // Fetched a line ahead, since a column's comes from global memory.
    Scale line_scale = scale_of(by_rows(), min(own.line, lines() - 1));
#pragma unroll 1
    for (unsigned line = own.line; line < lines(); line += own.step) {
      const auto sums = *reinterpret_cast<const Pack<Sum, kCount>*>(sum_at(line, own.item));
      Scale scales[kCount], biases[kCount];
#pragma unroll
      for (unsigned item = 0; item < kCount; ++item) {
        scales[item] = own_scales.items[item] * line_scale;
        biases[item] = memory_.biases[by_rows() ? line : own.item + item];
      }
      line_scale = scale_of(by_rows(), min(line + own.step, lines() - 1));
      EightBitOutput<T>(args_.operands)
          .store_run(first + line * y_line_stride(), sums.items, scales, biases);
    }
  }

  // A constant activation leaves no branch between the elements of a batch of lines.
  template <Activation kActivation, unsigned kBatch>
  __device__ __forceinline__ void write_packs() const {
    Operands<T> operands = args_.operands;
    operands.activation = kActivation;
    const Walk own = walk<kItems>();
    if (own.item >= length()) return;
    char* first = y_at(own.item);
    const Sums scales = scales_from<kItems>(own.item);
    // With Y by columns, a thread has the same rows in every line.
    Sums biases = *reinterpret_cast<const Sums*>(memory_.biases + (by_rows() ? 0 : own.item));
#pragma unroll 1
    for (unsigned start = own.line; start < lines(); start += kBatch * own.step) {
      Elements results[kBatch] = {};
      Elements* targets[kBatch];
      Scale line_scales[kBatch];
#pragma unroll
      for (unsigned turn = 0; turn < kBatch; ++turn) {
        const unsigned line = start + turn * own.step;
        targets[turn] = reinterpret_cast<Elements*>(first + line * y_line_stride());
        if (operands.beta != 0 && line < lines()) results[turn] = *targets[turn];
        line_scales[turn] = scale_of(by_rows(), min(line, lines() - 1));
      }
#pragma unroll
      for (unsigned turn = 0; turn < kBatch; ++turn) {
        const unsigned line = start + turn * own.step;
        const Sums sums = *reinterpret_cast<const Sums*>(sum_at(line, own.item));
        if (by_rows()) {
          for (Sum& bias : biases.items) bias = memory_.biases[line];
        }
#pragma unroll
        for (unsigned item = 0; item < kItems; ++item) {
          T& result = results[turn].items[item];
          result = operands.finish(sums.items[item], scales.items[item] * line_scales[turn],
                                   biases.items[item], &result);
        }
        if (line < lines()) *targets[turn] = results[turn];
      }
    }
  }

  const Args<T>& args_;
  const Region& region_;
  Memory& memory_;
};

}  // namespace sparse::two_four
