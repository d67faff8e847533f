// kDepth columns of a block's bands of A in shared memory: every band's values, then its metadata.
#pragma once

#include "ptx/scheduling.cuh"
#include "two_four/x_tile.cuh"

namespace sparse::two_four {

template <typename T, typename W, unsigned kRows, unsigned kDepth, unsigned kThreads>
class WeightTile {
  static constexpr unsigned kBands = kRows / kBandRows;
  static constexpr unsigned kValueBytes = kDepth * kValueBytesPerColumn<W>;
  static constexpr unsigned kMetadataBytes = kDepth * kMetadataBytesPerColumn;
  static constexpr unsigned kValueChunks = kValueBytes / kChunkBytes;
  static constexpr unsigned kMetadataChunks = kMetadataBytes / kChunkBytes;
  static_assert(kDepthMultiple<T> % kDepth == 0, "the last tile would end past the padding");
  static_assert(kThreads % kValueChunks == 0 && kBands * kMetadataChunks <= kThreads);

 public:
  static constexpr unsigned kBytes = kBands * (kValueBytes + kMetadataBytes);

  WeightTile() = default;

  // Bands past A's end get no values, but the last band's metadata, which has to be valid.
  __device__ __forceinline__ WeightTile(const Packed<T>& a, const Region& region)
      : bands_(divide_up(region.rows, kBandRows)),
        band_bytes_(uint64_t{a.padded_depth()} * kValueBytesPerColumn<W>) {
    const uint32_t first_band = region.first_row / kBandRows;
    values_ = held_in_registers(
        a.template values_at<W>(first_band + threadIdx.x / kValueChunks, 0) +
        threadIdx.x % kValueChunks * kChunkBytes);
    const uint32_t band = first_band + min(threadIdx.x / kMetadataChunks, bands_ - 1);
    metadata_ =
        held_in_registers(a.metadata_at(band, 0) + threadIdx.x % kMetadataChunks * kChunkBytes);
  }

  static __device__ __forceinline__ unsigned value_offset(unsigned band, unsigned byte) {
    return band * kValueBytes + byte;
  }

  // A warp reads the same 64 bytes of two bands at once, so odd bands use the other 16 banks.
  static __device__ __forceinline__ unsigned metadata_offset(unsigned band, unsigned byte) {
    return kBands * kValueBytes + band * kMetadataBytes + (byte ^ band % 2 * 64);
  }

  __device__ __forceinline__ bool is_whole() const { return bands_ == kBands; }

  // Starts copying the columns from `first_col` on. The caller commits and waits.
  template <bool kWhole = false>
  __device__ __forceinline__ void fill(char* tile, uint32_t first_col) const {
    constexpr unsigned kBandsPerPass = kThreads / kValueChunks;
    const char* source = values_ + uint64_t{first_col} * kValueBytesPerColumn<W>;
#pragma unroll
    for (unsigned band = 0; band < kBands; band += kBandsPerPass) {
      if (kWhole || band + threadIdx.x / kValueChunks < bands_) {
        ptx::cp_async<16>(tile + value_offset(band, threadIdx.x * kChunkBytes), source);
      }
      source += kBandsPerPass * band_bytes_;
    }
    const unsigned band = threadIdx.x / kMetadataChunks, chunk = threadIdx.x % kMetadataChunks;
    if (band < kBands) {
      ptx::cp_async<16>(tile + metadata_offset(band, chunk * kChunkBytes),
                        metadata_ + uint64_t{first_col} * kMetadataBytesPerColumn);
    }
  }

 private:
  unsigned bands_;
  uint64_t band_bytes_;
  const char* values_;
  const char* metadata_;
};

}  // namespace sparse::two_four
