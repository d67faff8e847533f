// Puts a 2:4 matrix's row-major values, or its masks, into the layout of packed.cuh.
//
// Assumes  `source` holds rows x depth / 2 values, or rows x ceil(depth / 32) valid mask words.
// Launch   a thread for each 16 bytes of values or word of metadata, padding included. Those are
//          whole blocks. No shared memory.
#pragma once

#include "two_four/packed.cuh"

namespace sparse::two_four::pack {

constexpr unsigned kThreads = 128;

template <typename T>
struct Args {
  Packed<T> a;
  const void* source;
};

template <typename T, typename W = T>
__device__ __forceinline__ void values(const Args<T>& args) {
  const uint32_t kept = args.a.depth / 2;
  const uint32_t blocks_per_band = args.a.padded_depth() / (2 * kPack<W> * kThreads / kBandRows);
  const uint32_t first_row = blockIdx.x / blocks_per_band * kBandRows;
  const uint32_t lane = threadIdx.x % kWarpSize;
  const uint32_t warp =
      blockIdx.x % blocks_per_band * (kThreads / kWarpSize) + threadIdx.x / kWarpSize;
  // A run is adjacent in the source too. For tensor cores, it is what one register will hold.
  constexpr unsigned kRun = kUsesTensorCores<T> ? kFragmentDepth<T> / 16 : kPack<W>;
  constexpr unsigned kRuns = kPack<W> / kRun;
  Pack<Pack<Bits<W>, kRun>, kRuns> pack;
#pragma unroll
  for (unsigned run = 0; run < kRuns; ++run) {
    uint32_t row = first_row + lane, col = warp * kRun;
    if constexpr (kUsesTensorCores<T>) {
      // Registers are counted through the fragments that the warp's packs hold.
      const unsigned counted = warp * kRuns + run, fragment = counted / 4, r = counted % 4;
      row = first_row + fragment % 2 * kFragmentRows + r % 2 * 8 + lane / 4;
      col = (fragment / 2 * 8 + r / 2 * 4 + lane % 4) * kRun;
    }
    const auto* first = static_cast<const Bits<W>*>(args.source) + uint64_t{row} * kept + col;
    pack.items[run] = load_run<kRun>(first, row < args.a.rows ? int64_t{kept} - col : 0);
  }
  reinterpret_cast<decltype(pack)*>(args.a.values)[uint64_t{blockIdx.x} * kThreads + threadIdx.x] =
      pack;
}

template <typename T>
__device__ __forceinline__ void metadata(const Args<T>& args) {
  const uint32_t words = divide_up(args.a.depth, kMaskDepth);
  const auto masks_at = [&](uint32_t row, uint32_t word) {
    const auto* masks = static_cast<const uint32_t*>(args.source);
    return row < args.a.rows && word < words ? load_cached(masks + row * words + word) : 0;
  };
  // A band has as many words as columns.
  const uint32_t blocks_per_band = args.a.padded_depth() / kThreads;
  const uint32_t first_row = blockIdx.x / blocks_per_band * kBandRows;
  const uint32_t own = blockIdx.x % blocks_per_band * kThreads + threadIdx.x;
  uint32_t packed;
  if constexpr (std::is_same_v<T, i8>) {
    const uint32_t fragment = own % 4, lane = own / 4 % kWarpSize, tile = own / kTileDepth<T>;
    const uint32_t row = first_row + fragment % 2 * kFragmentRows + lane % 2 * 8 + lane / 4;
    packed = indices_of_masks(masks_at(row, 4 * tile + fragment / 2 * 2 + lane % 4 / 2));
  } else if constexpr (kUsesTensorCores<T>) {
    const uint32_t fragment = own % 4, slot = own / 4 % 16, tile = own / kTileDepth<T>;
    const uint32_t row = first_row + fragment % 2 * kFragmentRows + slot / 2;
    const auto four_groups = [&](uint32_t row) {
      return masks_at(row, 2 * tile + fragment / 2) >> slot % 2 * 16 & 0xffff;
    };
    packed = indices_of_masks(four_groups(row) | four_groups(row + 8) << 16);
  } else {
    packed = masks_at(first_row + own % kBandRows, own / kBandRows);
  }
  reinterpret_cast<uint32_t*>(args.a.metadata)[uint64_t{blockIdx.x} * kThreads + threadIdx.x] =
      packed;
}

}  // namespace sparse::two_four::pack
