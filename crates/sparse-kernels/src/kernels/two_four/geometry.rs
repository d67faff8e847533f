//! Each wide kernel's block, and how a product is shared out among such blocks.
//!
//! The thresholds come from counting bytes and latencies, not from timing a card.

use sparse_format::{Dtype, Shape};

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Method {
    Fma,
    /// A block computes a `tile` of Y. Its shared memory is for 16-bit types, `i8`, `e4m3`, and
    /// `i8` against 16 bits.
    Mma {
        tile: (usize, usize),
        threads: u32,
        shared_bytes: [u32; 4],
    },
}

pub const MMA_128X64: Method =
    Method::Mma { tile: (128, 64), threads: 128, shared_bytes: [69_632, 73_728, 37_888, 53_248] };
pub const MMA_128X128: Method =
    Method::Mma { tile: (128, 128), threads: 128, shared_bytes: [76_800, 79_872, 70_656, 70_656] };
/// For the cards on which only one block of the others fits.
pub const MMA_8_WARPS: Method =
    Method::Mma { tile: (128, 128), threads: 256, shared_bytes: [76_800, 79_872, 0, 70_656] };
pub const MMA_256X128: Method =
    Method::Mma { tile: (256, 128), threads: 256, shared_bytes: [141_312, 0, 0, 0] };

/// Lines of partial sums are padded to this many, so that they can be stored in packs.
const PARTIAL_PITCH_MULTIPLE: usize = 4;

/// Mirrors the constants of a kernel's file.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tiling {
    pub threads: u32,
    pub shared_bytes: u32,
    /// The part of Y that a block computes.
    pub rows: usize,
    pub cols: usize,
    /// The columns of A that a block takes at a time.
    pub step: usize,
    /// A shorter split would save less than the few microseconds of adding the splits up.
    pub fewest_steps: usize,
}

/// A grid of tiles of Y by splits of A's columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Grid {
    pub tiles: usize,
    pub splits: usize,
    pub split_depth: usize,
}

pub(super) fn partial_pitch(length: usize) -> usize {
    length.next_multiple_of(PARTIAL_PITCH_MULTIPLE)
}

impl Tiling {
    /// For a matrix of `dtype` and an X of `input`.
    pub fn of(method: Method, dtype: Dtype, input: Dtype) -> Self {
        let (size, is_mixed) = (input.size(), dtype != input);
        match method {
            Method::Fma => {
                let (threads, shared_bytes) = match size {
                    _ if is_mixed => (128, 70_656),
                    4 => (128, 75_264),
                    _ => (256, 99_840),
                };
                Self {
                    threads,
                    shared_bytes,
                    rows: 128,
                    cols: 512 / size,
                    step: 32,
                    fewest_steps: 4,
                }
            }
            Method::Mma { tile: (rows, cols), threads, shared_bytes } => {
                let [sixteen_bit, i8, e4m3, mixed] = shared_bytes;
                let (shared_bytes, step) = match dtype {
                    _ if is_mixed => (mixed, 64),
                    Dtype::I8 => (i8, 128),
                    Dtype::E4m3 => (e4m3, 64),
                    _ => (sixteen_bit, 64),
                };
                Self { threads, shared_bytes, rows, cols, step, fewest_steps: 8 }
            }
        }
    }

    /// Splits A's columns if the tiles alone would leave half the multiprocessors idle.
    pub fn grid(self, shape: Shape, width: usize, multiprocessors: usize) -> Grid {
        let tiles = shape.rows().div_ceil(self.rows).saturating_mul(width.div_ceil(self.cols));
        let steps = shape.cols().div_ceil(self.step).max(1);
        let wanted = (multiprocessors / tiles.max(1)).min(steps / self.fewest_steps).max(1);
        let steps_per_split = steps.div_ceil(wanted);
        Grid {
            tiles,
            splits: steps.div_ceil(steps_per_split),
            split_depth: steps_per_split * self.step,
        }
    }

    /// The most partial sums of any product of up to `width` columns. A narrower one may need more,
    /// since it is split further.
    pub fn partial_sums(self, shape: Shape, width: usize, multiprocessors: usize) -> usize {
        let widths = (1..=width.div_ceil(self.cols)).map(|tiles| width.min(tiles * self.cols));
        let grids = widths.map(|width| (width, self.grid(shape, width, multiprocessors)));
        grids
            .take_while(|(_, grid)| grid.tiles > 0 && grid.splits > 1)
            .map(|(width, grid)| grid.splits * partial_pitch(shape.rows()) * partial_pitch(width))
            .max()
            .unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_four_products_are_split_only_to_fill_the_device() {
        let grid = |kernel, rows, cols, width| {
            let grid =
                Tiling::of(kernel, Dtype::F16, Dtype::F16).grid(Shape::new(rows, cols), width, 132);
            (grid.tiles, grid.splits, grid.split_depth)
        };
        assert_eq!(grid(MMA_128X128, 4096, 4096, 128), (32, 4, 1024));
        assert_eq!(grid(MMA_256X128, 4096, 4096, 1024), (128, 1, 4096));
        assert_eq!(grid(MMA_128X64, 5, 0, 5), (1, 1, 64));
    }

    #[test]
    fn two_four_scratch_for_a_width_serves_every_narrower_one() {
        let (tiling, shape) =
            (Tiling::of(MMA_128X64, Dtype::F16, Dtype::F16), Shape::new(1001, 8196));
        let mut most = 0;
        for width in 1..1200 {
            let splits = tiling.grid(shape, width, 132).splits;
            let lines = (1001 * partial_pitch(width)).max(width * partial_pitch(1001));
            most = most.max(if splits > 1 { splits * lines } else { 0 });
            assert!(tiling.partial_sums(shape, width, 132) >= most, "width {width}");
        }
        assert!(tiling.partial_sums(shape, usize::MAX, 132) <= 132 * 128 * 64);
    }
}
