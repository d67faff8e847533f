//! The inner loops: for a vector, for the rows of a wider X, and for the transpose.

use std::ops::Range;

use num_traits::{One, Zero};
use sparse_format::backend::{RowsRef, Words, with_words};
use tile_layout::DenseRef;

use super::sliced::{Columns, Sliced};
use super::sums::{Quad, Sums, Value, term};
use crate::kernels::COMPLEX_PASS;
use crate::runtime::epilogue::Output;
use crate::runtime::memory::Shared;
use crate::runtime::partition::{Partition, steps};
use crate::runtime::pool;
use crate::simd::{Index, Isa, QUAD, on_octets, prefetch};
use crate::{Cpu, Scratch};

/// Far enough ahead in the values to cover the latency of memory (`cargo xtask bench complex`).
const BYTES_AHEAD: usize = 2048;

/// One task's rows, which have been checked.
pub(super) enum Part<'a, V> {
    Plain(RowsRef<'a>, &'a [V], &'a Range<usize>),
    Sliced(&'a Sliced<V>),
}

pub(super) struct Row<'a, V> {
    pub number: usize,
    columns: Columns<'a>,
    values: &'a [V],
    /// Where its entries start among those, and how far apart they lie.
    place: (usize, usize),
    len: usize,
}

impl<V: Value> Row<'_, V> {
    #[inline(always)]
    pub fn entries(&self) -> impl Iterator<Item = (usize, V)> {
        // SAFETY: `each_row` makes a row only of entries that both arrays have.
        (0..self.len).map(
            #[inline(always)]
            |slot| unsafe {
                let at = self.place.0 + slot * self.place.1;
                let col = match self.columns {
                    Columns::Near(base, near) => base + usize::from(*near.get_unchecked(at)),
                    Columns::Words(words) => {
                        with_words!(words, own => *own.get_unchecked(at) as usize)
                    }
                };
                (col, *self.values.get_unchecked(at))
            },
        )
    }
}

impl<V: Value> Part<'_, V> {
    #[inline(always)]
    pub fn each_row(&self, mut visit: impl FnMut(Row<'_, V>)) {
        match *self {
            Self::Plain(pattern, values, rows) => {
                for number in rows.clone() {
                    let (span, columns) =
                        (pattern.row_range(number), Columns::Words(pattern.columns));
                    visit(Row { number, columns, values, place: (span.start, 1), len: span.len() });
                }
            }
            Self::Sliced(sliced) => sliced.each_run(
                #[inline(always)]
                |run, rows, columns, values| {
                    for (index, &row) in rows.iter().enumerate() {
                        let (place, len) = (run.place(index), run.len as usize);
                        visit(Row { number: row as usize, columns, values, place, len });
                    }
                },
            ),
        }
    }
}

/// How far apart the rows of a copy of this many columns lie.
pub(super) fn staged_pitch(width: usize) -> usize {
    if width > 1 { width.next_multiple_of(QUAD) } else { width }
}

pub(super) struct Job<'a, V: Value> {
    pub cpu: &'a Cpu,
    pub partition: &'a Partition,
    pub part: &'a (dyn Fn(usize) -> Part<'a, V> + Sync),
    pub x: DenseRef<'a, V::Complex>,
    pub out: Output<'a>,
}

impl<V: Value> Job<'_, V> {
    fn reads_in_place(&self) -> bool {
        match self.x.layout() {
            x if x.cols() == 1 => x.has_contiguous_columns(),
            x => x.col_stride() == 1 && x.cols().is_multiple_of(QUAD),
        }
    }

    /// The elements of scratch that it needs.
    pub fn scratch_len(&self) -> usize {
        let pass = self.x.layout().cols().min(COMPLEX_PASS);
        match self.out.orientation[0] {
            true => self.out.layout().rows() * pass,
            false if self.reads_in_place() => 0,
            false => self.x.layout().rows() * staged_pitch(pass),
        }
    }

    /// # Safety
    /// The parts are the partition's tasks, the operands have been checked against their matrix, and
    /// the scratch is large enough.
    pub unsafe fn run(&self, scratch: &mut Scratch) {
        let ([is_transposed, is_conjugated], layout) = (self.out.orientation, self.x.layout());
        let sign = if is_conjugated { -V::Part::one() } else { One::one() };
        let room = &mut scratch.as_mut_slice::<V::Complex>()[..self.scratch_len()];
        // SAFETY: our caller vouches for the operands, and a copy has whole quads or is a vector.
        unsafe {
            if !is_transposed && self.reads_in_place() {
                return self.pass(sign, (self.x.as_ptr(), layout.row_stride()), 0..layout.cols());
            }
            for cols in steps(0..layout.cols(), COMPLEX_PASS) {
                if is_transposed {
                    self.scatter(sign, cols, room);
                } else {
                    self.stage(cols.clone(), room);
                    self.pass(sign, (room.as_ptr(), staged_pitch(cols.len())), cols);
                }
            }
        }
    }

    fn stage(&self, cols: Range<usize>, room: &mut [V::Complex]) {
        let (rows, pitch) = (self.x.layout().rows(), staged_pitch(cols.len()));
        let threads = pool::threads_for(4 * rows * pitch, self.partition.threads);
        let height = rows.div_ceil(threads).max(1);
        let parts = room[..rows * pitch].chunks_mut(height * pitch).enumerate();
        pool::for_each(threads, parts, |(part, lines)| {
            for (line, row) in lines.chunks_exact_mut(pitch).zip(part * height..) {
                for (to, col) in line.iter_mut().zip(cols.start..) {
                    *to = self.x.get(row, col).copied().unwrap_or_default();
                }
            }
        });
    }

    /// Computes these columns of Y, from rows of X that start with them. One column is contiguous.
    unsafe fn pass(
        &self,
        sign: V::Part,
        (x, pitch): (*const V::Complex, usize),
        cols: Range<usize>,
    ) {
        let (x, out) = (Shared(x.cast_mut()), &self.out);
        pool::run(self.partition.threads, self.partition.tasks.len(), &|task| {
            let (part, x) = ((self.part)(task), x.at(0).cast_const());
            // SAFETY: our caller vouches for X and Y, and tasks have disjoint rows.
            on_octets!(self.cpu.level, simd => unsafe {
                let y = Target { out, first: out.at(0, 0).cast(), is_plain: out.is_plain() };
                if cols.len() == 1 {
                    return Vector { simd, sign, x, y, col: cols.start }.part(&part);
                }
                part.each_row(#[inline(always)] |row| {
                    for own in steps(cols.clone(), 2 * QUAD) {
                        let x = (x.wrapping_add(own.start - cols.start), pitch);
                        match own.len() > QUAD {
                            true => along::<V, _, 2>(simd, sign, &row, x, y, own),
                            false => along::<V, _, 1>(simd, sign, &row, x, y, own),
                        }
                    }
                });
            });
        });
    }

    /// Computes these columns of `Aᵀ X`, on one thread, so that the order of the terms is fixed.
    unsafe fn scatter(&self, sign: V::Part, cols: Range<usize>, room: &mut [V::Complex]) {
        let (sums, mut x) =
            (&mut room[..self.out.layout().rows() * cols.len()], [Zero::zero(); COMPLEX_PASS]);
        sums.fill(Zero::zero());
        for task in 0..self.partition.tasks.len() {
            (self.part)(task).each_row(|row| {
                for (own, col) in x.iter_mut().zip(cols.clone()) {
                    *own = *self.x.get(row.number, col).expect("X was checked");
                }
                for (to, value) in row.entries() {
                    for (sum, &x) in sums[to * cols.len()..][..cols.len()].iter_mut().zip(&x) {
                        *sum += term(value, sign, x);
                    }
                }
            });
        }
        let out = &self.out;
        let y = Target { out, first: out.at(0, 0).cast(), is_plain: out.is_plain() };
        for (row, sums) in sums.chunks_exact(cols.len()).enumerate() {
            // SAFETY: our caller vouches for Y.
            cols.clone().zip(sums).for_each(|(col, &sum)| unsafe { y.store(row, col, sum) });
        }
    }
}

/// Y, with what its stores need in registers.
#[derive(Clone, Copy)]
struct Target<'a, T> {
    out: &'a Output<'a>,
    first: *mut T,
    is_plain: bool,
}

impl<T: sparse_format::Field> Target<'_, T> {
    #[inline(always)]
    unsafe fn store(self, row: usize, col: usize, sum: T) {
        let layout = self.out.layout();
        // SAFETY: our caller vouches for the element.
        unsafe {
            match self.is_plain {
                true => {
                    *self.first.add(row * layout.row_stride() + col * layout.col_stride()) = sum
                }
                false => self.out.store_complex(row, col, sum),
            }
        }
    }
}

/// One row against `N` quads of X's columns, of which it stores `cols`.
#[inline(always)]
unsafe fn along<V: Value, S: Isa, const N: usize>(
    simd: S,
    sign: V::Part,
    row: &Row<'_, V>,
    (x, pitch): (*const V::Complex, usize),
    y: Target<'_, V::Complex>,
    cols: Range<usize>,
) {
    let mut sums = [Sums::<V, S>::new(simd); N];
    // SAFETY: our caller vouches for both operands.
    unsafe {
        for (col, value) in row.entries() {
            let x = &*x.add(col * pitch).cast::<[Quad<V>; N]>();
            for quad in 0..N {
                sums[quad].add_scaled(simd, value, x[quad]);
            }
        }
        let mut results = [[Zero::zero(); QUAD]; N];
        for quad in 0..N {
            results[quad] = sums[quad].finish(simd, sign);
        }
        if y.is_plain && y.out.layout().col_stride() == 1 && cols.len() == N * QUAD {
            let first = row.number * y.out.layout().row_stride() + cols.start;
            return y.first.add(first).cast::<[Quad<V>; N]>().write(results);
        }
        cols.zip(results.as_flattened()).for_each(|(col, &sum)| y.store(row.number, col, sum));
    }
}

/// A product with one contiguous column. Its methods take checked rows, and an X and a Y that fit them.
#[derive(Clone, Copy)]
struct Vector<'a, V: Value, S> {
    simd: S,
    sign: V::Part,
    x: *const V::Complex,
    y: Target<'a, V::Complex>,
    col: usize,
}

impl<V: Value, S: Isa> Vector<'_, V, S> {
    #[inline(always)]
    unsafe fn part(self, part: &Part<'_, V>) {
        // SAFETY: see the type.
        unsafe {
            match *part {
                Part::Plain(pattern, values, rows) => with_words!(pattern.columns, columns => {
                    for row in rows.clone() {
                        let span = pattern.row_range(row);
                        self.alone(row, &columns[span.clone()], &values[span]);
                    }
                }),
                Part::Sliced(sliced) => sliced.each_run(
                    #[inline(always)]
                    |run, rows, columns, values| match columns {
                        Columns::Near(base, near) => {
                            Self { x: self.x.add(base), ..self }.run(run.len, rows, near, values);
                        }
                        Columns::Words(Words::Narrow(wide)) => {
                            self.run(run.len, rows, wide, values)
                        }
                        Columns::Words(_) => unreachable!("no slice has 64-bit columns"),
                    },
                ),
            }
        }
    }

    #[inline(always)]
    unsafe fn gather<I: Index>(self, &[a, b, c, d]: &[I; QUAD]) -> Quad<V> {
        // SAFETY: see the type.
        let at = |col: I| unsafe { *self.x.add(col.into() as usize) };
        [at(a), at(b), at(c), at(d)]
    }

    #[inline(always)]
    unsafe fn run<I: Index>(self, len: u32, rows: &[u32], columns: &[I], values: &[V]) {
        let (len, (slices, last)) = (len as usize, rows.as_chunks::<QUAD>());
        let (mut quads, mut slots) = (columns.as_ptr().cast(), values.as_ptr().cast::<[V; QUAD]>());
        // SAFETY: see the type. The run has `len` entries for each row.
        unsafe {
            for &rows in slices {
                let mut sums = Sums::<V, S>::new(self.simd);
                for _ in 0..len {
                    prefetch(slots.wrapping_byte_add(BYTES_AHEAD));
                    sums.add(self.simd, *slots, self.gather::<I>(&*quads));
                    (quads, slots) = (quads.add(1), slots.add(1));
                }
                let sums = sums.finish(self.simd, self.sign);
                for lane in 0..QUAD {
                    self.y.store(rows[lane] as usize, self.col, sums[lane]);
                }
            }
            for (&row, index) in last.iter().zip(slices.len() * QUAD..) {
                self.alone(
                    row as usize,
                    &columns[index * len..][..len],
                    &values[index * len..][..len],
                );
            }
        }
    }

    #[inline(always)]
    unsafe fn alone<I: Index>(self, row: usize, columns: &[I], values: &[V]) {
        let ((quads, last), (slots, last_values)) = (columns.as_chunks(), values.as_chunks());
        let mut total = V::Complex::zero();
        // SAFETY: see the type.
        unsafe {
            if !quads.is_empty() {
                let mut sums = Sums::<V, S>::new(self.simd);
                for (quad, &slot) in quads.iter().zip(slots) {
                    sums.add(self.simd, slot, self.gather(quad));
                }
                let [a, b, c, d] = sums.finish(self.simd, self.sign);
                total = (a + c) + (b + d);
            }
            for (&col, &value) in last.iter().zip(last_values) {
                total += term(value, self.sign, *self.x.add(col.into() as usize));
            }
            self.y.store(row, self.col, total);
        }
    }
}
