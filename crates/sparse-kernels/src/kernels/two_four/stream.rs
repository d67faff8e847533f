//! The blocks of `two_four/stream.cuh`, on which `2:4-narrow` and `bitmap-narrow` run.

use sparse_format::{Dtype, Shape};

use super::pack::uses_tensor_cores;
use crate::DeviceInfo;
use crate::cost::Unit;
use crate::kernels::common::cost::ByTiles;
use crate::kernels::common::shares::{Shares, Workers};

pub const THREADS: u32 = 256;
pub const ROWS: usize = 128;
/// A shorter share would not even fill the ring.
const LEAST_SHARE: usize = 4;

/// Mirrors the constants of one `Stream`.
#[derive(Clone, Copy, Debug)]
pub struct Stream {
    /// The columns of X in a panel.
    pub cols: usize,
    /// The columns of A in a step.
    pub step: usize,
    pub shared_bytes: usize,
    /// The blocks that it wants on each multiprocessor, if they fit.
    pub blocks: usize,
}

impl Stream {
    /// That of `2:4-narrow`, for a matrix of `dtype` and an X of `input`.
    pub fn narrow(dtype: Dtype, input: Dtype) -> Self {
        let (step, shared_bytes) = match (dtype.size(), input.size()) {
            (8, _) => (32, 77_824),
            (4, _) => (64, 77_824),
            (2, _) => (128, 90_112),
            (_, 4) => (128, 57_344),
            (_, 2) => (128, 73_728),
            _ => (256, 98_304),
        };
        Self { cols: if uses_tensor_cores(input) { 16 } else { 8 }, step, shared_bytes, blocks: 1 }
    }

    pub fn workers(self, device: &DeviceInfo) -> Workers {
        let fitting = device.resident_blocks(self.shared_bytes);
        let count = device.multiprocessors().max(1) * fitting.clamp(1, self.blocks);
        Workers { count, least_share: LEAST_SHARE, counters: 1 }
    }

    fn steps(self, shape: Shape) -> usize {
        shape.cols().div_ceil(self.step).max(1)
    }

    fn tiles(self, shape: Shape, width: usize) -> usize {
        shape.rows().div_ceil(ROWS).saturating_mul(width.div_ceil(self.cols))
    }

    pub fn shares(self, shape: Shape, width: usize, workers: Workers) -> Shares {
        workers.share_out(self.tiles(shape, width), self.steps(shape))
    }

    /// The most partial sums of any product of up to `width` columns.
    pub fn partial_sums(self, shape: Shape, width: usize, workers: Workers) -> usize {
        let (fewest, most) = (self.tiles(shape, 1), self.tiles(shape, width));
        workers.most_slots(fewest, most, self.steps(shape)) * ROWS * self.cols
    }

    /// For a kernel that multiplies `cols` columns of each panel.
    pub fn count(self, cols: usize, unit: Unit, device: &DeviceInfo) -> ByTiles {
        ByTiles::in_shares((ROWS, cols), unit, self.step, self.workers(device))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The matrices are the GPU kit's. Bytes are for one column of a tile.
    #[test]
    fn narrow_products_keep_an_h100_busy_and_move_little_of_x() {
        use Dtype::{Bf16, F16, F32, F64, I8};
        for (dtype, input) in [(F16, F16), (I8, I8), (F32, F32), (F64, F64), (I8, Bf16), (I8, F32)]
        {
            let stream = Stream::narrow(dtype, input);
            let a_bytes = ROWS * dtype.size() / 2 + ROWS / 8;
            assert!(2 * stream.cols * input.size() <= a_bytes, "{dtype} by {input}");
            let workers = stream.workers(&DeviceInfo::h100());
            for (rows, cols) in [(4096, 4096), (14336, 4096), (4096, 14336)] {
                let busy =
                    |width| stream.shares(Shape::new(rows, cols), width, workers).busy(workers);
                assert!(busy(1).min(busy(16)) >= 0.9, "{rows} x {cols} of {dtype}");
            }
        }
    }
}
