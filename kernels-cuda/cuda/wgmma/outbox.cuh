// The shared memory in which a warpgroup turns fragments of results into runs along Y's lines.
//
// It holds one band by 64 columns of 16-bit results, or by 32 columns of words. All 128 threads
// `sync` between writing it and reading it, and before writing it again.
#pragma once

#include "ptx/held_index.cuh"
#include "ptx/ldmatrix.cuh"
#include "ptx/stmatrix.cuh"
#include "ptx/warp_roles.cuh"
#include "wgmma/tiles.cuh"

namespace sparse::wgmma {

class Outbox {
 public:
  static constexpr unsigned kLineBytes = kOutboxBytes / kBandRows;
  template <unsigned kItemBytes>
  static constexpr unsigned kCols = kLineBytes / kItemBytes;
  // A fragment of 16 columns, as pairs of adjacent 16-bit results.
  using Pairs = uint32_t[4];

  __device__ __forceinline__ Outbox(char* bytes, unsigned consumer, bool by_rows)
      : bytes_(bytes),
        thread_(held_index(threadIdx.x) % kWarpgroupSize),
        barrier_(1 + consumer),
        by_rows_(by_rows) {}

  // A copy whose addresses the compiler cannot compute ahead of a loop, and keep in registers.
  __device__ __forceinline__ Outbox afresh() const { return {bytes_, barrier_ - 1, by_rows_}; }

  __device__ __forceinline__ void sync() const {
    ptx::named_barrier_sync(barrier_, kWarpgroupSize);
  }

  // What `ask` gives in the first thread, which calls it once all have come here.
  template <typename Ask>
  __device__ __forceinline__ bool first_says(Ask ask) const {
    auto* answer = reinterpret_cast<uint32_t*>(bytes_);
    sync();
    if (thread_ == 0) *answer = ask();
    sync();
    // The shuffle shows the compiler that a warp keeps together.
    return __shfl_sync(kAllLanes, *answer, 0);
  }

  // In a pass, adjacent threads take adjacent runs of kRun items.
  template <unsigned kItemBytes, unsigned kRun>
  __device__ __forceinline__ unsigned lines_per_pass() const {
    return by_rows_ ? kWarpgroupSize * kRun / kCols<kItemBytes> : kWarpgroupSize * kRun / kBandRows;
  }

  // Where this thread's run starts.
  template <unsigned kItemBytes, unsigned kRun>
  __device__ __forceinline__ Place place_of(unsigned pass) const {
    const unsigned own = thread_ * kRun, line = pass * lines_per_pass<kItemBytes, kRun>();
    return by_rows_ ? Place{line + own / kCols<kItemBytes>, own % kCols<kItemBytes>}
                    : Place{own % kBandRows, line + own / kBandRows};
  }

  // Where the line starts that this lane names of the four matrices of the first 16 columns.
  __device__ __forceinline__ unsigned own_line() const {
    const unsigned lane = thread_ % kWarpSize, matrix = lane / 8;
    const unsigned row = thread_ / kWarpSize * kWarpRows + matrix % 2 * 8, col = matrix / 2 * 8;
    return held_index(half_at((by_rows_ ? row : col) + lane % 8, by_rows_ ? col : row));
  }

  // The line for the columns whose numbers differ by XOR with `cols`, a multiple of 16. Moving on
  // from the last keeps one address in a register, where the compiler would keep all.
  __device__ __forceinline__ unsigned moved(unsigned line, unsigned cols) const {
    return held_index(line ^ cols * (by_rows_ ? 2 : kLineBytes));
  }

  // The results are laid along Y's lines.
  __device__ __forceinline__ void put_pairs(const Pairs& pairs, unsigned line) const {
    char* own = bytes_ + line;
    by_rows_ ? ptx::stmatrix<false>(own, pairs) : ptx::stmatrix<true>(own, pairs);
  }

  // A lane reads the line that it would write, so no `sync` is needed between the two.
  __device__ __forceinline__ void take_pairs(Pairs& pairs, unsigned line) const {
    const char* own = bytes_ + line;
    by_rows_ ? ptx::ldmatrix<false>(pairs, own) : ptx::ldmatrix<true>(pairs, own);
  }

  // The eight results at `place_of<2, 8>(pass)`.
  __device__ __forceinline__ Pack<uint32_t, 4>* halves(unsigned pass) const {
    char* first = bytes_ + half_at(thread_ / 8, thread_ % 8 * 8);
    return reinterpret_cast<Pack<uint32_t, 4>*>(first) + pass * kWarpgroupSize;
  }

  // Takes the 16 words of a fragment that start at `words`. They always lie by rows.
  template <typename Word>
  __device__ __forceinline__ void put_words(const Word* words) const {
    const unsigned lane = thread_ % kWarpSize, row = thread_ / kWarpSize * kWarpRows + lane / 4;
    const unsigned own = word_at(row, lane % 4 * 2);
#pragma unroll
    for (unsigned pair = 0; pair < 8; ++pair) {
      char* to = bytes_ + (own ^ word_at(pair % 2 * 8, pair / 2 * 8));
      *reinterpret_cast<Pack<Word, 2>*>(to) = {{words[2 * pair], words[2 * pair + 1]}};
    }
  }

  template <typename Word, unsigned kRun>
  __device__ __forceinline__ Pack<Word, kRun> words(Place first) const {
    const unsigned own = word_at(first.row, first.col);
    if (by_rows_) return *reinterpret_cast<const Pack<Word, kRun>*>(bytes_ + own);
    Pack<Word, kRun> run;
#pragma unroll
    for (unsigned item = 0; item < kRun; ++item) {
      run.items[item] = *reinterpret_cast<const Word*>(bytes_ + (own ^ word_at(item, 0)));
    }
    return run;
  }

 private:
  static __device__ __forceinline__ unsigned half_at(unsigned line, unsigned item) {
    return line * kLineBytes + (2 * item ^ line % 8 * 16);
  }

  // Spreads over the banks both four adjacent rows, as written, and every fourth, as read.
  // Two places whose rows and columns have no bit in common add up by XOR.
  static __device__ __forceinline__ unsigned word_at(unsigned row, unsigned col) {
    return row * kLineBytes + (4 * col ^ row % 4 * 32 ^ row / 4 % 8 * 16);
  }

  char* bytes_;
  // Opaque, or the addresses made from it would all be kept in registers through the main loop.
  unsigned thread_;
  unsigned barrier_;
  bool by_rows_;
};

}  // namespace sparse::wgmma
