// Y = A X with its epilogue, for 2:4 A and a narrow X, at the speed at which A can be read.
// X is of T, and A of W, which may be narrower.
//
// Suits    up to 16 columns of X in 16 or 8 bits, or 8 in f32 and f64. Each further panel of that
//          many reads A again.
// Layout   a block has one band of A, and its warps take turns along it. In a step, a warp loads 4
//          KiB of values straight into registers, and the rows of X that they meet into its own
//          shared memory. No barrier spans the block until the sums are added up.
// Assumes  `a` was packed by pack.cuh; `Args` describes X and Y truly; they are disjoint.
// Numerics each warp sums along its steps, and the warps' sums are added in order. Padding meets
//          only zeros; beta == 0 never reads y.
// Launch   one block per band and panel, by splits; no dynamic shared memory.
#pragma once

#include "common/loaded.cuh"
#include "two_four/fragment.cuh"
#include "two_four/x_tile.cuh"

namespace sparse::two_four::narrow {

// A warp has 4.5 KiB in flight, so even one block on each multiprocessor can keep DRAM busy.
constexpr unsigned kWarps = 8;
constexpr unsigned kThreads = kWarps * kWarpSize;
template <typename T>
constexpr unsigned kMinBlocks = sizeof(T) == 8 || kIsEightBit<T> ? 2 : 3;
// Between the columns of a warp's sums. It lets an mma fragment be stored without bank conflicts.
constexpr unsigned kPitch = kBandRows + 4;

// Against a wider X, i8 loads only 2 KiB in a step, since the rows of X for more would not fit.
template <typename T, typename W>
constexpr unsigned kLoadsPerStep = sizeof(W) == 1 && sizeof(T) > 1 ? 4 : 8;
template <typename T, typename W>
constexpr unsigned kStepDepth = kLoadsPerStep<T, W> * kPack<W> * 2;

template <typename Item, unsigned kLoads>
__device__ __forceinline__ void load_values(const char* step, unsigned lane,
                                            Item (&values)[kLoads]) {
  const Item* own = reinterpret_cast<const Item*>(step) + lane;
#pragma unroll
  for (unsigned load = 0; load < kLoads; ++load) {
    values[load] = load_streamed(own + load * kWarpSize);
  }
}

template <typename T, bool kXByRows, typename W>
struct TensorCoreWarp {
  static constexpr unsigned kCols = 16;
  static constexpr unsigned kPairs = kStepDepth<T, W> / kFragmentDepth<T>;
  static constexpr unsigned kMetadataLoads = kPairs / 2 / kTilesPerMetadataLoad<T>;
  using X = XTile<T, kXByRows, kStepDepth<T, W>, kCols, kWarpSize, true>;

  Total<T> sums[2][2][4] = {};
  Registers values[kLoadsPerStep<T, W>];
  Registers metadata[kMetadataLoads];

  __device__ __forceinline__ void load(const char* first_value, const char* first_word,
                                       unsigned lane) {
    const unsigned slot = metadata_tile<T>(lane) * kWarpSize / 2 + metadata_slot<T>(lane);
#pragma unroll
    for (unsigned load = 0; load < kMetadataLoads; ++load) {
      metadata[load] =
          load_streamed(reinterpret_cast<const Registers*>(first_word) + load * kWarpSize + slot);
    }
    load_values(first_value, lane, values);
  }

  __device__ __forceinline__ void multiply(const char* x, unsigned) {
#pragma unroll
    for (unsigned pair = 0; pair < kPairs; ++pair) {
      uint32_t b[2][4];
#pragma unroll
      for (unsigned across = 0; across < 2; ++across) {
        if (across % X::kFragmentsPerLoad == 0) {
          X::load_fragments(x, pair * kFragmentDepth<T>, across * 8, b + across);
        }
#pragma unroll
        for (unsigned down = 0; down < 2; ++down) {
          const unsigned fragment = 2 * pair + down;
          const Registers& loaded = values[fragment * kLoadsPerFragmentPair<T, W> / 2];
          multiply_fragment<T>(sums[down][across], unpack_values<T, W>(loaded, down), b[across],
                               metadata, fragment / 4, fragment % 4);
        }
      }
    }
  }

  __device__ __forceinline__ void put(Total<T>* columns, unsigned lane) const {
    Total<T>* own = columns + lane % 4 * 2 * X::kFragmentsPerLoad * kPitch + lane / 4;
#pragma unroll
    for (unsigned fragment = 0; fragment < 4; ++fragment) {
#pragma unroll
      for (unsigned r = 0; r < 4; ++r) {
        const unsigned down = fragment / 2, across = fragment % 2;
        const unsigned col = X::kInterleaves ? r % 2 * 2 + across : across * 8 + r % 2;
        own[col * kPitch + down * kFragmentRows + r / 2 * 8] = true_sum<T>(sums[down][across][r]);
      }
    }
  }
};

// A lane has a row. The warp's reads of X fall on the four rows of one group, so they broadcast.
template <typename T, bool kXByRows, typename W>
struct CudaCoreWarp {
  static constexpr unsigned kCols = 8;
  static constexpr unsigned kWords = kStepDepth<T, W> / kMaskDepth;
  // Unpadded rows of f64 are 64 bytes apart, so a group's first and third would share banks.
  static constexpr unsigned kLinePadding = kXByRows && sizeof(T) == 8 ? kChunkBytes : 0;
  using X = XTile<T, kXByRows, kStepDepth<T, W>, kCols, kWarpSize, false, kLinePadding>;

  T sums[kCols] = {};
  Loaded<W, kPack<W>> values[kLoadsPerStep<T, W>];
  uint32_t masks[kWords];

  __device__ __forceinline__ void load(const char* first_value, const char* first_word,
                                       unsigned lane) {
#pragma unroll
    for (unsigned word = 0; word < kWords; ++word) {
      masks[word] =
          load_streamed(reinterpret_cast<const uint32_t*>(first_word) + word * kWarpSize + lane);
    }
    load_values(first_value, lane, values);
  }

  template <unsigned kLive>
  __device__ __forceinline__ void multiply_columns(const char* x) {
#pragma unroll
    for (unsigned word = 0; word < kWords; ++word) {
      const uint32_t indices = indices_of_masks(masks[word]);
#pragma unroll
      for (unsigned kept = 0; kept < kMaskDepth / 2; ++kept) {
        const unsigned slot = word * kMaskDepth / 2 + kept;
        const char* row = x + X::offset(slot / 2 * 4, 0) + X::offset(indices >> 2 * kept & 3, 0);
        const T value = values[slot / kPack<W>][slot % kPack<W>];
#pragma unroll
        for (unsigned col = 0; col < kLive; ++col) {
          sums[col] += value * *reinterpret_cast<const T*>(row + X::offset(0, col));
        }
      }
    }
  }

  // Each product takes a shared load, so those of absent columns are worth skipping.
  __device__ __forceinline__ void multiply(const char* x, unsigned cols) {
    if (cols == 1) {
      multiply_columns<1>(x);
    } else if (cols <= kCols / 2) {
      multiply_columns<kCols / 2>(x);
    } else {
      multiply_columns<kCols>(x);
    }
  }

  __device__ __forceinline__ void put(T* columns, unsigned lane) const {
#pragma unroll
    for (unsigned col = 0; col < kCols; ++col) columns[col * kPitch + lane] = sums[col];
  }
};

template <typename T, bool kXByRows, typename W = T>
__device__ __forceinline__ void run(const Args<T>& args) {
  using Sum = Total<T>;
  using Warp = std::conditional_t<kUsesTensorCores<T>, TensorCoreWarp<T, kXByRows, W>,
                                  CudaCoreWarp<T, kXByRows, W>>;
  union WarpMemory {
    char x[Warp::X::kBytes];
    Sum sums[Warp::kCols * kPitch];
  };
  __shared__ alignas(128) WarpMemory memories[kWarps];

  __builtin_assume(threadIdx.x < kThreads);
  if (args.operands.is_gated_off()) return;
  const Region region = region_of_block<kBandRows, Warp::kCols, 1>(args);
  const unsigned lane = threadIdx.x % kWarpSize, band = region.first_row / kBandRows;
  WarpMemory& memory = memories[threadIdx.x / kWarpSize];
  const typename Warp::X x(args, region, lane);
  Warp warp;
  uint32_t col = args.split_start() + threadIdx.x / kWarpSize * kStepDepth<T, W>;
#pragma unroll 1
  for (; col < args.split_end(); col += kWarps * kStepDepth<T, W>) {
    warp.load(args.a.template values_at<W>(band, col), args.a.metadata_at(band, col), lane);
    x.fill(memory.x, col);
    ptx::cp_async_commit();
    ptx::cp_async_wait<0>();
    __syncwarp();
    warp.multiply(memory.x, region.cols);
    __syncwarp();
  }
  warp.put(memory.sums, lane);
  __syncthreads();

  if (lane >= region.rows) return;
#pragma unroll 1
  for (unsigned own = threadIdx.x / kWarpSize; own < region.cols; own += kWarps) {
    Sum sum = 0;
#pragma unroll
    for (unsigned other = 0; other < kWarps; ++other)
      sum += memories[other].sums[own * kPitch + lane];
    if (args.partial_sums) {
      *args.partial_sum(blockIdx.y, region.first_row + lane, region.first_col + own) = sum;
    } else {
      args.operands.store(region.first_row + lane, region.first_col + own, sum);
    }
  }
}

}  // namespace sparse::two_four::narrow
