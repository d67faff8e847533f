// Y = alpha * A * X + beta * Y for an unstructured A, with the rows of X staged in shared memory.
//
// Suits    pruned networks: even rows, so dense that the rows of a panel share columns, and an X
//          whose rows fill a warp's 512 bytes.
// Layout   a block keeps a panel of kPanelRows rows by 32 vectors of Y in registers, and walks the
//          panel's stages through two buffers. A stage names up to kDepth rows of X, and has a list:
//          for each warp, where its rows' entries start and end, and then the entries in pairs.
// Assumes  a list takes at most kListBytes; X and Y are disjoint.
// Numerics sums in column order. An entry that pads a pair meets a line of zeros, never X.
//          beta == 0 never reads Y.
// Launch   ceil(rows / kPanelRows) by ceil(vectors / 32) blocks, sizeof(Shared) dynamic bytes.
#pragma once

#include "common/vectors.cuh"
#include "common/warp.cuh"
#include "ptx/async_copy.cuh"
#include "ptx/held_index.cuh"
#include "ptx/shared_memory.cuh"

namespace sparse::spmm::staged {

constexpr unsigned kThreads = 512;
constexpr unsigned kMinBlocks = 2;
constexpr unsigned kWarps = kThreads / kWarpSize;
constexpr unsigned kWarpRows = 4;
constexpr unsigned kPanelRows = kWarps * kWarpRows;
constexpr unsigned kWarpLines = 4;
constexpr unsigned kDepth = kWarps * kWarpLines;
constexpr unsigned kLanesLog2 = 5;
constexpr unsigned kListBytes = kThreads * kWidestLoadBytes;
constexpr uint32_t kUnusedLine = 0xffffffff;

using Lines = Pack<uint32_t, kWarpLines>;

template <typename T>
struct Args {
  Output<T> output;
  Rows<T> x;
  const uint32_t* panel_offsets;  // Each panel's first stage, and then the end.
  const Lines* x_rows;            // [stage][warp]
  const uint64_t* list_offsets;   // Each stage's first byte, and then the end.
  const char* lists;
  uint32_t rows;
};

// Two entries of a row. A place is the distance in bytes of a line from the buffer's first.
template <typename Sum>
struct alignas(sizeof(Sum) == 4 ? 16 : 8) Pair {
  uint32_t places[2];
  Sum values[2];
};

// Counts pairs: the first of a warp's first row, and then the end of each of its rows.
using Bounds = Pack<uint16_t, 8>;

template <typename T>
struct Buffer {
  Vector<T> lines[kDepth + 1][kWarpSize];  // The last is the line of zeros.
  alignas(16) char list[kListBytes];
};

template <typename T>
struct Shared {
  Buffer<T> buffers[2];
};

// What a thread needs to start a stage's copies. It is read a stage earlier than that.
struct Order {
  Lines x_rows;
  uint64_t first_byte;
  uint32_t end_byte;  // The low half, which is enough for the length.
};

template <typename T>
__device__ __forceinline__ Order order_of(const Args<T>& args, uint32_t stage) {
  return {load_cached(args.x_rows + uint64_t{stage} * kWarps + threadIdx.x / kWarpSize),
          load_cached(args.list_offsets + stage),
          static_cast<uint32_t>(load_cached(args.list_offsets + stage + 1))};
}

template <typename T>
__device__ __forceinline__ void start_copies(const Args<T>& args, const Order& order,
                                             uint32_t vector, Buffer<T>& buffer) {
  const unsigned warp = threadIdx.x / kWarpSize, lane = threadIdx.x % kWarpSize;
  const unsigned byte = threadIdx.x * kWidestLoadBytes;
  if (byte < order.end_byte - static_cast<uint32_t>(order.first_byte)) {
    ptx::cp_async<kWidestLoadBytes>(buffer.list + byte, args.lists + order.first_byte + byte);
  }
#pragma unroll
  for (unsigned line = 0; line < kWarpLines; ++line) {
    const uint32_t row = order.x_rows.items[line];
    if (row != kUnusedLine && vector < args.output.vectors) {
      ptx::cp_async<kWidestLoadBytes>(&buffer.lines[warp * kWarpLines + line][lane],
                                      args.x.from_vector(vector).at(row));
    }
  }
  ptx::cp_async_commit();
}

template <typename T>
__device__ __forceinline__ void add_stage(const Buffer<T>& buffer, Sums<T> (&sums)[kWarpRows]) {
  using Entries = Pair<Accumulator<T>>;
  const Bounds bounds = reinterpret_cast<const Bounds*>(buffer.list)[threadIdx.x / kWarpSize];
  // Addresses are held as distances from the start of shared memory, or the loop would rebuild them.
  const char* shared = ptx::dynamic_shared<char>();
  const auto distance = [=](const void* to) { return unsigned(static_cast<const char*>(to) - shared); };
  const unsigned pairs = distance(buffer.list + kWarps * sizeof(Bounds));
  const unsigned own = held_index(distance(&buffer.lines[0][threadIdx.x % kWarpSize]));
  unsigned next = pairs + bounds.items[0] * sizeof(Entries);
#pragma unroll
  for (unsigned row = 0; row < kWarpRows; ++row) {
    const unsigned end = held_index(pairs + bounds.items[row + 1] * sizeof(Entries));
#pragma unroll 1
    for (; next != end; next += sizeof(Entries)) {
      const Entries pair = *reinterpret_cast<const Entries*>(shared + next);
      const auto first = *reinterpret_cast<const LoadedVector<T>*>(shared + (own + pair.places[0]));
      const auto second = *reinterpret_cast<const LoadedVector<T>*>(shared + (own + pair.places[1]));
      sums[row].add(pair.values[0], first);
      sums[row].add(pair.values[1], second);
    }
  }
}

// Goes through shared memory, so that either layout of Y is written in whole lines.
template <typename T>
__device__ __forceinline__ void store_panel(const Args<T>& args, const Sums<T> (&sums)[kWarpRows]) {
  using Cells = SharedPlanes<Sums<T>, kPanelRows * kWarpSize>;
  static_assert(sizeof(Cells) <= sizeof(Shared<T>), "the sums take the buffers' place");
  Cells& cells = *ptx::dynamic_shared<Cells>();
  __syncthreads();
#pragma unroll
  for (unsigned row = 0; row < kWarpRows; ++row) {
    const Cell cell{threadIdx.x / kWarpSize * kWarpRows + row, threadIdx.x % kWarpSize};
    cells.set(cell.place(kLanesLog2), sums[row]);
  }
  __syncthreads();
#pragma unroll 1
  for (unsigned index = threadIdx.x; index < kPanelRows * kWarpSize; index += kThreads) {
    const Cell cell = args.output.cell(index, kPanelRows, kLanesLog2);
    const uint32_t row = blockIdx.x * kPanelRows + cell.row;
    const uint32_t vector = blockIdx.y * kWarpSize + cell.lane;
    if (row < args.rows && vector < args.output.vectors) {
      args.output.store(row, vector, cells.get(cell.place(kLanesLog2)));
    }
  }
}

template <typename T>
__device__ __forceinline__ void run(const Args<T>& args) {
  Buffer<T>* buffers = ptx::dynamic_shared<Shared<T>>()->buffers;
  const unsigned warp = threadIdx.x / kWarpSize, lane = threadIdx.x % kWarpSize;
  const uint32_t vector = blockIdx.y * kWarpSize + lane;
  const uint32_t first = load_cached(args.panel_offsets + blockIdx.x);
  const uint32_t end = load_cached(args.panel_offsets + blockIdx.x + 1);
  if (warp < 2) buffers[warp].lines[kDepth][lane] = {};

  Order order = {};
  if (first < end) start_copies(args, order_of(args, first), vector, buffers[first % 2]);
  if (first + 1 < end) order = order_of(args, first + 1);
  Sums<T> sums[kWarpRows] = {};
#pragma unroll 1
  for (uint32_t stage = first; stage < end; ++stage) {
    ptx::cp_async_wait<0>();
    __syncthreads();
    if (stage + 1 < end) start_copies(args, order, vector, buffers[(stage + 1) % 2]);
    if (stage + 2 < end) order = order_of(args, stage + 2);
#if __CUDA_ARCH__ >= 1000
    // The test would make bf16 spill. A lane past X sums what is left in its lines, and stores nothing.
    add_stage(buffers[stage % 2], sums);
#else
    if (vector < args.output.vectors) add_stage(buffers[stage % 2], sums);
#endif
  }
  store_panel(args, sums);
}

}  // namespace sparse::spmm::staged
