//! Multiplies a run of tiles.

use fearless_simd::prelude::*;
use num_traits::Zero;

use super::Tiles;
use super::geometry::{DEPTH, SUM_VECTORS, WIDTH};
use crate::runtime::columns::Columns;
use crate::runtime::vector_output::VectorOutput;
use crate::simd::{Index, Isa, Lanes, Octet, Stored, gather};

#[repr(align(64))]
struct Sums<A>([[A; WIDTH]; SUM_VECTORS]);

/// # Safety
/// `x` has an element for each column of the matrix. The tiles' rows are those of `out` from
/// `first_row` on, which exist and belong to this thread.
#[inline(always)]
pub(super) unsafe fn run<T: Stored, S: Isa>(
    simd: S,
    tiles: &Tiles<T>,
    x: &[T::Accumulator],
    out: VectorOutput<'_, T::Accumulator>,
    first_row: usize,
) {
    // SAFETY: our caller vouches for `x` and the rows, and `Columns::new` chose a column as `base`.
    unsafe {
        match &tiles.columns {
            _ if tiles.descriptors.is_empty() => {
                (0..tiles.places.len()).for_each(|row| out.set_row(first_row + row, Zero::zero()));
            }
            Columns::Narrow { base, slots } => {
                run_with(simd, tiles, slots, x.as_ptr().add(*base as usize), out, first_row);
            }
            Columns::Wide(slots) => run_with(simd, tiles, slots, x.as_ptr(), out, first_row),
        }
    }
}

/// # Safety
/// As for `run`, with `x` moved to where `columns` count from.
#[inline(always)]
unsafe fn run_with<T: Stored, S: Isa, I: Index>(
    simd: S,
    tiles: &Tiles<T>,
    columns: &[[I; WIDTH]],
    x: *const T::Accumulator,
    out: VectorOutput<'_, T::Accumulator>,
    first_row: usize,
) {
    let mut sums = Sums([[T::Accumulator::zero(); WIDTH]; SUM_VECTORS]);
    let (mut carry, mut row) = (T::Accumulator::zero(), 0);
    let entries = columns.as_chunks::<DEPTH>().0.iter().zip(tiles.values.as_chunks::<DEPTH>().0);
    for (descriptor, (columns, values)) in tiles.descriptors.iter().zip(entries) {
        let mut running = Octet::<T, S>::zeros(simd);
        let rows_done = descriptor.rows_done as usize;
        // SAFETY: `Csr::new` checked the columns, `pack` gave only places within the sums and counted
        // the rows, and our caller vouches for `x` and `out`.
        unsafe {
            // A tile in the middle of one row has no segments to tell apart.
            if rows_done == row && descriptor.continues == [u8::MAX; DEPTH] {
                for (columns, values) in columns.iter().zip(values) {
                    running = T::load(simd, &values.0).mul_add(gather(simd, x, columns), running);
                }
                carry += running.reduce_sum();
                continue;
            }
            for step in 0..DEPTH {
                let kept = running.keep_lanes(simd, descriptor.continues[step]);
                let x: Octet<T, S> = gather(simd, x, &columns[step]);
                running = T::load(simd, &values[step].0).mul_add(x, kept);
                running.store_array(&mut sums.0[step + 1]);
            }
            let sums = sums.0.as_flattened_mut();
            // A lane in which no row starts takes the carry in its last sum, and so passes it on.
            for (lane, &place) in descriptor.carry_places.iter().enumerate() {
                *sums.get_unchecked_mut(usize::from(place)) += carry;
                carry = sums[DEPTH * WIDTH + lane];
            }
            for (row, &place) in (first_row + row..).zip(tiles.places.get_unchecked(row..rows_done))
            {
                out.set_row(row, *sums.get_unchecked(usize::from(place)));
            }
            row = rows_done;
        }
    }
}
