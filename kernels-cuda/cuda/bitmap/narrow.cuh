// Y = A X with its epilogue, for A as a bitmap in f16 or bf16, and a narrow X.
//
// Suits    30% to 90% zeros in no pattern, and up to 16 columns. Each further 16 read A again.
// Layout   that of layout.cuh. Each warp copies its own values into shared memory, spreads them out
//          into fragments, and multiplies those on the dense tensor cores.
// Assumes  pack.cuh wrote the values; `Args` describes X and Y truly; they are disjoint.
// Numerics f32 sums, as in stream.cuh. Where a warp's rows of X are not finite, it multiplies only
//          the entries, one by one. beta == 0 never reads y.
// Launch   as in stream.cuh.
#pragma once

#include "bitmap/layout.cuh"
#include "ptx/mma.cuh"
#include "ptx/permute.cuh"

namespace sparse::bitmap {

// A stage has the masks, and then room for each warp's values, should it have no zeros. A lane reads
// two values whatever its mask says, and so may pass their end.
constexpr unsigned kMaskBytes = kThreads * sizeof(Masks);
constexpr unsigned kRoomBytes = two_four::kBandRows * kPatchDepth * 2 + kChunkBytes;

__device__ __forceinline__ unsigned own_room() {
  return kMaskBytes + threadIdx.x / kWarpSize * kRoomBytes;
}

template <typename T>
class Weights {
 public:
  static constexpr unsigned kBytes = kMaskBytes + kWarps * kRoomBytes;

  // It runs a step ahead of `fill`, which hides its loads.
  __device__ __forceinline__ void look_up(const Packed<T>& a, const two_four::Region& region,
                                          uint32_t step) {
    const uint64_t index = step_index(a, region.first_row / kRows, step);
    const uint32_t* starts = starts_of(a, index) + threadIdx.x / kWarpSize;
    start_ = load_cached(starts), end_ = load_cached(starts + 1);
    masks_ = masks_of(a, index), values_ = a.values;
  }

  __device__ __forceinline__ void fill(char* stage) const {
    if (threadIdx.x < kThreads / 2) {
      ptx::cp_async<16>(stage + threadIdx.x * kChunkBytes, masks_ + 2 * threadIdx.x);
    }
    char* to = stage + own_room() + own_lane() * kChunkBytes;
    const char* from = values_ + uint64_t{start_ + own_lane()} * kChunkBytes;
    // Unrolled, each copy would be under a condition, and work out both addresses again.
#pragma unroll 1
    for (uint32_t chunk = start_ + own_lane(); chunk < end_; chunk += kWarpSize) {
      ptx::cp_async<16>(to, from);
      to += kWarpSize * kChunkBytes, from += kWarpSize * kChunkBytes;
    }
  }

 private:
  const Masks* masks_;
  const char* values_;
  uint32_t start_, end_;
};

template <typename T, bool kXByRows>
struct Warp : FragmentSums<T, kXByRows, kStepDepth> {
  using X = typename Warp::X;

  __device__ __forceinline__ void multiply(const char* stage, const char* x, unsigned cols) {
    const unsigned first_row = own_half() * kPatchDepth;
    uint32_t b[2][2][4];
    // Zero times X is NaN just where X is not finite.
    f32 tests[2][4] = {};
#pragma unroll
    for (unsigned across = 0; across < 2; ++across) {
      X::load_fragments(x, first_row, across * 8, &b[across][0]);
      X::load_fragments(x, first_row + 2 * kFragmentDepth, across * 8, &b[across][1]);
#pragma unroll
      for (unsigned m = 0; m < 4; ++m) add(tests[across], {0, 0, 0, 0}, b[across], m);
    }
    bool is_spoilt = false;
#pragma unroll
    for (unsigned own = 0; own < 4; ++own) {
      is_spoilt |= column_of(own) < cols && tests[own / 2][own % 2] != 0;
    }
    if (__any_sync(kAllLanes, is_spoilt)) return multiply_entries(stage, x);

    const Masks masks = reinterpret_cast<const Masks*>(stage)[threadIdx.x];
    uint32_t byte = own_room();
#pragma unroll
    for (unsigned down = 0; down < 2; ++down) {
      const uint32_t mask = masks.items[down];
      uint32_t a[4][4];
      byte = each_register(mask, byte, [&](unsigned m, unsigned r, uint32_t own) {
        const auto* values = reinterpret_cast<const uint16_t*>(stage + own);
        a[m][r] = ptx::permute(values[0], values[1], selector(mask, m, r));
      });
#pragma unroll
      for (unsigned m = 0; m < 4; ++m) {
#pragma unroll
        for (unsigned across = 0; across < 2; ++across) {
          add(this->sums[down][across], a[m], b[across], m);
        }
      }
    }
  }

  __device__ __forceinline__ void put(f32* columns) const {
    this->put_scaled(columns, [](f32 sum) { return sum; });
  }

 private:
  // One of the four columns in which a lane has sums.
  static __device__ __forceinline__ unsigned column_of(unsigned own) {
    return own / 2 * 8 + own_lane() % 4 * 2 + own % 2;
  }

  static __device__ __forceinline__ void add(f32 (&sums)[4], const uint32_t (&a)[4],
                                             const uint32_t (&b)[2][4], unsigned m) {
    ptx::mma_m16n8k16<T>(sums, a, {b[m / 2][m % 2 * 2], b[m / 2][m % 2 * 2 + 1]});
  }

  // Picks a register's bytes from two values, whose upper halves supply the zeros. Its two bits
  // choose among 0x2222, 0x2210, 0x1022 and 0x5410, whose low and high bytes are the two tables.
  // The four fragments share all but the last step.
  static __device__ __forceinline__ uint32_t selector(uint32_t mask, unsigned m, unsigned r) {
    const uint32_t places = (mask >> 2 * r & 0x03030303) * 0x11 + 0x40404040;
    return ptx::permute(0x10221022, 0x54102222, places >> m / 2 * 16) >> m % 2 * 16;
  }

  // Every lane walks through all of the warp's values, and takes those of its own rows.
  __device__ __forceinline__ void multiply_entries(const char* stage, const char* x) {
    const Masks* masks = reinterpret_cast<const Masks*>(stage) + (threadIdx.x - own_lane());
    const T* value = reinterpret_cast<const T*>(stage + own_room());
#pragma unroll
    for (unsigned down = 0; down < 2; ++down) {
#pragma unroll 1
      for (unsigned group = 0; group < 8 * kWarpSize; ++group) {
        const unsigned right = group / (4 * kWarpSize), m = group / kWarpSize % 4;
        const unsigned lane = group % kWarpSize;
        const uint32_t bits = masks[lane].items[down] >> (8 * m + 4 * right) & 0xf;
        if (lane / 4 != own_lane() / 4) {
          value += __popc(bits);
          continue;
        }
        const unsigned row = own_half() * kPatchDepth + m * kFragmentDepth + right * 8 + lane % 4 * 2;
#pragma unroll
        for (unsigned bit = 0; bit < 4; ++bit) {
          if (!(bits >> bit & 1)) continue;
          const f32 factor = widen(*value++);
#pragma unroll
          for (unsigned own = 0; own < 4; ++own) {
            const T* input = reinterpret_cast<const T*>(x + X::offset(row + bit % 2, column_of(own)));
            this->sums[down][own / 2][bit / 2 * 2 + own % 2] += factor * widen(*input);
          }
        }
      }
    }
  }
};

// Each stage has room for no zeros, so there are only two, and several blocks hide the latency.
template <typename T, bool kXByRows>
using Kernel = Stream<T, Weights<T>, Warp<T, kXByRows>, 2>;

}  // namespace sparse::bitmap
