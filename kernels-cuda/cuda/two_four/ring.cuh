// A ring of kStages stages in shared memory, each a tile of A and one of X, kept full by cp.async.
#pragma once

#include "two_four/weight_tile.cuh"

namespace sparse::two_four {

// For each stage, the whole block calls one of the `fill`s and then `advance`. It may read the
// stage until then.
template <typename T, class Weights, class X, unsigned kDepth, unsigned kStages>
class Ring {
  static constexpr unsigned kStageBytes = Weights::kBytes + X::kBytes;
  static_assert(kStageBytes % 128 == 0, "the swizzles count on stages that start at bank 0");

 public:
  static constexpr unsigned kBytes = kStages * kStageBytes;

  // Returns once the split's first stage has landed.
  __device__ __forceinline__ Ring(const Args<T>& args, const Region& region, char* shared)
      : weights_(args.a, region),
        x_(args, region, threadIdx.x),
        shared_(shared),
        next_col_(args.split_start()),
        end_col_(args.split_end()),
        whole_end_col_(weights_.is_whole() && x_.is_whole() ? end_col_ / kDepth * kDepth : 0) {
#pragma unroll 1
    for (; free_ < kBytes - kStageBytes; free_ += kStageBytes) fill();
    ptx::cp_async_wait<kStages - 2>();
    __syncthreads();
  }

  __device__ __forceinline__ const char* weights() const { return shared_ + current_; }
  __device__ __forceinline__ const char* x() const { return weights() + Weights::kBytes; }

  __device__ __forceinline__ bool is_past_end() const {
    return next_col_ >= end_col_ + (kStages - 1) * kDepth;
  }

  // Starts the next copies. Past the split's end the group is empty, so that waits still count it.
  __device__ __forceinline__ void fill() {
    if (next_col_ < end_col_) {
      weights_.fill(shared_ + free_, next_col_);
      x_.fill(shared_ + free_ + Weights::kBytes, next_col_);
    }
    close_group();
  }

  __device__ __forceinline__ bool is_next_whole() const { return next_col_ < whole_end_col_; }

  // For when `is_next_whole`. It tests nothing, so its copies can be spread among the products.
  __device__ __forceinline__ void fill_whole() {
    weights_.template fill<true>(shared_ + free_, next_col_);
    x_.template copy_chunks<true>(shared_ + free_ + Weights::kBytes, next_col_);
    close_group();
  }

  __device__ __forceinline__ void advance() {
    ptx::cp_async_wait<kStages - 2>();
    __syncthreads();
    free_ = current_;
    current_ = current_ == kBytes - kStageBytes ? 0 : current_ + kStageBytes;
  }

 private:
  __device__ __forceinline__ void close_group() {
    ptx::cp_async_commit();
    next_col_ += kDepth;
  }

  const Weights weights_;
  const X x_;
  char* shared_;
  unsigned current_ = 0;
  unsigned free_ = 0;
  uint32_t next_col_;
  uint32_t end_col_;
  uint32_t whole_end_col_;
};

}  // namespace sparse::two_four
