// CSR5 times a few columns. The matrix must arrive by 16-byte evict-first loads, and x through
// the read-only cache. Columns and values must be in flight together, and then all of a
// single column.
//
// sass csr5_tiles_*: LDG\.E\.EF\.128 && LDG\.E(\.64|\.U16)?\.CONSTANT && SHFL\.UP
// together csr5_tiles_*: LDG\.E.*\.128
// together csr5_tiles_column_*: LDG\.E(\.64|\.U16)?\.CONSTANT

#include "common/entry_point.cuh"
#include "csr5/csr5.cuh"

using namespace sparse;

SPMV_ENTRY_POINTS(csr5_tiles, csr5)
