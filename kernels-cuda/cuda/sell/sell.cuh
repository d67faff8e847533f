// y = alpha * A * x + beta * y for A in sliced ELL: a warp per slice of 32 rows, a lane per row.
// One pass over the matrix serves kColumns columns of X.
//
// Suits    many rows, whose lengths are similar after sorting; above all stencils and meshes.
// Layout   a slice's slots come in chunks of 8. In a whole chunk, each lane's items are grouped
//          in packs of 16 bytes, and the 32 lanes' packs are adjacent. A last, shorter chunk lies
//          slot by slot, so nothing is padded for the sake of wide loads. A slice's columns take
//          the smallest encoding that fits them:
//            kDiagonal  per chunk 8 distances from the row, then a byte of filled slots per lane;
//            kNarrow    per chunk 8 base columns, then 16-bit offsets from them;
//            kWide      32-bit columns.
// Assumes  an unfilled slot has the value zero and, if it has an index, all its bits set; each
//          column indexes x; `row_order` is null or a permutation; x and y are disjoint.
// Numerics sums in column order. Padding never reads x; beta == 0 never reads y.
// Launch   ceil(rows / kThreads) by ceil(width / kColumns) blocks, no shared memory.
#pragma once

#include "common/panel.cuh"
#include "common/warp.cuh"
#include "ptx/held_index.cuh"

namespace sparse::sell {

constexpr unsigned kThreads = 128;
template <typename T, unsigned kColumns>
constexpr unsigned kMinBlocks = kColumns > 1     ? (sizeof(T) == 8 ? 4 : 6)
                                : sizeof(T) == 8 ? 9
                                : sizeof(T) == 4 ? 10
                                                 : 12;
constexpr unsigned kChunk = 8;
constexpr unsigned kSectorWords = 8;
constexpr uint32_t kWidePadding = 0xffffffff;
constexpr uint16_t kNarrowPadding = 0xffff;

enum Encoding : uint32_t { kDiagonal, kNarrow, kWide };

struct alignas(16) Slice {
  uint32_t first_value;
  uint32_t first_index_sector;
  uint32_t slots;
  Encoding encoding;
};

template <typename T>
struct Args {
  Operands<T> operands;
  const Slice* slices;
  const uint32_t* indices;
  const T* values;
  const uint32_t* row_order;
  uint32_t rows;
  uint32_t width;
};

// The 32-bit words that the columns of one whole chunk take.
template <Encoding kEncoding>
constexpr unsigned kChunkWords = kEncoding == kDiagonal ? kChunk + kWarpSize / 4
                                 : kEncoding == kNarrow ? kChunk + kChunk * kWarpSize / 2
                                                        : kChunk * kWarpSize;

// Reads this lane's items of a chunk. Those past `slots` keep what they held.
template <bool kWhole, typename Item>
__device__ __forceinline__ void load_chunk(const Item* chunk, unsigned slots,
                                           Item (&items)[kChunk]) {
  constexpr unsigned kPack = kWhole ? kWidestLoadBytes / sizeof(Item) : 1;
  const Item* own = held_in_registers(chunk + threadIdx.x % kWarpSize * kPack);
#pragma unroll
  for (unsigned slot = 0; slot < kChunk; slot += kPack) {
    if (slot < slots) {
      const auto pack = load_streamed_pack<kPack>(own + slot * kWarpSize);
#pragma unroll
      for (unsigned item = 0; item < kPack; ++item) items[slot + item] = pack.items[item];
    }
  }
}

// Reads this lane's x for each filled slot of a chunk. The other slots get zero.
template <Encoding kEncoding, bool kWhole, typename T, unsigned kColumns>
__device__ __forceinline__ void gather(const Panel<T, kColumns>& panel, const uint32_t* words,
                                       unsigned slots, uint32_t row, T (&x)[kChunk][kColumns]) {
  if constexpr (kEncoding == kWide) {
    uint32_t columns[kChunk];
#pragma unroll
    for (unsigned slot = 0; slot < kChunk; ++slot) columns[slot] = kWidePadding;
    load_chunk<kWhole>(words, slots, columns);
    issue_earlier_loads();
#pragma unroll
    for (unsigned slot = 0; slot < kChunk; ++slot) {
      panel.read_if(columns[slot] != kWidePadding, columns[slot], x[slot]);
    }
  } else {
    // Slices with equal diagonals share one copy of them, so these loads are worth caching.
    const auto* header = reinterpret_cast<const Pack<uint32_t, 4>*>(words);
    const Pack<uint32_t, 4> bases[] = {load_cached(header), load_cached(header + 1)};
    const auto base = [&](unsigned slot) { return bases[slot / 4].items[slot % 4]; };
    if constexpr (kEncoding == kNarrow) {
      uint16_t offsets[kChunk];
#pragma unroll
      for (unsigned slot = 0; slot < kChunk; ++slot) offsets[slot] = kNarrowPadding;
      load_chunk<kWhole>(reinterpret_cast<const uint16_t*>(words + kChunk), slots, offsets);
      issue_earlier_loads();
#pragma unroll
      for (unsigned slot = 0; slot < kChunk; ++slot) {
        // Held as a word, or it would be unpacked once to compare and once to add.
        const uint32_t offset = held_index(offsets[slot]);
        panel.read_if(offset != kNarrowPadding, base(slot) + offset, x[slot]);
      }
    } else {
      const auto* masks = reinterpret_cast<const uint8_t*>(words + kChunk);
      const unsigned filled = load_cached(masks + threadIdx.x % kWarpSize);
      issue_earlier_loads();
#pragma unroll
      for (unsigned slot = 0; slot < kChunk; ++slot) {
        // A diagonal left of the main one wraps round.
        panel.read_if(filled & (1u << slot), row + base(slot), x[slot]);
      }
    }
  }
}

template <Encoding kEncoding, bool kWhole, typename T, unsigned kColumns>
__device__ __forceinline__ void add_chunk(const Panel<T, kColumns>& panel, const uint32_t* words,
                                          const T* chunk, unsigned slots, uint32_t row,
                                          Accumulator<T> (&sums)[kColumns]) {
  T values[kChunk] = {}, x[kChunk][kColumns];
  load_chunk<kWhole>(chunk, slots, values);
  gather<kEncoding, kWhole>(panel, words, slots, row, x);
#pragma unroll
  for (unsigned index = 0; index < kChunk * kColumns; ++index) {
    const unsigned slot = index / kColumns, own = index % kColumns;
    sums[own] += widen(values[slot]) * widen(x[slot][own]);
  }
}

template <Encoding kEncoding, typename T, unsigned kColumns>
__device__ __forceinline__ void add_row(const Args<T>& args, Slice slice, uint32_t row,
                                        Accumulator<T> (&sums)[kColumns]) {
  const uint32_t* words = args.indices + uint64_t{slice.first_index_sector} * kSectorWords;
  const T* chunk = args.values + slice.first_value;
  const Panel<T, kColumns> panel(args.operands, args.width);
  uint32_t slots = slice.slots;
#pragma unroll 1
  for (; slots >= kChunk; slots -= kChunk) {
    add_chunk<kEncoding, true>(panel, words, chunk, kChunk, row, sums);
    words += kChunkWords<kEncoding>;
    chunk += kChunk * kWarpSize;
  }
  if (slots > 0) add_chunk<kEncoding, false>(panel, words, chunk, slots, row, sums);
}

template <typename T, unsigned kColumns>
__device__ __forceinline__ void run(const Args<T>& args) {
  const uint32_t position = blockIdx.x * kThreads + threadIdx.x;
  // Lanes past the last row stay with their warp, and meet only padding.
  if (position - position % kWarpSize >= args.rows) return;
  const bool has_row = position < args.rows;
  const Slice slice = load_cached(args.slices + position / kWarpSize);
  const uint32_t row =
      args.row_order && has_row ? load_streamed(args.row_order + position) : position;
  Accumulator<T> sums[kColumns] = {};
  if (slice.encoding == kDiagonal) {
    add_row<kDiagonal>(args, slice, row, sums);
  } else if (slice.encoding == kNarrow) {
    add_row<kNarrow>(args, slice, row, sums);
  } else {
    add_row<kWide>(args, slice, row, sums);
  }
  if (has_row) store_panel(args.operands, args.width, row, sums);
}

}  // namespace sparse::sell
