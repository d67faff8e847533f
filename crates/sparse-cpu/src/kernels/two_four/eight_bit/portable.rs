//! The routines for any processor, in loops that the compiler vectorises where it can.

use sparse_format::{E4m3, Element};

use super::{Routine, Run, Step, Sums};
use crate::kernels::two_four::geometry::{QUADS, STRIP_ROWS, TILE_COLS};
use crate::kernels::two_four::pack::Tile;

/// Runs hold `i16`s.
pub(super) const INTEGERS: Routine<i8> =
    Routine { start: |_| Sums::default(), add: |_, step, sums| add(step, sums, add_integers) };

/// Runs hold the upper halves of `f32`s, whose lower halves are zero.
pub(super) const FLOATS: Routine<E4m3> =
    Routine { start: |_| Sums::default(), add: |_, step, sums| add(step, sums, add_floats) };

fn add<T: Copy>(
    step: Step<'_, T>,
    sums: &mut [Sums],
    add_tile: impl Fn(&Tile<T>, &[Run], &mut [Sums]),
) {
    for (strip, sums) in sums.chunks_exact_mut(step.width).enumerate() {
        for (tile, runs) in step.strip(strip).iter().zip(step.runs.chunks_exact(step.width)) {
            add_tile(tile, runs, sums);
        }
    }
}

/// Calls `visit` with each kept value of one of a tile's rows, and its column in the tile.
#[inline(always)]
fn for_each_kept<T: Copy>(tile: &Tile<T>, row: usize, mut visit: impl FnMut(usize, T)) {
    for quad in 0..QUADS {
        for slot in 0..4 {
            let position = (tile.positions[row] >> (8 * slot + 2 * quad)) as usize % 4;
            visit(8 * quad + slot / 2 * 4 + position, tile.quads[quad][row][slot]);
        }
    }
}

/// Puts the zeros back, since a dense dot product of 16-bit integers is fast everywhere.
fn add_integers(tile: &Tile<i8>, runs: &[Run], sums: &mut [Sums]) {
    let mut dense = [[0_i16; TILE_COLS]; STRIP_ROWS];
    for (row, dense) in dense.iter_mut().enumerate() {
        for_each_kept(tile, row, |col, weight| dense[col] = weight.into());
    }
    for (sums, run) in sums.iter_mut().zip(runs) {
        for (sum, weights) in sums.iter_mut().zip(&dense) {
            let terms = weights.iter().zip(run);
            let dot: i32 = terms.map(|(&a, &x)| i32::from(a) * i32::from(x as i16)).sum();
            *sum = sum.wrapping_add_signed(dot);
        }
    }
}

fn add_floats(tile: &Tile<E4m3>, runs: &[Run], sums: &mut [Sums]) {
    for row in 0..STRIP_ROWS {
        for_each_kept(tile, row, |col, weight| {
            let weight = weight.widen();
            for (sums, run) in sums.iter_mut().zip(runs) {
                let x = f32::from_bits(u32::from(run[col]) << 16);
                sums[row] = (f32::from_bits(sums[row]) + weight * x).to_bits();
            }
        });
    }
}
