//! Walks the terms of one row of a product, and adds them up in a dense row of sums.
//!
//! A load may wait for the address of every earlier store, and here most addresses are themselves
//! loaded. So each loop reads several entries before it stores for the first.

use std::ops::Range;

use sparse_format::Field;
use sparse_format::backend::{Words, with_words};

use super::operand::Rows;
use crate::kernels::csr::spmm::parts::is_scattered;
use crate::simd::{OCTET, prefetch};

/// How many of A's entries ahead the row of B is fetched. Its offset is fetched twice as far ahead.
const ENTRIES_AHEAD: usize = 6;
/// A smaller B stays in a core's own cache.
const MIN_PREFETCHED_ENTRIES: usize = 1 << 16;
/// From this mean length, B's rows are summed where they lie (`cargo xtask bench python/products`).
const LONG_ROW: usize = 12;
/// The most terms that are lined up at a time.
const BATCH: usize = 256;

/// How many sums or stamps a row needs. The last eight are for the columns of padding.
pub(super) fn padded(cols: usize) -> usize {
    cols + OCTET
}

/// Two matrices, of which the first has as many columns as the second has rows.
#[derive(Clone, Copy)]
pub(super) struct Factors<'a, T> {
    pub a: Rows<'a>,
    pub b: Rows<'a>,
    /// Both may be empty, for the methods that read none.
    pub values: [&'a [T]; 2],
    /// Whether A reads the rows of a large B in no order that the hardware foresees.
    looks_ahead: bool,
}

impl<'a, T> Factors<'a, T> {
    pub fn new(a: Rows<'a>, b: Rows<'a>, values: [&'a [T]; 2]) -> Self {
        let is_large = b.columns.len() >= MIN_PREFETCHED_ENTRIES;
        let stretches = a.columns.chunks(a.columns.len().div_ceil(8).max(1));
        let scattered =
            stretches.filter(|columns| is_large && is_scattered(Words::Narrow(columns)));
        Self { a, b, values, looks_ahead: scattered.count() > 2 }
    }
}

impl<'a> Factors<'a, f32> {
    pub fn of_patterns(a: Rows<'a>, b: Rows<'a>) -> Self {
        Self::new(a, b, [&[]; 2])
    }
}

/// Room for the columns and the terms of a batch.
pub(super) struct Batch<T>([u32; BATCH + 2 * OCTET], [T; BATCH + 2 * OCTET]);

impl<T: Field> Batch<T> {
    pub fn new() -> Self {
        Self([0; _], [T::zero(); _])
    }
}

impl<T: Field> Factors<'_, T> {
    /// Calls `visit` with each of these entries of A, and the entries of B that it meets.
    #[inline(always)]
    pub fn walk(&self, entries: Range<usize>, mut visit: impl FnMut(usize, Range<usize>)) {
        let Self { a, b, values: [_, b_values], looks_ahead } = *self;
        // SAFETY: A's offsets lie within its columns, and each of those is a row of B.
        let start = |entry: usize, next: usize| unsafe {
            let row = *a.columns.get_unchecked(entry) as usize + next;
            with_words!(b.offsets, all => *all.get_unchecked(row) as usize)
        };
        for entry in entries {
            if looks_ahead && let Some(&far) = a.columns.get(entry + 2 * ENTRIES_AHEAD) {
                let near = start(entry + ENTRIES_AHEAD, 0);
                with_words!(b.offsets, all => prefetch(all.as_ptr().wrapping_add(far as usize)));
                prefetch(b.columns.as_ptr().wrapping_add(near));
                if !b_values.is_empty() {
                    prefetch(b_values.as_ptr().wrapping_add(near));
                }
            }
            visit(entry, start(entry, 0)..start(entry, 1));
        }
    }

    /// Calls `visit` with the columns if it `LISTS`, and the terms if it `SUMS`, that these entries of A
    /// make, eight at a time and in order. The last eight end in zeros at [`padded`] columns, and it
    /// returns how many.
    ///
    /// Lining short rows of B up like this leaves no branch on their lengths.
    ///
    /// # Safety
    /// To sum, the factors have values.
    #[inline(always)]
    pub unsafe fn each_octet<const LISTS: bool, const SUMS: bool>(
        &self,
        entries: Range<usize>,
        Batch(columns, terms): &mut Batch<T>,
        mut visit: impl FnMut([u32; OCTET], &[T; OCTET]),
    ) -> usize {
        let ([a_values, b_values], b_columns) = (self.values, self.b.columns);
        let (columns, terms) = (columns.as_mut_ptr(), terms.as_mut_ptr());
        let mut len = 0;
        // SAFETY: `len` is below `BATCH` before each eight are written, and no more than B has are read.
        unsafe {
            macro_rules! flush {
                ($len:expr) => {
                    for first in (0..$len).step_by(OCTET) {
                        visit(*columns.add(first).cast(), &*terms.add(first).cast());
                    }
                };
            }
            self.walk(
                entries,
                #[inline(always)]
                |entry, Range { mut start, end }| {
                    let factor = if SUMS { *a_values.get_unchecked(entry) } else { T::zero() };
                    loop {
                        let count = OCTET.min(end - start);
                        if start + OCTET <= b_columns.len() {
                            if LISTS {
                                *columns.add(len).cast() =
                                    *b_columns.as_ptr().add(start).cast::<[u32; OCTET]>();
                            }
                            if SUMS {
                                let values = *b_values.as_ptr().add(start).cast::<[T; OCTET]>();
                                *terms.add(len).cast() = values.map(|value| factor * value);
                            }
                        } else {
                            copy_last::<T, SUMS>(
                                self,
                                factor,
                                start..start + count,
                                columns.add(len),
                                terms.add(len),
                            );
                        }
                        (start, len) = (start + count, len + count);
                        if len >= BATCH {
                            flush!(BATCH);
                            *columns.cast() = *columns.add(BATCH).cast::<[u32; OCTET]>();
                            *terms.cast() = *terms.add(BATCH).cast::<[T; OCTET]>();
                            len -= BATCH;
                        }
                        if start == end {
                            break;
                        }
                    }
                },
            );
            *columns.add(len).cast() =
                std::array::from_fn::<_, OCTET, _>(|lane| (self.b.cols + lane) as u32);
            if SUMS {
                *terms.add(len).cast() = [T::zero(); OCTET];
            }
            flush!(len);
        }
        len.wrapping_neg() % OCTET
    }

    /// Adds a row's terms to their columns' sums.
    ///
    /// # Safety
    /// The factors have values, and there is a sum for each [`padded`] column of B.
    #[inline(always)]
    pub unsafe fn add_row(&self, row: usize, batch: &mut Batch<T>, sums: &mut [T]) {
        // SAFETY: our caller vouches for them.
        unsafe {
            if self.b.columns.len() >= LONG_ROW * self.b.count() {
                self.walk(
                    self.a.span(row),
                    #[inline(always)]
                    |entry, span| self.add(entry, span, sums),
                );
            } else {
                self.each_octet::<true, true>(
                    self.a.span(row),
                    batch,
                    #[inline(always)]
                    |columns, terms| add_terms(columns, terms, sums),
                );
            }
        }
    }

    /// Adds the terms of one of A's entries with these of B to their columns' sums.
    ///
    /// # Safety
    /// The factors have values, the entries are theirs, and there is a sum for each column of B.
    #[inline(always)]
    pub unsafe fn add(&self, entry: usize, Range { mut start, end }: Range<usize>, sums: &mut [T]) {
        let ([a_values, b_values], columns) = (self.values, self.b.columns.as_ptr());
        // SAFETY: our caller vouches for every index.
        unsafe {
            let factor = *a_values.get_unchecked(entry);
            macro_rules! groups {
                ($($repeat:ident $size:literal),*) => {$($repeat end - start >= $size {
                    let terms = (*b_values.as_ptr().add(start).cast::<[T; $size]>()).map(|value| factor * value);
                    add_terms(*columns.add(start).cast(), &terms, sums);
                    start += $size;
                })*};
            }
            groups!(while 8, if 4, while 1);
        }
    }
}

/// # Safety
/// These are entries of B, which has values if it `SUMS`, and there is room for them.
#[cold]
unsafe fn copy_last<T: Field, const SUMS: bool>(
    factors: &Factors<'_, T>,
    factor: T,
    entries: Range<usize>,
    columns: *mut u32,
    terms: *mut T,
) {
    for (place, entry) in entries.enumerate() {
        // SAFETY: our caller vouches for the room.
        unsafe {
            *columns.add(place) = factors.b.columns[entry];
            if SUMS {
                *terms.add(place) = factor * factors.values[1][entry];
            }
        }
    }
}

/// # Safety
/// Each column has a sum.
#[inline(always)]
pub(super) unsafe fn add_terms<T: Field, const N: usize>(
    columns: [u32; N],
    terms: &[T; N],
    sums: &mut [T],
) {
    for lane in 0..N {
        // SAFETY: our caller vouches for the column.
        unsafe { *sums.get_unchecked_mut(columns[lane] as usize) += terms[lane] };
    }
}

/// Sets these columns' sums to the first of the values.
///
/// # Safety
/// Each column has a sum.
#[inline(always)]
pub(super) unsafe fn put_sums<T: Field>(columns: &[u32], values: &[T], sums: &mut [T]) {
    let ((quads, last), (values, last_values)) =
        (columns.as_chunks::<4>(), values[..columns.len()].as_chunks::<4>());
    // SAFETY: our caller vouches for the columns.
    let mut put = |col: u32, value: T| unsafe { *sums.get_unchecked_mut(col as usize) = value };
    for (&columns, &values) in quads.iter().zip(values) {
        (0..4).for_each(|lane| put(columns[lane], values[lane]));
    }
    last.iter().zip(last_values).for_each(|(&col, &value)| put(col, value));
}

/// Moves these columns' sums out, and leaves zeros.
///
/// # Safety
/// Each column has a sum, and `to` has room for them.
#[inline(always)]
pub(super) unsafe fn take_sums<T: Field>(columns: &[u32], sums: &mut [T], to: *mut T) {
    let (quads, last) = columns.as_chunks::<4>();
    // SAFETY: our caller vouches for both sides.
    unsafe {
        let mut take = |col: u32| std::mem::take(sums.get_unchecked_mut(col as usize));
        for (place, &[first, second, third, fourth]) in quads.iter().enumerate() {
            to.add(4 * place).cast::<[T; 4]>().write([
                take(first),
                take(second),
                take(third),
                take(fourth),
            ]);
        }
        for (place, &col) in last.iter().enumerate() {
            to.add(4 * quads.len() + place).write(take(col));
        }
    }
}
