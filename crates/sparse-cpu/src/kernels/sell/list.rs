//! Lists a task's entries. It reads the streams as the module of each kind of step describes them.

use std::array::from_fn;

use fearless_simd::prelude::*;

use super::diagonals::slice_groups;
use super::geometry::SLICE_ROWS;
use super::values::Values;
use super::{Columns, Kind, Packed, Step};
use crate::runtime::entries::{Batcher, Room, Take};
use crate::runtime::partition::Piece;
use crate::simd::{Isa, Level, Stored, on_octets};

type Eight = [u32; SLICE_ROWS];

struct Lister<'a, 'b, T: Stored, S> {
    simd: S,
    words: &'a [u32],
    values: &'a Values<T>,
    /// The next one of `values`.
    slot: usize,
    batcher: Batcher<'b, T::Accumulator>,
}

impl<T: Stored> Packed<T> {
    pub fn list(&self, level: Level, pieces: &[Piece], take: Take<'_>) {
        let mut room = Room::new();
        on_octets!(level, simd => {
            let (words, values, batcher) = (&*self.words, &self.values, room.batcher(take));
            let mut lister = Lister { simd, words, values, slot: 0, batcher };
            for &Step { kind, count } in &self.steps {
                for _ in 0..count {
                    match kind {
                        Kind::Resume => {}
                        Kind::Diagonals => lister.diagonals(),
                        Kind::Slices { first_row, columns } => lister.slice(first_row, columns),
                        Kind::Alone { are_pieces, is_narrow } => {
                            lister.alone(are_pieces.then_some(pieces), is_narrow);
                        }
                    }
                }
            }
        });
    }
}

impl<'a, T: Stored, S: Isa> Lister<'a, '_, T, S> {
    #[inline(always)]
    fn take(&mut self, count: usize) -> &'a [u32] {
        self.words.split_off(..count).expect("the packer wrote them")
    }

    #[inline(always)]
    fn next<const N: usize>(&mut self) -> [u32; N] {
        *self.take(N).first_chunk().expect("so many were taken")
    }

    #[inline(always)]
    fn narrow(&mut self, base: u32) -> Eight {
        let distances: [u16; SLICE_ROWS] = bytemuck::cast(self.next::<{ SLICE_ROWS / 2 }>());
        from_fn(
            #[inline(always)]
            |lane| base + u32::from(distances[lane]),
        )
    }

    #[inline(always)]
    fn columns(&mut self, form: Columns) -> Eight {
        match form {
            Columns::Narrow(base) => self.narrow(base),
            Columns::Wide => self.next(),
        }
    }

    #[inline(always)]
    fn push_slot(&mut self, live: usize, rows: Eight, columns: Eight) {
        let values = self.values.slot(self.simd, self.slot).to_array();
        self.slot += 1;
        self.batcher.push_first(live, rows, columns, values);
    }

    #[inline(always)]
    fn singles(&mut self, [full, ragged]: [u32; 2], rows: Eight, form: Columns) {
        for slot in 0..full + ragged {
            let [live] = if slot < full { [SLICE_ROWS as u32] } else { self.next() };
            let columns = self.columns(form);
            self.push_slot(live as usize, rows, columns);
        }
    }

    #[inline(always)]
    fn slice(&mut self, first_row: u32, form: Columns) {
        let [pairs, full, ragged, _] = self.next::<1>()[0].to_ne_bytes();
        let rows = self.narrow(first_row);
        for _ in 0..pairs {
            let [a, b, c, d, e, f, g, h] = self.columns(form);
            let [i, j, k, l, m, n, o, p] = rows;
            self.push_slot(
                SLICE_ROWS,
                [i, i, k, k, m, m, o, o],
                [a, a + 1, c, c + 1, e, e + 1, g, g + 1],
            );
            self.push_slot(
                SLICE_ROWS,
                [j, j, l, l, n, n, p, p],
                [b, b + 1, d, d + 1, f, f + 1, h, h + 1],
            );
        }
        self.singles([full.into(), ragged.into()], rows, form);
    }

    #[inline(always)]
    fn alone(&mut self, pieces: Option<&[Piece]>, is_narrow: bool) {
        let [target, base, runs, full, ragged] = self.next();
        let rows = [pieces.map_or(target, |pieces| pieces[target as usize].row as u32); SLICE_ROWS];
        for &start in self.take(runs as usize) {
            self.push_slot(SLICE_ROWS, rows, rising(base + start));
        }
        self.singles(
            [full, ragged],
            rows,
            if is_narrow { Columns::Narrow(base) } else { Columns::Wide },
        );
    }

    #[inline(always)]
    fn diagonals(&mut self) {
        let [first_row, slices, len, is_constant] = self.next();
        let (columns, size) =
            (self.take(len as usize), size_of::<T::Accumulator>() / size_of::<u32>());
        let constants = self.take(is_constant as usize * len as usize * size);
        for group in slice_groups(slices as usize) {
            for (diagonal, &col) in columns.iter().enumerate() {
                for slice in group.clone() {
                    let shift = (slice * SLICE_ROWS) as u32;
                    let (rows, columns) = (rising(first_row + shift), rising(col + shift));
                    if is_constant == 0 {
                        self.push_slot(SLICE_ROWS, rows, columns);
                    } else {
                        let words = &constants[diagonal * size..][..size];
                        let value = bytemuck::pod_read_unaligned(bytemuck::cast_slice(words));
                        self.batcher.push_first(SLICE_ROWS, rows, columns, [value; SLICE_ROWS]);
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn rising(first: u32) -> Eight {
    from_fn(
        #[inline(always)]
        |lane| first + lane as u32,
    )
}
