// A 16-bit block-sparse matrix times a narrow X, on tensor cores, straight from global memory.
//
// Suits    blocks of 4 to 64 and a few times kCols columns, where reading the matrix is the cost.
// Layout   BSR, with the columns outside the matrix zeroed. A block takes a strip of kRows rows of
//          an item. Its blocks, side by side, are one dense matrix, of which a lane loads runs.
//          An instruction may sum in any order, so those runs are its fragments as they stand.
// Assumes  kRows = min(block size, 16); x_form is true of X.
// Numerics f32 sums: each warp's in order, then the warps' in order. Padding meets only zeros.
// Launch   items * strips by ceil(width / kCols) blocks of 1 to 8 warps, sm_80 or later.
#pragma once

#include "blocks/work.cuh"
#include "common/warp.cuh"
#include "ptx/mma.cuh"

namespace sparse::blocks::narrow_x {

constexpr unsigned kMaxThreads = 256;
constexpr unsigned kMinBlocks = 3;
constexpr unsigned kCols = 16;

enum class Form : uint32_t {
  kElements,
  kRowPairs,    // Each row divides into aligned pairs.
  kColumnRuns,  // Each column divides into aligned runs.
};

template <typename T>
struct Args {
  Job<T> job;
  const T* values;
  const uint32_t* block_columns;
  uint32_t block_log2;
  Form x_form;
};

// A run of 16-bit elements, two to a word.
template <unsigned kRun>
using Run = Pack<uint32_t, kRun / 2>;

// Loads kRun rows of columns `col` and `col + 1`, with zeros for what lies outside X.
template <Form kForm, unsigned kRun, typename T>
__device__ __forceinline__ void load_x(Run<kRun> (&runs)[2], const Job<T>& job, uint32_t row,
                                       uint32_t col) {
  const uint64_t row_stride = job.operands.x_row_stride, col_stride = job.operands.x_col_stride;
  const char* from = job.operands.x + row * row_stride + col * col_stride;
  const unsigned count = col < job.width ? count_below(row, job.cols, kRun) : 0;
  const bool has_second = col + 1 < job.width;
  if constexpr (kForm == Form::kColumnRuns) {
    runs[0] = runs[1] = {};
    if (count) runs[0] = load_cached(reinterpret_cast<const Run<kRun>*>(from));
    if (count && has_second) {
      runs[1] = load_cached(reinterpret_cast<const Run<kRun>*>(from + col_stride));
    }
  } else {
    uint32_t pairs[kRun];
#pragma unroll
    for (unsigned k = 0; k < kRun; ++k, from += row_stride) {
      if constexpr (kForm == Form::kRowPairs) {
        pairs[k] = k < count ? load_cached(reinterpret_cast<const uint32_t*>(from)) : 0;
      } else {
        const auto* first = reinterpret_cast<const uint16_t*>(from);
        const auto* second = reinterpret_cast<const uint16_t*>(from + col_stride);
        const uint32_t low = k < count ? load_cached(first) : 0;
        const uint32_t high = k < count && has_second ? load_cached(second) : 0;
        pairs[k] = low | high << 16;
      }
    }
#pragma unroll
    for (unsigned word = 0; word < kRun / 2; ++word) {
      runs[0].items[word] = __byte_perm(pairs[2 * word], pairs[2 * word + 1], 0x5410);
      runs[1].items[word] = __byte_perm(pairs[2 * word], pairs[2 * word + 1], 0x7632);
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
  const unsigned shift = kRows < 16 ? (kRows == 4 ? 2 : 3) : args.block_log2;
  const uint32_t length = (item.end - item.first) << shift;
  const uint32_t step = blockDim.x / kWarpSize * 4 * kRun;
  const uint32_t* block_columns = args.block_columns + item.first;
  const T* values = args.values + (item.first << 2 * shift) + ((first_row + g) << shift);

  uint32_t columns[kInFlight];
  const auto look_up = [&](uint32_t first) {
#pragma unroll
    for (unsigned load = 0; load < kInFlight; ++load) {
      const uint32_t place = first + load * step + t * kRun;
      columns[load] = place < length ? load_cached(block_columns + (place >> shift)) : 0;
    }
  };
  uint32_t first = threadIdx.x / kWarpSize * 4 * kRun;
  look_up(first);
#pragma unroll 1
  for (; first < length; first += kInFlight * step) {
    Run<kRun> block[kInFlight][kDown] = {}, dense[kInFlight][2];
    uint32_t x_rows[kInFlight];
#pragma unroll
    for (unsigned load = 0; load < kInFlight; ++load) {
      const uint32_t place = first + load * step + t * kRun, within = place & ((1 << shift) - 1);
      x_rows[load] = place < length ? (columns[load] << shift) + within : args.job.cols;
#pragma unroll
      for (unsigned down = 0; down < kDown; ++down) {
        if (place >= length || g >= kRows) continue;
        const T* run = values + ((place - within + 8 * down) << shift) + within;
        block[load][down] = load_streamed(reinterpret_cast<const Run<kRun>*>(run));
      }
    }
    issue_earlier_loads();
    look_up(first + kInFlight * step);
#pragma unroll
    for (unsigned load = 0; load < kInFlight; ++load) {
      load_x<kForm, kRun>(dense[load], args.job, x_rows[load], blockIdx.y * kCols + 2 * g);
    }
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
  const unsigned strips_log2 = kRows < 16 ? 0 : args.block_log2 - 4;
  const Item item = args.job.item(blockIdx.x >> strips_log2);
  const unsigned first_row = (blockIdx.x & ((1 << strips_log2) - 1)) * kRows;

  float sums[kDown][4] = {};
  if (args.x_form == Form::kColumnRuns) {
    add_share<Form::kColumnRuns, kRows>(sums, args, item, first_row);
  } else if (args.x_form == Form::kRowPairs) {
    add_share<Form::kRowPairs, kRows>(sums, args, item, first_row);
  } else {
    add_share<Form::kElements, kRows>(sums, args, item, first_row);
  }

  const unsigned g = threadIdx.x % kWarpSize / 4, t = threadIdx.x % 4;
#pragma unroll
  for (unsigned index = 0; index < 4 * kDown; ++index) {
    warp_sums[threadIdx.x / kWarpSize][index / 4 * 8 + 2 * t + index % 2][2 * g + index / 2 % 2] =
        sums[index / 4][index % 4];
  }
  __syncthreads();
  const bool is_by_rows = args.job.operands.y_col_stride < args.job.operands.y_row_stride;
#pragma unroll 1
  for (unsigned index = threadIdx.x; index < kRows * kCols; index += blockDim.x) {
    const unsigned row = is_by_rows ? index / kCols : index % kRows;
    const unsigned col = is_by_rows ? index % kCols : index / kRows;
    float sum = warp_sums[0][row][col];
#pragma unroll 1
    for (unsigned warp = 1; warp < blockDim.x / kWarpSize; ++warp) sum += warp_sums[warp][row][col];
    args.job.deliver(item, first_row + row, blockIdx.y * kCols + col, sum);
  }
}

}  // namespace sparse::blocks::narrow_x
