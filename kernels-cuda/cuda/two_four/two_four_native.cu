// 2:4 products that hand e4m3 to the sparse tensor cores as it is. Each entry point is named
// two_four_native_[<tile of Y>_]<rows or cols: how X lies>_e4m3, and is narrow if it names no tile.
// two_four.cu packs their matrix as it does i8.
//
// architecture: sm_89 or later
//
// ptxas makes the instruction of f16 ones on the cards that lack it:
// sass two_four_native_*: LDGSTS\.E\.BYPASS.*\.128 && [QH]MMA\.SP
// sass two_four_native_*@sm_89: QMMA\.SP\.16864\.F32\.E4M3\.E4M3
// sass two_four_native_*@sm_120: QMMA\.SP\.16864\.F32\.E4M3\.E4M3
//
// dynamic-shared two_four_native_128x128_*: 79872
// dynamic-shared two_four_native_????_e4m3: 98304
// warps two_four_native_*: 8

#include "two_four/mma_tiles.cuh"
#include "two_four/narrow.cuh"

using namespace sparse;
using namespace sparse::two_four;

template <bool kXByRows>
using Narrow = narrow::Kernel<native_e4m3, kXByRows>;
template <bool kXByRows>
using Tiles = MmaTiles<native_e4m3, kXByRows, 128, 128, 32, 3>;

static_assert(Narrow<true>::kSharedBytes == 98304 && Tiles<true>::kSharedBytes == 79872,
              "the host and the lines above give these sizes");

#define ENTRY_POINT(name, Argument, Kernel)                                               \
  extern "C" __global__ void __launch_bounds__(256, 1)                                    \
      two_four_native_##name##_e4m3(const __grid_constant__ Argument<native_e4m3> args) { \
    Kernel::run(args);                                                                    \
  }

ENTRY_POINT(rows, stream::Args, Narrow<true>)
ENTRY_POINT(cols, stream::Args, Narrow<false>)
ENTRY_POINT(128x128_rows, Args, Tiles<true>)
ENTRY_POINT(128x128_cols, Args, Tiles<false>)
