// Sliced ELL times a few columns. The matrix must arrive by 16-byte evict-first loads, and x through
// the read-only cache. Columns and values must be in flight together, and then all of x.
//
// sass sell_32_*: LDG\.E\.EF\.128 && LDG\.E(\.64|\.U16)?\.CONSTANT
// loop sell_32_column_*: LDG\.E\.EF, 112 instructions, 2 round trips
// loop sell_32_panel_*: LDG\.E\.EF, 280 instructions, 2 round trips

#include "common/entry_point.cuh"
#include "sell/sell.cuh"

using namespace sparse;

SPMV_ENTRY_POINTS(sell_32, sell)
