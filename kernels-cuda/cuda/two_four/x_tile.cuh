// A kDepth x kCols tile of X in shared memory, which keeps X's own layout: by rows or by columns.
//
// Rows past X's end are zeroed, since A's padding multiplies them. Columns past it keep whatever
// was there, which reaches only sums that are never stored.
#pragma once

#include "ptx/async_copy.cuh"
#include "ptx/ldmatrix.cuh"
#include "ptx/scheduling.cuh"
#include "ptx/widen_e4m3.cuh"
#include "two_four/product.cuh"

namespace sparse::two_four {

constexpr unsigned kChunkBytes = 16;
constexpr unsigned kChunksAcrossBanks = 8;

template <typename T, bool kByRows, unsigned kDepth, unsigned kCols, unsigned kThreads,
          bool kSwizzled, unsigned kLinePadding = 0>
class XTile {
  static constexpr unsigned kLines = kByRows ? kDepth : kCols;
  static constexpr unsigned kLength = kByRows ? kCols : kDepth;
  static constexpr unsigned kChunks = kLength / kPack<T>;
  static constexpr unsigned kLineBytes = kChunks * kChunkBytes + kLinePadding;
  static_assert(kLinePadding % kChunkBytes == 0, "cp.async needs aligned chunks");

 public:
  static constexpr unsigned kBytes = kLines * kLineBytes;

  // `thread` numbers the kThreads that fill a tile together.
  __device__ __forceinline__ XTile(const Args<T>& args, const Region& region, unsigned thread)
      : args_(args),
        first_(held_in_registers(args.operands.x + region.first_col * args.operands.x_col_stride)),
        cols_(region.cols),
        thread_(thread) {}

  // An element's byte in the tile.
  static __device__ __forceinline__ unsigned offset(unsigned row, unsigned col) {
    return kByRows ? place(row, col) : place(col, row);
  }

  // ldmatrix transposes only pairs of bytes. So from rows of bytes it loads two fragments at once:
  // the even columns of sixteen, and then the odd ones.
  static constexpr bool kInterleaves = kByRows && kIsEightBit<T>;
  static constexpr unsigned kFragmentsPerLoad = kInterleaves ? 2 : 1;

  // A warp loads kFragmentsPerLoad of mma.sp's fragments, each kFragmentDepth rows by 8 columns.
  // `row` and `col` are multiples of what it loads.
  static __device__ __forceinline__ void load_fragments(const char* tile, unsigned row,
                                                        unsigned col, uint32_t (*fragments)[4]) {
    // The swizzle repeats every eight lines, so most of each address is a constant.
    const unsigned lane = threadIdx.x % kWarpSize;
    const char* lines = tile + (kByRows ? row : col) * kLineBytes;
    if constexpr (kIsByteWise<T> && kByRows) {
      load_byte_rows(lines, col, fragments);
    } else if constexpr (std::is_same_v<T, e4m3> && kByRows) {
      uint32_t squares[4];
      ptx::ldmatrix<true>(squares, lines + place(lane, col));
#pragma unroll
      for (unsigned r = 0; r < 4; ++r) {
        fragments[0][r] = ptx::widen_e4m3_pair<0, 2>(squares[r]);
        fragments[1][r] = ptx::widen_e4m3_pair<1, 3>(squares[r]);
      }
    } else if constexpr (std::is_same_v<T, e4m3>) {
#pragma unroll
      for (unsigned r = 0; r < 4; ++r) {
        const char* pair = lines + place(lane / 4, row + r / 2 * 16 + lane % 4 * 2) + r % 2 * 8;
        fragments[0][r] = ptx::widen_e4m3_pair<0, 1>(*reinterpret_cast<const uint16_t*>(pair));
      }
    } else {
      const unsigned own = kByRows ? place(lane, col) : place(lane % 8, row + lane / 8 * kPack<T>);
      ptx::ldmatrix<kByRows>(fragments[0], lines + own);
    }
  }

  // Whether X has all of the tile's columns, in aligned chunks.
  __device__ __forceinline__ bool is_whole() const {
    return args_.x_piece_bytes == kChunkBytes && cols_ == kCols;
  }

  // As `fill`, where X has all of the tile's rows, and no chunk is cut short.
  template <bool kWhole>
  __device__ __forceinline__ void copy_chunks(char* tile, uint32_t first_row) const {
    constexpr unsigned kLinesPerPass = kThreads / kChunks;
    static_assert(kThreads % kChunks == 0 && (kLines < kLinesPerPass || kLines % kLinesPerPass == 0));
    const unsigned line = thread_ / kChunks, item = thread_ % kChunks * kPack<T>;
    if (kLines < kLinesPerPass && line >= kLines) return;
    const char* source = row_at(first_row) + line * line_stride() + item * sizeof(T);
#pragma unroll
    for (unsigned skipped = 0; skipped < kLines; skipped += kLinesPerPass) {
      char* target = tile + place(line + skipped % 8, item) + skipped / 8 * 8 * kLineBytes;
      if (kWhole || (kByRows ? item : line + skipped) < cols_) ptx::cp_async<16>(target, source);
      source += kLinesPerPass * line_stride();
    }
  }

  // Starts copying the rows from `first_row` on. The caller commits and waits.
  __device__ __forceinline__ void fill(char* tile, uint32_t first_row) const {
    const char* source = row_at(first_row);
    const uint32_t rows = args_.a.depth - first_row, piece_bytes = args_.x_piece_bytes;
    if (piece_bytes == kChunkBytes && rows >= kDepth && (!kByRows || cols_ % kPack<T> == 0)) {
      copy_chunks<false>(tile, first_row);
    } else if (piece_bytes >= 8 || sizeof(T) == 8) {
      copy_pieces<8>(tile, source, rows);
    } else if (piece_bytes == 4 || sizeof(T) == 4) {
      if constexpr (sizeof(T) <= 4) copy_pieces<4>(tile, source, rows);
    } else {
      if constexpr (sizeof(T) <= 2) copy_elements(tile, source, rows);
    }
  }

 private:
  // The swizzle spreads the same chunk of any eight consecutive lines over all 32 banks.
  static __device__ __forceinline__ unsigned place(unsigned line, unsigned item) {
    constexpr unsigned kSpread = kChunks < kChunksAcrossBanks ? kChunks : kChunksAcrossBanks;
    const unsigned turn = kSwizzled ? line / (kChunksAcrossBanks / kSpread) % kSpread : 0;
    return line * kLineBytes + (item * unsigned{sizeof(T)} ^ turn * kChunkBytes);
  }

  // A register is four rows of one column, so it takes two rows from each of two matrices. Half the
  // lanes take theirs in the other order, which keeps a matrix's eight lines in different banks.
  static __device__ __forceinline__ void load_byte_rows(const char* lines, unsigned col,
                                                        uint32_t (*fragments)[4]) {
    const unsigned lane = threadIdx.x % kWarpSize, matrix = lane / 8, reader = lane % 8 / 2;
    const unsigned line = matrix / 2 * 16 + reader * 4 + (matrix % 2 ^ reader / 2) * 2 + lane % 2;
    const unsigned even_bytes = lane % 4 < 2 ? 0x6420 : 0x2064;
#pragma unroll
    for (unsigned half = 0; half < 2; ++half) {
      uint32_t squares[4];
      ptx::ldmatrix<true>(squares, lines + half * 32 * kLineBytes + place(line, col));
#pragma unroll
      for (unsigned pair = 0; pair < 2; ++pair) {
        const uint32_t first = squares[2 * pair], second = squares[2 * pair + 1];
        fragments[0][2 * half + pair] = __byte_perm(first, second, even_bytes);
        fragments[1][2 * half + pair] = __byte_perm(first, second, even_bytes | 0x1111);
      }
    }
  }

  __device__ __forceinline__ uint64_t line_stride() const {
    return kByRows ? args_.operands.x_row_stride : args_.operands.x_col_stride;
  }

  __device__ __forceinline__ uint64_t item_stride() const {
    return kByRows ? args_.operands.x_col_stride : args_.operands.x_row_stride;
  }

  __device__ __forceinline__ const char* row_at(uint32_t row) const {
    return first_ + row * args_.operands.x_row_stride;
  }

  __device__ __forceinline__ unsigned lines_to_fill() const { return kByRows ? kDepth : cols_; }

  // How many of X's elements a line has from `item` on.
  __device__ __forceinline__ uint32_t left_in_line(unsigned line, unsigned item,
                                                   uint32_t rows) const {
    const uint32_t length = !kByRows ? rows : line < rows ? cols_ : 0;
    return length - min(item, length);
  }

  template <unsigned kPieceBytes>
  __device__ __forceinline__ void copy_pieces(char* tile, const char* source, uint32_t rows) const {
    constexpr unsigned kItems = kPieceBytes / sizeof(T), kPieces = kLength / kItems;
    constexpr unsigned kAbreast = kPieces < kThreads ? kPieces : kThreads;
    // Where most of each line is unused, a thread takes whole lines and stops at X's width.
    const bool takes_lines = kByRows && kLines % kThreads == 0 && cols_ <= kCols / 2;
    const unsigned abreast = takes_lines ? 1 : kAbreast, end = takes_lines ? cols_ : kLength;
    const unsigned line = takes_lines ? thread_ : thread_ / kAbreast;
#pragma unroll 1
    for (unsigned item = (thread_ - line * abreast) * kItems; item < end; item += abreast * kItems) {
      copy_down<kPieceBytes>(tile, source, rows, item, line,
                             takes_lines ? kThreads : kThreads / kAbreast);
    }
  }

  // Copies the piece at `item` of every `step`th line from `line` on.
  template <unsigned kPieceBytes>
  __device__ __forceinline__ void copy_down(char* tile, const char* source, uint32_t rows,
                                            unsigned item, unsigned line, unsigned step) const {
    const unsigned count = min(left_in_line(0, item, rows), unsigned{kPieceBytes / sizeof(T)});
    const unsigned lines = count == 0 ? 0 : kByRows ? min(rows, kDepth) : cols_;
    const char* from = source + line * line_stride() + item * item_stride();
#pragma unroll 1
    for (; line < lines; line += step, from += step * line_stride()) {
      ptx::cp_async<kPieceBytes>(tile + place(line, item), from, count * sizeof(T));
    }
#pragma unroll 1
    for (; line < lines_to_fill(); line += step) {
      *reinterpret_cast<Pack<uint32_t, kPieceBytes / 4>*>(tile + place(line, item)) = {};
    }
  }

  // cp.async has no form below 4 bytes, so these go through registers, a batch for each wait.
  __device__ __forceinline__ void copy_elements(char* tile, const char* source,
                                                uint32_t rows) const {
#pragma unroll 1
    for (unsigned chunk = thread_; chunk < lines_to_fill() * kChunks; chunk += kThreads) {
      const unsigned line = chunk / kChunks, item = chunk % kChunks * kPack<T>;
      const uint32_t count = left_in_line(line, item, rows);
      const char* from = source + line * line_stride() + item * item_stride();
      constexpr unsigned kPerWord = 4 / sizeof(T);
      Registers words = {};
#pragma unroll
      for (unsigned next = 0; next < kPack<T>; ++next, from += item_stride()) {
        const uint32_t bits = next < count ? load_cached(reinterpret_cast<const Bits<T>*>(from)) : 0;
        words.items[next / kPerWord] |= bits << next % kPerWord * 8 * sizeof(T);
      }
      *reinterpret_cast<Registers*>(tile + place(line, item)) = words;
    }
  }

  const Args<T>& args_;
  const char* first_;
  unsigned cols_;
  unsigned thread_;
};

}  // namespace sparse::two_four
