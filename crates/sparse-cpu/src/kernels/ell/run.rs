//! Multiplies one task's groups and their overflow.

use fearless_simd::prelude::*;
use num_traits::Zero;

use super::geometry::{GROUP_ROWS, WINDOW};
use super::{Packed, WindowEnd};
use crate::kernels::csr::spmv::dot;
use crate::runtime::columns::Columns;
use crate::runtime::partition::Partition;
use crate::runtime::vector_output::VectorOutput;
use crate::simd::{Index, Isa, Lanes, Octet, Slot, Stored, gather};

/// # Safety
/// `packed` was made for this task, `x` has an element for each column of the matrix, and the task's
/// rows and pieces in `out` exist and belong to this thread.
#[inline(always)]
pub(super) unsafe fn run<T: Stored, S: Isa>(
    simd: S,
    packed: &Packed<T>,
    partition: &Partition,
    task: usize,
    x: &[T::Accumulator],
    out: VectorOutput<'_, T::Accumulator>,
) {
    let task = &partition.tasks[task];
    let (long_columns, long_values) = (&*packed.long_columns, &*packed.long_values);
    let mut overflow = [T::Accumulator::zero(); WINDOW];
    let (mut done, mut long) = (WindowEnd::default(), 0);
    let (mut row, mut slot, mut live_lanes) = (task.rows.start, 0, &*packed.live_lanes);
    // SAFETY: this reads the lists in the order that `pack` wrote them, with rows below `WINDOW` and
    // columns that `Csr::new` checked. Our caller vouches for `x`, and for the task's rows and pieces.
    unsafe {
        for (groups, &end) in packed.groups.chunks(WINDOW / GROUP_ROWS).zip(&packed.windows) {
            let stretches = &packed.stretches[done.stretches..end.stretches];
            let coordinates = &packed.coordinates[done.coordinates..end.coordinates];
            let values = &packed.coordinate_values[done.coordinates..];
            done = end;
            for stretch in stretches {
                let entries = long..long + stretch.len as usize;
                long = entries.end;
                overflow[stretch.row as usize] = dot(simd, long_columns, long_values, entries, x);
            }
            for (&[row, col], value) in coordinates.iter().zip(values) {
                *overflow.get_unchecked_mut(row as usize) +=
                    value.widen() * *x.get_unchecked(col as usize);
            }
            for (group, start) in groups.iter().zip(overflow.as_chunks().0) {
                let used = slot..slot + group.used as usize;
                let values = packed.values.get_unchecked(used.clone());
                let masks;
                (masks, live_lanes) =
                    live_lanes.split_at_unchecked(if group.is_ragged { used.len() } else { 0 });
                let start = Octet::<T, S>::load_array_ref(simd, start);
                let sums = match &packed.columns {
                    Columns::Narrow { base, slots } => {
                        let x = x.as_ptr().add(*base as usize);
                        add_slots(simd, slots.get_unchecked(used), values, masks, x, start)
                    }
                    Columns::Wide(slots) => {
                        add_slots(simd, slots.get_unchecked(used), values, masks, x.as_ptr(), start)
                    }
                };
                if row + GROUP_ROWS <= task.rows.end {
                    out.set_adjacent_rows(simd, row, sums);
                } else {
                    out.set_few_rows(row, &sums.to_array()[..task.rows.end - row]);
                }
                (row, slot) = (row + GROUP_ROWS, slot + packed.width);
            }
            if !(stretches.is_empty() && coordinates.is_empty()) {
                overflow.fill(Zero::zero());
            }
        }
        for piece in task.pieces.clone() {
            let entries = long..long + partition.pieces[piece].entries.len();
            long = entries.end;
            out.pieces_as_rows().set_row(piece, dot(simd, long_columns, long_values, entries, x));
        }
    }
}

/// `masks` has the live lanes of each slot, or is empty if all are live.
///
/// # Safety
/// Every column indexes `x`.
#[inline(always)]
unsafe fn add_slots<T: Stored, S: Isa, I: Index>(
    simd: S,
    columns: &[[I; GROUP_ROWS]],
    values: &[Slot<T>],
    masks: &[u8],
    x: *const T::Accumulator,
    mut sums: Octet<T, S>,
) -> Octet<T, S> {
    let slots = columns.iter().zip(values);
    // SAFETY: the caller vouches for the columns.
    unsafe {
        if masks.is_empty() {
            for (columns, values) in slots {
                sums = T::load(simd, &values.0).mul_add(gather(simd, x, columns), sums);
            }
        } else {
            for ((columns, values), &live) in slots.zip(masks) {
                let x = gather::<T::Accumulator, S, I>(simd, x, columns).keep_lanes(simd, live);
                sums = T::load(simd, &values.0).mul_add(x, sums);
            }
        }
    }
    sums
}
