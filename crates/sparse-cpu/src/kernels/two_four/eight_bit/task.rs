//! Cuts a product into tasks, and a task into slices.

use std::ops::Range;

use sparse_format::Product;
use tile_layout::DenseRef;

use super::input::pack_slice;
use super::output::AnyOutput;
use super::{EightBit, PANEL_WIDTH, Run, Step, Sums, Weights};
use crate::kernels::Prepared;
use crate::kernels::two_four::queue::{self, MAX_TASK_STRIPS};
use crate::{Kernel, Scratch};

/// Leaves the rest of a 32 KiB L1 to decoded weights, and to those and the sums that stream through.
const SLICE_BYTES: usize = 18 << 10;

/// One thread's slice of X, and then its sums.
fn workspace_bytes<T: EightBit>(weights: &Weights<T>) -> usize {
    SLICE_BYTES + weights.packed.strips().min(MAX_TASK_STRIPS) * PANEL_WIDTH * size_of::<Sums>()
}

impl<T: EightBit> Prepared<T> for Weights<T> {
    fn bytes(&self) -> usize {
        size_of_val(self.packed.tiles()) + size_of_val(self.starts.as_slice())
    }

    fn scratch_bytes(&self, width: usize) -> usize {
        self.packed.threads(width) * workspace_bytes(self)
    }

    unsafe fn multiply(&self, _: Kernel, mut product: Product<'_, T>, scratch: &mut Scratch) {
        let (x, width, output) = (product.x(), product.width(), AnyOutput::new(&mut product));
        let scratch = &mut scratch.as_mut_slice::<u8>()[..self.scratch_bytes(width)];
        let workspaces = scratch.chunks_exact_mut(workspace_bytes(self));
        queue::run(self.packed.strips(), (width, PANEL_WIDTH), workspaces, |own, strips, cols| {
            let (slice, sums) = own.split_at_mut(SLICE_BYTES);
            let rows = self.packed.rows(strips.clone());
            let sums = &mut bytemuck::cast_slice_mut(sums)[..strips.len() * cols.len()];
            sum_panel(self, x, strips, cols.clone(), bytemuck::cast_slice_mut(slice), sums);
            // SAFETY: our caller checked the output, and the queue hands out each part of it once.
            unsafe { output.store(self.packed.cpu.level, rows, cols, sums) };
        });
    }

    fn set_values(&mut self, values: &[T]) -> bool {
        self.packed.write_values(values);
        self.find_starts();
        true
    }
}

/// Leaves the sums of each strip's columns in `sums`.
fn sum_panel<T: EightBit>(
    weights: &Weights<T>,
    x: DenseRef<'_, T>,
    strips: Range<usize>,
    cols: Range<usize>,
    slice: &mut [Run],
    sums: &mut [Sums],
) {
    for (sums, &start) in sums.chunks_exact_mut(cols.len()).zip(&weights.starts[strips.clone()]) {
        sums.fill(start);
    }
    let strip_len = weights.packed.strip_len();
    let (tiles, width) = (&weights.packed.tiles()[strips.start * strip_len..], cols.len());
    let slice_tiles = slice.len() / width;
    for first in (0..strip_len).step_by(slice_tiles) {
        let runs = &mut slice[..slice_tiles.min(strip_len - first) * width];
        pack_slice(weights.packed.cpu.level, x, first, cols.clone(), runs);
        let step = Step { tiles: &tiles[first..], strip_len, width, runs };
        (weights.routine.add)(weights.packed.cpu.level, step, sums);
    }
}
