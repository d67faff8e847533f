//! The layouts of `two_four/packed.cuh`, as partitionings.
//!
//! A fragment interleaves its rows and columns in a way that two axes cannot say. So each array is
//! seen as squares of 8 x 8 items: `M` and `K` count squares, and `ROW` and `COL` lie within one.

use sparse_format::{Dtype, Shape};
use tile_layout::{Axis, Placement, StorageLevels};

const M: Axis = Axis::M;
const K: Axis = Axis::K;
const ROW: Axis = Axis::new(3);
const COL: Axis = Axis::new(4);
pub(super) const SIDE: usize = 8;

/// Where the `rows x cols / 2` kept values lie.
pub(super) fn values(shape: Shape, dtype: Dtype) -> Placement {
    let pack = 16 / dtype.size();
    let levels = if uses_tensor_cores(dtype) {
        let registers = StorageLevels::new(&[(COL, 2), (M, 2), (K, 2)]);
        let lanes = registers.tile(&[(COL, 4), (ROW, 8)]);
        lanes.tile(&[(M, 2), (K, 4)])
    } else {
        let lanes = StorageLevels::new(&[(COL, pack), (ROW, 8), (M, 4)]);
        lanes.tile(&[(COL, SIDE / pack), (K, 8)])
    };
    place(levels, shape.rows(), shape.cols() / 2)
}

/// Where the `rows x cols / 4` nibbles lie: indices for tensor cores, and otherwise masks.
pub(super) fn metadata(shape: Shape, dtype: Dtype) -> Placement {
    let levels = if uses_tensor_cores(dtype) {
        let register = StorageLevels::new(&[(COL, 4), (M, 2)]);
        let fragments = register.tile(&[(M, 2), (K, 2)]);
        fragments.tile(&[(COL, 2), (ROW, 8), (K, 2)])
    } else {
        StorageLevels::new(&[(COL, 8), (ROW, 8), (M, 4), (K, 4)])
    };
    place(levels, shape.rows(), shape.cols() / 4)
}

pub(super) fn uses_tensor_cores(dtype: Dtype) -> bool {
    dtype.size() == 2
}

fn place(levels: StorageLevels, rows: usize, items: usize) -> Placement {
    let extents = [(M, rows.div_ceil(SIDE)), (ROW, SIDE), (K, items.div_ceil(SIDE)), (COL, SIDE)];
    let placement = levels.grid(&[K, M, ROW, COL]).and_then(|tiles| tiles.over(&extents));
    placement.expect("the axes agree, and a matrix has fewer than 2^31 entries")
}
