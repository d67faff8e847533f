// A 16-bit block-sparse matrix times a narrow X, on tensor cores, straight from global memory.
//
// Suits    blocks of 4 to 64 and a few times kCols columns, where reading the matrix is the cost.
// Layout   the pieces of grouped.cuh, so that the two kernels share the values. A slab is kRows
//          columns of a block, and `slabs` lists them by block row. A block takes a strip of kRows
//          rows of an item. Its slabs, side by side, are one dense matrix, of which a lane loads
//          runs. An instruction may sum in any order, so those runs are its fragments as they stand.
// Assumes  kRows = min(block size, 16); columns outside the matrix are zero; x_form is true of X.
// Numerics f32 sums: each warp's in order, then the warps' in order. Padding meets only zeros.
// Launch   items * strips by ceil(width / kCols) blocks of 1 to 8 warps, sm_80 or later.
#pragma once

#include "blocks/work.cuh"
#include "common/warp.cuh"
#include "ptx/held_index.cuh"
#include "ptx/mma.cuh"
#include "ptx/scheduling.cuh"

namespace sparse::blocks::narrow_x {

constexpr unsigned kMaxThreads = 256;
constexpr unsigned kMinBlocks = 3;
constexpr unsigned kCols = 16;

enum class Form : uint32_t {
  kElements,
  kRowPairs,    // Each row divides into aligned pairs.
  kColumnRuns,  // Each column divides into aligned runs.
};

struct alignas(8) Slab {
  uint32_t x_row;  // The matrix's number of columns, if the slab lies outside it.
  uint32_t first_value;
};

template <typename T>
struct Args {
  Job<T> job;
  const T* pieces;
  const Slab* slabs;
  uint32_t strips_log2;
  Form x_form;
};

// The rows that a block computes.
template <unsigned kRows>
struct Strip {
  Item item;
  unsigned first_row;

  template <typename T>
  __device__ __forceinline__ explicit Strip(const Args<T>& args) {
    const unsigned strips_log2 = kRows < 16 ? 0 : args.strips_log2;
    item = args.job.item(blockIdx.x >> strips_log2);
    first_row = (blockIdx.x & ((1 << strips_log2) - 1)) * kRows;
  }

  // Adds up `warp_sums[warp][row][column]` of kWidth columns. Holds a barrier.
  template <unsigned kWidth, typename T, typename WarpSums>
  __device__ __forceinline__ void deliver(const Job<T>& job, const WarpSums& warp_sums) const {
    __syncthreads();
    const bool is_by_rows = job.operands.y_col_stride < job.operands.y_row_stride;
#pragma unroll 1
    for (unsigned index = threadIdx.x; index < kRows * kWidth; index += blockDim.x) {
      const unsigned row = is_by_rows ? index / kWidth : index % kRows;
      const unsigned col = is_by_rows ? index % kWidth : index / kRows;
      float sum = warp_sums[0][row][col];
#pragma unroll 1
      for (unsigned warp = 1; warp < blockDim.x / kWarpSize; ++warp) {
        sum += warp_sums[warp][row][col];
      }
      job.deliver(item, first_row + row, blockIdx.y * kWidth + col, sum);
    }
  }
};

// A run of 16-bit elements, two to a word.
template <unsigned kRun>
using Run = Pack<uint32_t, kRun / 2>;

// Loads kRun rows of columns `col` and `col + 1`, with zeros for what lies outside X. `top` is the
// first element of column `col`.
template <Form kForm, unsigned kRun, typename T>
__device__ __forceinline__ void load_x(Run<kRun> (&runs)[2], const Job<T>& job, const char* top,
                                       uint32_t row, uint32_t col) {
  const uint64_t row_stride = kForm == Form::kColumnRuns ? sizeof(T) : job.operands.x_row_stride;
  const uint64_t col_stride = job.operands.x_col_stride;
  const char* from = held_in_registers(top + row * row_stride);
  const unsigned count = col < job.width ? count_below(row, job.cols, kRun) : 0;
  const bool has_second = col + 1 < job.width;
  if constexpr (kForm == Form::kColumnRuns) {
    runs[0] = runs[1] = {};
    if (count) runs[0] = load_cached(reinterpret_cast<const Run<kRun>*>(from));
    if (count && has_second) {
      runs[1] = load_cached(reinterpret_cast<const Run<kRun>*>(from + col_stride));
    }
  } else {
    // Single elements are joined only after all their loads, or some compilers wait for each in turn.
    uint32_t pairs[kRun];
    [[maybe_unused]] uint32_t seconds[kRun];
    [[maybe_unused]] const unsigned second_count = held_index(has_second ? count : 0);
#pragma unroll
    for (unsigned k = 0; k < kRun; ++k, from = held_in_registers(from + row_stride)) {
      if constexpr (kForm == Form::kRowPairs) {
        pairs[k] = k < count ? load_cached(reinterpret_cast<const uint32_t*>(from)) : 0;
      } else {
        const auto* first = reinterpret_cast<const uint16_t*>(from);
        const auto* second = reinterpret_cast<const uint16_t*>(from + col_stride);
        pairs[k] = k < count ? load_cached(first) : 0;
        seconds[k] = k < second_count ? load_cached(second) : 0;
      }
    }
#pragma unroll
    for (unsigned word = 0; word < kRun / 2; ++word) {
      runs[0].items[word] = __byte_perm(pairs[2 * word], pairs[2 * word + 1], 0x5410);
      if constexpr (kForm == Form::kRowPairs) {
        runs[1].items[word] = __byte_perm(pairs[2 * word], pairs[2 * word + 1], 0x7632);
      } else {
        runs[1].items[word] = __byte_perm(seconds[2 * word], seconds[2 * word + 1], 0x5410);
      }
    }
  }
}

// Adds this warp's share. X, transposed, is the 16-row operand, with a lane's two columns adjacent.
template <Form kForm, unsigned kRows, unsigned kDown, typename T>
__device__ __forceinline__ void add_share(float (&sums)[kDown][4], const Args<T>& args,
                                          const Item& item, unsigned first_row) {
  constexpr unsigned kRun = kRows == 4 ? 4 : 8;
  constexpr unsigned kInFlight = (kForm == Form::kElements ? 8 : 16) / kRun;
  const unsigned g = threadIdx.x % kWarpSize / 4, t = threadIdx.x % 4;
  // A warp's load takes a run from each of 4 lanes: 4 small slabs, or both halves of 2 large ones.
  constexpr unsigned kSlabs = 4 * kRun / kRows;
  const unsigned own_slab = t * kRun / kRows, within = t * kRun % kRows;
  const uint32_t step = blockDim.x / kWarpSize * kSlabs, col = blockIdx.y * kCols + 2 * g;
  const char* x = held_in_registers(args.job.operands.x + col * args.job.operands.x_col_stride);
  // A large slab is 8 x 8 matrices, two to a row. A slab of 4 repeats its rows, for unused sums.
  const T* values =
      held_in_registers(args.pieces + first_row * kRows + 8 * within + g % kRows * kRun);

  Slab slabs[kInFlight];
  const auto look_up = [&](uint32_t first) {
#pragma unroll
    for (unsigned load = 0; load < kInFlight; ++load) {
      const uint32_t index = first + load * step + own_slab;
      const Slab* slab = held_in_registers(args.slabs + index);
      slabs[load] = index < item.end ? load_cached(slab) : Slab{args.job.cols, 0};
    }
  };
  uint32_t first = item.first + threadIdx.x / kWarpSize * kSlabs;
  look_up(first);
#pragma unroll 1
  for (; first < item.end; first += kInFlight * step) {
    Run<kRun> block[kInFlight][kDown] = {}, dense[kInFlight][2];
    Slab now[kInFlight];
#pragma unroll
    for (unsigned load = 0; load < kInFlight; ++load) now[load] = slabs[load];
    // The next turn's come first, or some compilers put them off until this turn's values have arrived.
    look_up(first + kInFlight * step);
#pragma unroll
    for (unsigned load = 0; load < kInFlight; ++load) {
      const T* run = held_in_registers(values + now[load].first_value);
#pragma unroll
      for (unsigned down = 0; down < kDown; ++down) {
        if (now[load].x_row >= args.job.cols) continue;
        const T* own = run + down * 8 * kRows;
        block[load][down] = load_streamed(reinterpret_cast<const Run<kRun>*>(own));
      }
      load_x<kForm, kRun>(dense[load], args.job, x, now[load].x_row + within, col);
    }
    issue_earlier_loads();
#pragma unroll
    for (unsigned load = 0; load < kInFlight; ++load) {
      const uint32_t *even = dense[load][0].items, *odd = dense[load][1].items;
#pragma unroll
      for (unsigned index = 0; index < kRun / 4 * kDown; ++index) {
        const unsigned down = index % kDown, word = index / kDown * 2;
        const uint32_t* own = block[load][down].items;
        ptx::mma_m16n8k16<T>(sums[down], {even[word], odd[word], even[word + 1], odd[word + 1]},
                             {own[word], own[word + 1]});
      }
    }
  }
}

template <typename T, unsigned kRows>
__device__ __forceinline__ void run(const Args<T>& args) {
  constexpr unsigned kDown = (kRows + 7) / 8;
  __shared__ float warp_sums[kMaxThreads / kWarpSize][8 * kDown][kCols + 1];
  const Strip<kRows> strip(args);

  float sums[kDown][4] = {};
  if (args.x_form == Form::kColumnRuns) {
    add_share<Form::kColumnRuns, kRows>(sums, args, strip.item, strip.first_row);
  } else if (args.x_form == Form::kRowPairs) {
    add_share<Form::kRowPairs, kRows>(sums, args, strip.item, strip.first_row);
  } else {
    add_share<Form::kElements, kRows>(sums, args, strip.item, strip.first_row);
  }

  const unsigned g = threadIdx.x % kWarpSize / 4, t = threadIdx.x % 4;
#pragma unroll
  for (unsigned index = 0; index < 4 * kDown; ++index) {
    warp_sums[threadIdx.x / kWarpSize][index / 4 * 8 + 2 * t + index % 2][2 * g + index / 2 % 2] =
        sums[index / 4][index % 4];
  }
  strip.template deliver<kCols>(args.job, warp_sums);
}

}  // namespace sparse::blocks::narrow_x
