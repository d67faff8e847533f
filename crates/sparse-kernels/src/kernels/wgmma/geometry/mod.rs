//! A kernel's tile and cluster, and how a product is shared out among its blocks.
//!
//! The thresholds come from counting bytes, not from timing a card.

pub mod lines;

use crate::DeviceInfo;
use crate::kernels::common::shares::{Shares, Workers};

/// A step is as many columns of A as this many bytes of a column of X.
pub const STEP_BYTES: usize = 128;

/// The tiles that run together span this many rows, and so about as many columns on an H100.
const GROUP_ROWS: usize = 2048;

/// A shorter share would not even fill the ring.
const LEAST_SHARE: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    TwoFour,
    TwoFourFromRegisters,
    /// The two consumers take whole tiles in turns.
    TwoFourInTurns,
    Blocks,
}

#[derive(Clone, Copy, Debug)]
pub struct Form {
    pub method: Method,
    pub rows: usize,
    pub cols: usize,
    /// How many blocks, with tiles one above the other, share X.
    pub cluster: usize,
    /// Whether it copies an X that no tensor map describes.
    pub copies_x: bool,
}

/// Y in clusters' tiles, and the blocks that take them in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    pub down: usize,
    pub across: usize,
    /// How many are taken down before going across.
    pub group: usize,
    pub blocks: usize,
    pub shares: Shares,
}

impl Form {
    /// The columns of X that are copied at once: whole tiles, in about a quarter of the matrix's room.
    /// That fills an H100 where the matrix is 4096 square and 2:4.
    pub fn copied_columns(self, matrix_bytes: usize, column_bytes: usize) -> usize {
        (matrix_bytes / 4 / column_bytes.max(1) / self.cols).max(1) * self.cols
    }

    pub fn workers(self, device: &DeviceInfo) -> Workers {
        let count = (device.multiprocessors() / self.cluster).max(1);
        Workers { count, least_share: LEAST_SHARE, counters: 2 * self.cluster }
    }

    fn tiles(self, rows: usize, width: usize) -> (usize, usize) {
        (rows.div_ceil(self.rows * self.cluster), width.div_ceil(self.cols))
    }

    /// The most bytes of partial sums of any product of up to `width` columns.
    pub fn partial_bytes(
        self,
        rows: usize,
        width: usize,
        steps: usize,
        device: &DeviceInfo,
    ) -> usize {
        let (down, across) = self.tiles(rows, width);
        let slots = self.workers(device).most_slots(down, down.saturating_mul(across), steps);
        slots * self.cluster * self.rows * self.cols * size_of::<f32>()
    }

    /// For a Y that is not empty. Block rows differ in length, so they have 0 `steps` and stay whole.
    pub fn grid(
        self,
        (rows, width): (usize, usize),
        steps: usize,
        x_bytes: usize,
        device: &DeviceInfo,
    ) -> Grid {
        let (down, across) = self.tiles(rows, width);
        // Block rows balance best strictly longest first, which costs nothing while X stays in L2.
        let keeps_order = self.method == Method::Blocks && x_bytes <= device.l2_bytes() / 2;
        let group = if keeps_order { 1 } else { GROUP_ROWS / (self.rows * self.cluster) };
        let workers = self.workers(device);
        let shares = workers.share_out(down * across, steps);
        Grid { down, across, group, blocks: shares.workers(workers) * self.cluster, shares }
    }
}

#[cfg(test)]
mod tests {
    use sparse_format::{Dtype, Format};

    use super::*;
    use crate::kernels::variant_in;
    use crate::kernels::wgmma::KERNELS;

    #[test]
    fn hopper_grids_are_whole_clusters_and_never_outnumber_the_multiprocessors() {
        let grid = |name, rows, width, x_bytes| {
            let kernel = crate::kernels().find(|kernel| kernel.name() == name).unwrap();
            let grid =
                variant_in(KERNELS, kernel).grid((rows, width), 0, x_bytes, &DeviceInfo::h100());
            (grid.down, grid.across, grid.group, grid.blocks)
        };
        assert_eq!(grid("2:4-wgmma-256x128-cluster", 4096, 4096, 0), (8, 32, 4, 132));
        assert_eq!(grid("2:4-wgmma-128x256-registers-cluster", 257, 1, 0), (2, 1, 8, 4));
        assert_eq!(grid("2:4-wgmma-128x64", 257, 65, 0), (3, 2, 16, 6));
        assert_eq!(grid("bsr-wgmma-64x256", 4096, 1024, 8 << 20), (64, 4, 1, 132));
        assert_eq!(grid("bsr-wgmma-64x256", 4096, 8192, 64 << 20), (64, 32, 32, 132));
    }

    /// The cases are the GPU kit's, but for the widths of `2:4-narrow`.
    #[test]
    fn hopper_forms_keep_nine_tenths_of_an_h100_busy() {
        let halves = [(4096, 4096), (14336, 4096), (4096, 14336)].into_iter();
        let halves =
            halves.flat_map(|shape| [128, 1024, 8192].map(|width| (Dtype::F16, shape, width)));
        let bytes = [Dtype::I8, Dtype::E4m3].into_iter();
        let bytes = bytes.flat_map(|dtype| [1024, 8192].map(|width| (dtype, (4096, 4096), width)));
        let device = DeviceInfo::h100();
        for (dtype, (rows, cols), width) in halves.chain(bytes) {
            for entry in KERNELS.iter().filter(|own| own.kernel().supports(Format::TwoFour, dtype))
            {
                let (form, steps) = (entry.variant, cols * dtype.size() / STEP_BYTES);
                let busy =
                    form.grid((rows, width), steps, 0, &device).shares.busy(form.workers(&device));
                assert!(busy >= 0.9, "{:?}, {rows} x {cols} by {width}: {busy}", entry.kernel());
            }
        }
    }
}
