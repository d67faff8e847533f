// A block-sparse matrix times a wide X. The block rows of a band share each tile of X.
//
// Suits    blocks of 4 to 64 in f16, bf16 or f32, and enough columns to fill a tile.
// Layout   a band is a series of stages (stage.cuh), which gather only the rows of X that it uses.
//          A stage's pieces are adjacent, by block row. Their columns outside the matrix are zero.
// Assumes  x_is_vector only if runs of Loader::kRun along the tile's lines are aligned vectors.
// Numerics f32 sums, in the order of the pieces. No absent block meets X, and padding only zeros.
// Launch   items by ceil(width / kCols) blocks, kStages stages of shared memory, sm_80 or later.
#pragma once

#include "blocks/patch.cuh"
#include "blocks/register_sums.cuh"
#include "blocks/tensor_sums.cuh"
#include "common/copy.cuh"
#include "ptx/scheduling.cuh"
#include "ptx/shared_memory.cuh"

namespace sparse::blocks::grouped {

constexpr uint32_t kUnusedSlot = 0xffffffff;

template <typename T>
struct Args {
  Job<T> job;
  const T* pieces;
  const uint32_t* piece_offsets;  // Each stage's first piece, and then the end.
  const uint32_t* x_rows;         // [stage][slot]: its first row of X, or kUnusedSlot.
  const char* directories;        // [stage]
  Access y;
  uint32_t x_is_vector;
};

// What a thread needs to know before it can start its copies for a stage.
struct Sources {
  uint32_t x_row;
  uint32_t first_piece;
  uint32_t end_piece;
};

// Fills stages. A thread copies runs of one slot only, so one index tells it where they all are.
template <class Tile>
struct Loader {
  using T = typename Tile::Element;
  static constexpr bool kByRows = Tile::kByRows;
  static constexpr unsigned kRun =
      kByRows || Tile::kDepth > Tile::kVector ? Tile::kVector : Tile::kDepth;
  static constexpr unsigned kRunsPerLine =
      (kByRows ? Tile::kCols : Tile::kSlots * Tile::kDepth) / kRun;
  static constexpr unsigned kSharers = kByRows ? Tile::kThreads / Tile::kSlots : Tile::kThreads;
  static constexpr unsigned kLineStep = kSharers / kRunsPerLine;
  static constexpr unsigned kCopies = (kByRows ? Tile::kDepth : Tile::kCols) / kLineStep;
  static_assert(kSharers % kRunsPerLine == 0, "threads must cover whole lines");

  const Args<T>& args;
  uint32_t first_col;

  unsigned along = threadIdx.x % kRunsPerLine * kRun;
  unsigned line = threadIdx.x % kSharers / kRunsPerLine;
  unsigned slot = kByRows ? threadIdx.x / kSharers : along / Tile::kDepth;
  unsigned row_in_slot = kByRows ? line : along % Tile::kDepth;
  unsigned col = kByRows ? along : line;

  // This thread's first run, for a slot at the top of X.
  const char* x = held_in_registers(args.job.operands.x +
                                    row_in_slot * args.job.operands.x_row_stride +
                                    (first_col + col) * args.job.operands.x_col_stride);
  unsigned x_offset = held_index(Tile::at(slot * Tile::kDepth + row_in_slot, col));
  // For a slot that starts above this row, all of this thread's runs are whole vectors.
  uint32_t end_of_whole = held_index(find_end_of_whole());

  __device__ __forceinline__ uint32_t find_end_of_whole() const {
    constexpr unsigned kLastLine = (kCopies - 1) * kLineStep;
    const unsigned last_row = row_in_slot + (kByRows ? kLastLine : kRun - 1);
    const uint32_t last_col = first_col + col + (kByRows ? kRun - 1 : kLastLine);
    const bool has_whole =
        args.x_is_vector && last_col < args.job.width && last_row < args.job.cols;
    return has_whole ? args.job.cols - last_row : 0;
  }

  __device__ __forceinline__ Sources look_up(uint32_t stage) const {
    return {load_cached(args.x_rows + uint64_t{stage} * Tile::kSlots + slot),
            load_cached(args.piece_offsets + stage), load_cached(args.piece_offsets + stage + 1)};
  }

  __device__ __forceinline__ void start(Stage<Tile>& to, uint32_t stage, Sources sources) const {
    start_x(to.x + x_offset, sources.x_row);
    const unsigned own = threadIdx.x * Tile::kVector;
    const T* pieces = args.pieces + (sources.first_piece * Tile::kPieceElements + own);
    const unsigned elements = (sources.end_piece - sources.first_piece) * Tile::kPieceElements;
#pragma unroll
    for (unsigned first = 0; first < Tile::kPieces * Tile::kPieceElements;
         first += Tile::kThreads * Tile::kVector) {
      if (first + own < elements) ptx::cp_async<16>(to.pieces + first + own, pieces + first);
    }
    const unsigned byte = threadIdx.x * 16;
    if (byte < sizeof(to.directory)) {
      ptx::cp_async<16>(reinterpret_cast<char*>(&to.directory) + byte,
                        args.directories + stage * sizeof(to.directory) + byte);
    }
  }

  __device__ __forceinline__ void start_x(T* to, uint32_t x_row) const {
    constexpr unsigned kTileStep = kLineStep * Tile::kPitch;
    const Job<T>& job = args.job;
    const uint64_t row_stride = job.operands.x_row_stride, col_stride = job.operands.x_col_stride;
    const uint64_t step = kLineStep * (kByRows ? row_stride : col_stride);
    const char* from = x + x_row * row_stride;
    if (x_row < end_of_whole) {
#pragma unroll
      for (unsigned copy = 0; copy < kCopies; ++copy, from += step) {
        ptx::cp_async<kRun * sizeof(T)>(to + copy * kTileStep, from);
      }
      return;
    }
    // What lands in a column past the width is never stored, so it need not be zero.
    if (x_row == kUnusedSlot || first_col + col >= job.width) return;
    uint32_t row = x_row + row_in_slot, x_col = first_col + col;
#pragma unroll 1
    for (unsigned copy = 0; copy < kCopies && x_col < job.width; ++copy) {
      const unsigned count = !kByRows          ? count_below(row, job.cols, kRun)
                             : row < job.cols ? count_below(x_col, job.width, kRun)
                                              : 0;
      if (args.x_is_vector) {
        copy_vector<kRun>(to, from, count, job.operands.x);
      } else {
        copy_elements<kRun>(to, from, count, kByRows ? col_stride : row_stride);
      }
      to += kTileStep, from += step, (kByRows ? row : x_col) += kLineStep;
    }
  }
};

template <class Tile>
__device__ __forceinline__ void clear_zero_slots(Stage<Tile>* stages) {
  constexpr unsigned kRows = Tile::kZeroSlots * Tile::kDepth;
  static_assert(kRows * Tile::kCols == Tile::kThreads, "each thread clears one element");
#pragma unroll
  for (unsigned stage = 0; stage < Tile::kStages; ++stage) {
    const unsigned row = Tile::kSlots * Tile::kDepth + threadIdx.x % kRows;
    stages[stage].x[Tile::at(row, threadIdx.x / kRows)] = narrow<typename Tile::Element>(0);
  }
}

template <class Tile>
using Sums = std::conditional_t<
    sizeof(typename Tile::Element) == 4, RegisterSums<Tile>,
    std::conditional_t<Tile::kBlock == 4, PairedTensorSums<Tile>, TensorSums<Tile>>>;

template <class Tile>
__device__ __forceinline__ void run(const Args<typename Tile::Element>& args) {
  constexpr unsigned kStages = Tile::kStages;
  using HalfTile = typename Sums<Tile>::Half;
  static_assert(kStages * sizeof(Stage<Tile>) <= 99 << 10, "more than some cards allow");
  static_assert(Tile::kThreads / kWarpSize * sizeof(HalfTile) <= kStages * sizeof(Stage<Tile>));

  Stage<Tile>* stages = ptx::dynamic_shared<Stage<Tile>>();
  const Item item = args.job.item(blockIdx.x);
  const uint32_t first_col = blockIdx.y * Tile::kCols;
  const WarpPlace<Tile> place;
  const bool has_columns = first_col + place.col < args.job.width;
  const Loader<Tile> loader{args, first_col};
  Sums<Tile> sums(place);
  Sources next = {};
  if (item.first < item.end) next = loader.look_up(item.first);
  if constexpr (Tile::kZeroSlots > 0) clear_zero_slots(stages);

  // Each turn starts to fill one buffer, and multiplies the next, which is the oldest.
  unsigned buffer = 0;
#pragma unroll 1
  for (uint32_t stage = item.first; stage < item.end + kStages - 1; ++stage) {
    ptx::cp_async_wait<kStages - 2>();
    __syncthreads();
    // The look-up goes ahead of the copies. Behind them, it would hold back the next stage's.
    const Sources sources = next;
    if (stage + 1 < item.end) next = loader.look_up(stage + 1);
    if (stage < item.end) loader.start(stages[buffer], stage, sources);
    ptx::cp_async_commit();
    buffer = buffer + 1 == kStages ? 0 : buffer + 1;
    if (stage < item.first + kStages - 1 || !has_columns) continue;

    const Stage<Tile>& oldest = stages[buffer];
    PieceRange ranges[Tile::kBlockRowsPerWarp];
#pragma unroll
    for (unsigned row = 0; row < Tile::kBlockRowsPerWarp; ++row) {
      ranges[row] = oldest.directory.block_rows[place.block_row + row];
    }
#pragma unroll
    for (unsigned row = 0; row < Tile::kBlockRowsPerWarp; ++row) {
      sums.add(oldest, row, ranges[row]);
    }
  }
  __syncthreads();

  // The halves share one copy of the epilogue, which is most of the kernel's code.
  HalfTile& patch = ptx::dynamic_shared<HalfTile>()[place.warp];
#pragma unroll 1
  for (unsigned half = 0; half < 2; ++half) {
    const unsigned row = half == 0 ? sums.spill(patch, place, 0) : sums.spill(patch, place, 1);
    __syncwarp();
    deliver_patch(args.job, item, args.y, patch, row, first_col + place.col);
    __syncwarp();
  }
}

}  // namespace sparse::blocks::grouped
