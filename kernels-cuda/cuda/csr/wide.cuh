// Y = alpha * A * X + beta * Y for A in CSR, gathering rows of X, with work shared out by entries.
// Its `Partial` says what takes the place of the sum, so it computes aggregations too.
//
// Suits    any row lengths and any width from a few columns up; above all graphs.
// Layout   plain CSR, cut into tiles by the host. A block takes one tile and 2^lanes_log2 vectors of
//          X's rows. Each group of that many lanes walks an equal run of the tile's entries, and
//          leaves its sums in shared memory, from where they reach Y in Y's own order.
// Assumes  a tile's entries end within kSlots of the aligned entry at or before its first; it
//          touches at most kMaxRows rows, and at most kCells >> lanes_log2; one more tile marks
//          the end; X and Y are disjoint.
//          Without kHasRows it reads X where it lies, an element at a time, and ignores `x`.
//          A `Partial` of one item needs that, and an X of one column.
// Numerics sums in an order that the tiles fix. The entries that pad a tile to whole chunks go to
//          sums that are dropped. A row that tiles share is not written here: each part goes
//          unrounded to `carries`, for carries.cuh. beta == 0 never reads Y.
// Launch   up to tile_count by ceil(vectors / 2^lanes_log2) blocks, static shared memory.
#pragma once

#include "common/warp.cuh"
#include "csr/merge.cuh"
#include "csr/partial.cuh"
#include "ptx/async_copy.cuh"
#include "ptx/held_index.cuh"
#include "ptx/scheduling.cuh"

namespace sparse::spmm::wide {

using csr_merge::Tile;

constexpr unsigned kThreads = 128;
constexpr unsigned kSlots = 1024;
// The vectors of X that a lane has in flight.
constexpr unsigned kChunk = kCsrAlignment;
constexpr unsigned kMaxRows = 254;
template <typename T>
constexpr unsigned kCells = 512 / kPlanes<T>;
static_assert(kSlots == kThreads * kChunk, "each thread clears the marks of one chunk");

template <typename T>
struct Args {
  Output<T> output;
  Reduction reduction;
  Rows<T> x;
  Csr<T> matrix;
  const Tile* tiles;
  void* carries;  // [carry][vector]
  uint32_t tile_count;
  uint32_t lanes_log2;
  // The values in whole, aligned chunks. A caller's own need be neither aligned nor padded.
  uint32_t aligned_values;
};

// The groups that hold a row's first and last entry. An empty row has them the wrong way round.
struct alignas(2) Groups {
  uint8_t first;
  uint8_t last;
};

template <typename Part>
struct Shared {
  using T = typename Part::Element;

  alignas(16) uint32_t columns[kSlots];
  alignas(16) T values[kSlots];
  // At a row's last slot, its `mark_of`. Elsewhere 0.
  alignas(16) uint16_t marks[kSlots];
  Groups groups[kMaxRows];
  // What each row's last group has summed of it, and one spare row.
  SharedPlanes<Part, kCells<T> + kWarpSize> ends;
  // What each group, and those before it in its warp, have summed since a row last ended.
  SharedPlanes<Part, kThreads> tails;
};

// A tile's extent. Slots count entries from the aligned entry `base`.
struct Span {
  uint32_t base;
  unsigned first_slot;
  unsigned end_slot;
  unsigned rows;
  unsigned group_slots;
};

// Where in `ends` a row's first lane lies, in bytes, plus 1. One XOR gives any other lane's place.
__device__ __forceinline__ unsigned mark_of(unsigned row, unsigned lanes_log2) {
  return Cell{row, 0}.place(lanes_log2) * kWidestLoadBytes + 1;
}

template <typename Item>
__device__ __forceinline__ void copy_slots(Item* to, const Item* from, unsigned end_slot) {
  const unsigned own = threadIdx.x * kVector<Item>;
  from = held_in_registers(from + own);
#pragma unroll
  for (unsigned first = 0; first < kSlots; first += kThreads * kVector<Item>) {
    if (first + own - own % kChunk >= end_slot) break;
    ptx::cp_async<kWidestLoadBytes>(to + own + first, from + first);
  }
}

template <typename T>
__device__ __forceinline__ void copy_one_by_one(T* to, const T* from, unsigned end_slot) {
  T items[kChunk];
#pragma unroll
  for (unsigned turn = 0; turn < kChunk; ++turn) {
    const unsigned slot = turn * kThreads + threadIdx.x;
    items[turn] = slot < end_slot ? load_streamed(from + slot) : T{};
  }
#pragma unroll
  for (unsigned turn = 0; turn < kChunk; ++turn) to[turn * kThreads + threadIdx.x] = items[turn];
}

// Fills `columns`, `values`, `marks` and `groups`. Holds two barriers.
template <typename T, typename Part>
__device__ __forceinline__ void stage(const Args<T>& args, uint32_t first_row, Span span,
                                      Shared<Part>& shared) {
  const Csr<T>& matrix = args.matrix;
  const unsigned lanes_log2 = args.lanes_log2;
  copy_slots(shared.columns, matrix.columns + span.base, span.end_slot);
  if (span.base + span.end_slot <= args.aligned_values) {
    copy_slots(shared.values, matrix.values + span.base, span.end_slot);
  } else {
    copy_one_by_one(shared.values, matrix.values + span.base, span.end_slot);
  }
  ptx::cp_async_commit();
  reinterpret_cast<Vector<uint32_t>*>(shared.marks)[threadIdx.x] = {};
  __syncthreads();

  if (threadIdx.x == 0 && span.first_slot > 0) {
    shared.marks[span.first_slot - 1] = mark_of(span.rows, lanes_log2);
  }
#pragma unroll 1
  for (unsigned row = threadIdx.x; row < span.rows; row += kThreads) {
    const uint32_t* offsets = matrix.offsets + first_row + row;
    const unsigned first = max(load_cached(offsets), span.base + span.first_slot) - span.base;
    const unsigned end = min(load_cached(offsets + 1) - span.base, span.end_slot);
    Groups groups = {1, 0};
    if (first < end) {
      shared.marks[end - 1] = mark_of(row, lanes_log2);
      groups = {uint8_t(first / span.group_slots), uint8_t((end - 1) / span.group_slots)};
    }
    shared.groups[row] = groups;
  }
  ptx::cp_async_wait<0>();
  __syncthreads();
}

template <typename Item>
__device__ __forceinline__ void read_chunk(const Item* chunk, Item (&items)[kChunk]) {
#pragma unroll
  for (unsigned first = 0; first < kChunk; first += kVector<Item>) {
    const Vector<Item> pack = *reinterpret_cast<const Vector<Item>*>(chunk + first);
#pragma unroll
    for (unsigned item = 0; item < kVector<Item>; ++item) items[first + item] = pack.items[item];
  }
}

// The first kItems of one lane's vector of each row of X.
template <typename T, bool kHasRows, unsigned kItems>
struct Input {
  Rows<T> rows;
  uint64_t col_stride;
  uint32_t inside;

  __device__ __forceinline__ Input(const Args<T>& args, uint32_t vector)
      : col_stride(args.output.operands.x_col_stride),
        inside(args.output.width - vector * kVector<T>) {
    const Operands<T>& operands = args.output.operands;
    rows = kHasRows ? args.x.from_vector(vector)
                    : Rows<T>{operands.x + vector * kVector<T> * col_stride, operands.x_row_stride};
    rows.first = held_in_registers(rows.first);
  }

  __device__ __forceinline__ LoadedVector<T> operator[](uint32_t row) const {
    if constexpr (kHasRows) {
      return LoadedVector<T>::cached(rows.at(row));
    } else {
      const char* from = rows.first + row * rows.stride;
      Vector<T> elements = {};
#pragma unroll
      for (unsigned item = 0; item < kItems; ++item, from += col_stride) {
        if (item > 0 && item >= inside) continue;
        elements.items[item] = load_cached(reinterpret_cast<const T*>(from));
      }
      LoadedVector<T> loaded;
      memcpy(&loaded, &elements, sizeof(loaded));
      return loaded;
    }
  }
};

// Reduces this group's run of slots into `ends`, and leaves the rest in `part`. Returns whether that
// continues what the group before it left.
template <typename T, typename X, typename Part>
__device__ __forceinline__ bool walk(const Args<T>& args, X x, Span span, unsigned lane,
                                     Part& part, Shared<Part>& shared) {
  const unsigned lanes_log2 = args.lanes_log2;
  const auto sign = Part::kIsSum ? 1 : args.reduction.template sign<Accumulator<T>>();
  const unsigned first = (threadIdx.x >> lanes_log2) * span.group_slots;
  const unsigned end = min(first + span.group_slots, span.end_slot);
  const unsigned to_own_place = held_index(lane * kWidestLoadBytes + 1);
  bool continues = first < end;
#pragma unroll 1
  for (unsigned slot = first; slot < end; slot += kChunk) {
    uint32_t columns[kChunk];
    read_chunk(shared.columns + slot, columns);
    LoadedVector<T> gathered[kChunk];
#pragma unroll
    for (unsigned item = 0; item < kChunk; ++item) gathered[item] = x[columns[item]];
    T values[kChunk];
    read_chunk(shared.values + slot, values);
    const auto add = [&](unsigned item) {
      part.add(sign * widen(values[item]), columns[item], gathered[item]);
    };
    const auto marks = *reinterpret_cast<const Vector<uint32_t>*>(shared.marks + slot);
    if ((marks.items[0] | marks.items[1] | marks.items[2] | marks.items[3]) == 0) {
#pragma unroll
      for (unsigned item = 0; item < kChunk; ++item) add(item);
      continue;
    }
    continues = false;
#pragma unroll
    for (unsigned item = 0; item < kChunk; ++item) {
      add(item);
      const unsigned mark = marks.items[item / 2] >> item % 2 * 16 & 0xffff;
      if (mark != 0) {
        shared.ends.set_at_byte(mark ^ to_own_place, part);
        part = Part::of_no_terms();
      }
    }
  }
  return continues;
}

// Joins the tails that continue one another within a warp, so that a long row is not left to one
// thread. Short rows leave it no step to take. Every lane of the warp must call it.
template <typename Part>
__device__ __forceinline__ Part scan_tails(Part tail, bool continues, unsigned lanes_log2) {
  const unsigned lane = threadIdx.x % kWarpSize, lanes = 1 << lanes_log2;
  const unsigned restarts = __ballot_sync(kAllLanes, !continues && (lane & (lanes - 1)) == 0);
  const unsigned reach = __clz((restarts | 1u) << (kWarpSize - 1 - lane));
#pragma unroll 1
  for (unsigned distance = lanes; __any_sync(kAllLanes, distance <= reach); distance *= 2) {
    Part joined = tail.shuffled_up(distance);
    joined.add(tail);
    if (distance <= reach) tail = joined;
  }
  return tail;
}

template <typename Part>
__device__ __forceinline__ Part part_of(Cell cell, unsigned lanes_log2, const Shared<Part>& shared) {
  const Groups groups = shared.groups[cell.row];
  Part part = Part::of_no_terms();
#pragma unroll 1
  for (unsigned group = groups.first; group < groups.last; ++group) {
    group = min(group | ((kWarpSize >> lanes_log2) - 1), groups.last - 1u);
    part.add(shared.tails.get((group << lanes_log2) + cell.lane));
  }
  if (groups.first <= groups.last) part.add(shared.ends.get(cell.place(lanes_log2)));
  return part;
}

template <bool kHasRows, typename T, typename Part>
__device__ __forceinline__ void reduce_tile(const Args<T>& args, uint32_t number,
                                            Shared<Part>& shared) {
  const Output<T>& output = args.output;
  const unsigned log2 = args.lanes_log2;

  const Tile tile = load_cached(args.tiles + number);
  const Tile next = load_cached(args.tiles + number + 1);
  const uint32_t base = tile.entry - tile.entry % kChunk;
  const unsigned end_slot = next.entry - base;
  const unsigned group_slots = ((end_slot << log2) + kSlots - 1) / kSlots * kChunk;
  const unsigned rows = next.row - tile.row + next.starts_mid_row;
  const Span span{base, tile.entry - base, end_slot, rows, group_slots};
  stage(args, tile.row, span, shared);

  const uint32_t first_vector = blockIdx.y << log2;
  const unsigned lane = threadIdx.x & ((1u << log2) - 1);
  Part tail = Part::of_no_terms();
  bool continues = false;
  if (first_vector + lane < output.vectors) {
    const Input<T, kHasRows, Part::kItems> x(args, first_vector + lane);
    continues = walk(args, x, span, lane, tail, shared);
  }
  shared.tails.set(threadIdx.x, scan_tails(tail, continues, log2));
  __syncthreads();

#pragma unroll 1
  for (unsigned index = threadIdx.x; index < rows << log2; index += kThreads) {
    const Cell cell = output.cell(index, rows, log2);
    const uint32_t vector = first_vector + cell.lane;
    if (vector >= output.vectors) continue;
    const Part part = part_of(cell, log2, shared);
    const bool is_head = cell.row == 0 && tile.starts_mid_row;
    if (is_head || (cell.row == rows - 1 && next.starts_mid_row)) {
      const uint64_t carry = is_head ? tile.carry : next.carry - 1;
      auto* carries = static_cast<Planes<typename Part::Carry>*>(args.carries);
      carries[carry * output.vectors + vector] = Planes<typename Part::Carry>::of(part.carry());
    } else {
      args.reduction.store(output, args.matrix, tile.row + cell.row, vector, part);
    }
  }
}

template <typename Part, bool kHasRows = true, typename T>
__device__ __forceinline__ void run(const Args<T>& args) {
  __shared__ Shared<Part> shared;
  // A tile's first barrier comes before it overwrites anything that the last one's stores read.
#pragma unroll 1
  for (uint32_t number = blockIdx.x; number < args.tile_count; number += gridDim.x) {
    reduce_tile<kHasRows>(args, number, shared);
  }
}

}  // namespace sparse::spmm::wide
