//! Copying a nest whose buffers are contiguous along different loops.
//!
//! Rows are contiguous in the source, and columns in the destination. Strides that are powers of
//! two map a whole column to one cache set, so a block goes through a stage: each buffer is then
//! touched once, in long runs.

use super::nest::{Loop, Nest};

/// The rows that are interleaved at once, and so the elements that leave the stage together.
const GROUP: usize = 8;
/// The stage's rows and columns. Measured with the `repack_speed` example.
const STAGE_ROWS: usize = 1024;
const STAGE_COLS: usize = 256;
/// The columns that are written side by side, so that their cache misses overlap.
const STREAMS: usize = 4;
/// Keeps the stage's own pitch off a power of two.
const STAGE_SKEW: usize = 4;

pub(super) struct Transposer<T> {
    stage: Vec<[T; GROUP]>,
}

impl<T: Copy> Transposer<T> {
    pub fn new() -> Self {
        Self { stage: Vec::new() }
    }

    /// Whether a simplified nest has rows and columns that are long enough.
    pub fn suits(nest: &Nest) -> bool {
        across(nest).is_some_and(|level| {
            let (down, across) = (nest.loops[0], nest.loops[level]);
            let is_tall = down.count >= GROUP || is_panel(down, across);
            down.stride.to == 1 && across.count >= GROUP && is_tall
        })
    }

    /// Copies a nest that [`suits`](Self::suits), and returns the rows left over, if any.
    pub fn copy(&mut self, mut nest: Nest, source: &[T], destination: &mut [T]) -> Option<Nest> {
        let level = across(&nest).expect("the nest suits");
        let is_panel = is_panel(nest.loops[0], nest.loops[level]);
        let tail = if is_panel { None } else { nest.cut_tail(0, GROUP) };
        let across = nest.loops.remove(level);
        let down = nest.loops.remove(0);
        nest.for_each(|at| {
            let (source, destination) = (&source[at.from..], &mut destination[at.to..]);
            let (pitch, cols) = (down.stride.from, across.count);
            match (is_panel, down.count) {
                (true, 2) => interleave::<T, 2>(source, pitch, groups(destination, cols)),
                (true, 4) => interleave::<T, 4>(source, pitch, groups(destination, cols)),
                (true, _) => interleave::<T, GROUP>(source, pitch, groups(destination, cols)),
                (false, _) => self.copy_staged(source, destination, down, across),
            }
        });
        tail
    }

    fn copy_staged(&mut self, source: &[T], destination: &mut [T], down: Loop, across: Loop) {
        let (row_pitch, col_pitch) = (down.stride.from, across.stride.to);
        let stage_pitch = across.count.min(STAGE_COLS) + STAGE_SKEW;
        let stage_len = down.count.min(STAGE_ROWS) / GROUP * stage_pitch;
        if self.stage.len() < stage_len {
            self.stage.resize(stage_len, [source[0]; GROUP]);
        }
        for top in (0..down.count).step_by(STAGE_ROWS) {
            let height = (down.count - top).min(STAGE_ROWS) / GROUP;
            for left in (0..across.count).step_by(STAGE_COLS) {
                let width = (across.count - left).min(STAGE_COLS);
                let stage = &mut self.stage[..height * stage_pitch];
                for (group, band) in stage.chunks_exact_mut(stage_pitch).enumerate() {
                    let first = (top + group * GROUP) * row_pitch + left;
                    interleave(&source[first..], row_pitch, &mut band[..width]);
                }
                let mut col = 0;
                while col < width {
                    let columns = &mut destination[(left + col) * col_pitch + top..];
                    col += match width - col {
                        STREAMS.. => {
                            drain::<T, STREAMS>(stage, stage_pitch, col, columns, col_pitch)
                        }
                        _ => drain::<T, 1>(stage, stage_pitch, col, columns, col_pitch),
                    };
                }
            }
        }
    }
}

/// Writes `N` columns of the stage, from `col` on, `col_pitch` apart. Returns `N`.
#[inline(never)]
fn drain<T: Copy, const N: usize>(
    stage: &[[T; GROUP]],
    stage_pitch: usize,
    col: usize,
    destination: &mut [T],
    col_pitch: usize,
) -> usize {
    let bands = stage.chunks_exact(stage_pitch);
    let mut chunks = destination.chunks_mut(col_pitch);
    let mut columns: [&mut [[T; GROUP]]; N] =
        std::array::from_fn(|_| groups(chunks.next().expect("the nest is in bounds"), bands.len()));
    for (index, band) in bands.enumerate() {
        for (column, group) in columns.iter_mut().zip(&band[col..col + N]) {
            column[index] = *group;
        }
    }
    N
}

/// The loop along which the source is contiguous, unless that is the destination's first too.
fn across(nest: &Nest) -> Option<usize> {
    nest.loops.iter().position(|level| level.stride.from == 1).filter(|&level| level > 0)
}

/// Whether interleaving the rows already gives the destination, so that no stage is needed.
fn is_panel(down: Loop, across: Loop) -> bool {
    matches!(down.count, 2 | 4 | GROUP) && across.stride.to == down.count
}

fn groups<T, const N: usize>(elements: &mut [T], count: usize) -> &mut [[T; N]] {
    elements[..count * N].as_chunks_mut().0
}

/// Fills `columns` from `N` rows that start `pitch` apart.
// Out of line, the compiler knows that the two slices are disjoint, which vector shuffles need.
#[inline(never)]
fn interleave<T: Copy, const N: usize>(source: &[T], pitch: usize, columns: &mut [[T; N]]) {
    let rows: [&[T]; N] = std::array::from_fn(|row| &source[row * pitch..][..columns.len()]);
    for (col, column) in columns.iter_mut().enumerate() {
        *column = std::array::from_fn(|row| rows[row][col]);
    }
}
