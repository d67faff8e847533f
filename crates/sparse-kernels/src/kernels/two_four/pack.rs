//! The layouts of `two_four/packed.cuh`, as partitionings.
//!
//! A fragment interleaves its rows and columns in a way that two axes cannot say. So each array is
//! seen as patches of 16 rows by [`patch_items`]: `M` and `K` count patches, `HALF` picks eight of a
//! patch's rows, and `ROW` and `COL` lie within those.

use sparse_format::{Dtype, Shape};
use tile_layout::{Axis, Placement, StorageLevels};

const M: Axis = Axis::M;
const K: Axis = Axis::K;
const ROW: Axis = Axis::new(3);
const COL: Axis = Axis::new(4);
const HALF: Axis = Axis::new(5);

pub(super) fn patch_items(dtype: Dtype) -> usize {
    if dtype == Dtype::I8 { 16 } else { 8 }
}

/// Where the `rows x cols / 2` kept values lie, for an X of `input`.
pub(super) fn values(shape: Shape, dtype: Dtype, input: Dtype) -> Placement {
    let lane = |per_register| StorageLevels::new(&[(COL, per_register), (HALF, 2), (K, 2)]);
    let lanes = [(COL, 4), (ROW, 8)];
    let levels = match input {
        Dtype::F16 | Dtype::Bf16 if dtype == Dtype::I8 => {
            lane(2).tile(&[(M, 2)]).tile(&lanes).tile(&[(K, 4)])
        }
        Dtype::F16 | Dtype::Bf16 => lane(2).tile(&lanes).tile(&[(M, 2), (K, 4)]),
        Dtype::I8 => lane(4).tile(&lanes).tile(&[(M, 2), (K, 4)]),
        Dtype::E4m3 => lane(2).tile(&[(M, 2)]).tile(&lanes).tile(&[(K, 8)]),
        _ if dtype == Dtype::I8 => {
            StorageLevels::new(&[(COL, 8), (K, 2), (ROW, 8), (HALF, 2), (M, 2)]).tile(&[(K, 4)])
        }
        _ => {
            let pack = 16 / dtype.size();
            let lanes = StorageLevels::new(&[(COL, pack), (ROW, 8), (HALF, 2), (M, 2)]);
            lanes.tile(&[(COL, 8 / pack), (K, 8)])
        }
    };
    place(levels, input, shape.rows(), shape.cols() / 2)
}

/// Where the `rows x cols / 4` nibbles lie, for an X of `dtype`: indices for tensor cores, and
/// otherwise masks.
pub(super) fn metadata(shape: Shape, dtype: Dtype) -> Placement {
    let fragments = [(M, 2), (K, 2)];
    let levels = if dtype == Dtype::I8 {
        let lane = StorageLevels::new(&[(COL, 8)]).tile(&fragments);
        lane.tile(&[(HALF, 2), (COL, 2), (ROW, 8), (K, 2)])
    } else if uses_tensor_cores(dtype) {
        let lane = StorageLevels::new(&[(COL, 4), (HALF, 2)]).tile(&fragments);
        lane.tile(&[(COL, 2), (ROW, 8), (K, 4 / dtype.size())])
    } else {
        StorageLevels::new(&[(COL, 8), (ROW, 8), (HALF, 2), (M, 2), (K, 4)])
    };
    place(levels, dtype, shape.rows(), shape.cols() / 4)
}

pub(super) fn uses_tensor_cores(dtype: Dtype) -> bool {
    dtype.size() <= 2
}

fn place(levels: StorageLevels, dtype: Dtype, rows: usize, items: usize) -> Placement {
    let side = patch_items(dtype);
    let extents =
        [(M, rows.div_ceil(16)), (HALF, 2), (ROW, 8), (K, items.div_ceil(side)), (COL, side)];
    let placement = levels.grid(&[K, M, HALF, ROW, COL]).and_then(|tiles| tiles.over(&extents));
    placement.expect("the axes agree, and a matrix has fewer than 2^31 entries")
}
