//! Cuts a product into tasks, and a task into slices.

use std::ops::Range;

use tile_layout::DenseRef;

use super::input::pack_slice;
use super::output::AnyOutput;
use super::{EightBit, PANEL_WIDTH, Run, Step, Sums, Weights};
use crate::two_four::packed::STRIP_ROWS;
use crate::two_four::queue::{self, MAX_TASK_STRIPS};

/// Leaves the rest of a 32 KiB L1 to decoded weights, and to those and the sums that stream through.
const SLICE_BYTES: usize = 18 << 10;

/// One thread's slice of X, and then its sums.
fn seat_bytes<T: EightBit>(weights: &Weights<T>) -> usize {
    SLICE_BYTES + weights.packed.strips().min(MAX_TASK_STRIPS) * PANEL_WIDTH * size_of::<Sums>()
}

pub(super) fn scratch_bytes<T: EightBit>(weights: &Weights<T>, width: usize) -> usize {
    weights.threads(width) * seat_bytes(weights)
}

/// # Safety
/// X and the output fit the matrix, and the output is not empty.
pub(super) unsafe fn multiply<T: EightBit>(
    weights: &Weights<T>,
    x: DenseRef<'_, T>,
    output: &AnyOutput<'_, T>,
    scratch: &mut [u8],
) {
    let width = x.layout().cols();
    let seats = scratch[..scratch_bytes(weights, width)].chunks_exact_mut(seat_bytes(weights));
    queue::run(
        weights.packed.strips(),
        width.div_ceil(PANEL_WIDTH),
        seats,
        |seat, strips, panel| {
            let (slice, sums) = seat.split_at_mut(SLICE_BYTES);
            let (slice, sums): (_, &mut [Sums]) =
                (bytemuck::cast_slice_mut(slice), bytemuck::cast_slice_mut(sums));
            let cols = panel * PANEL_WIDTH..width.min((panel + 1) * PANEL_WIDTH);
            let end_row = (strips.end - 1) * STRIP_ROWS + weights.packed.rows_in(strips.end - 1);
            let rows = strips.start * STRIP_ROWS..end_row;
            let sums = &mut sums[..strips.len() * cols.len()];
            sum_panel(weights, x, strips, cols.clone(), slice, sums);
            // SAFETY: our caller checked the output, and the queue hands out each part of it once.
            unsafe { output.store(weights.level, rows, cols, sums) };
        },
    );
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
        pack_slice(weights, x, first, cols.clone(), runs);
        let step = Step { tiles: &tiles[first..], strip_len, width, runs };
        // SAFETY: `EightBit::routine` chose it for a level that this processor has.
        unsafe { (weights.routine.add)(step, sums) };
    }
}
