//! Gathers one row of a product: its columns, in a list or in a bitmap, and its sums.

use sparse_format::Field;

use super::Result;
use super::masks::Masks;
use super::sort::{Bitmap, MAX_RANKED, SLACK, rank};
use super::terms::{Batch, Factors, add_terms, padded};
use crate::runtime::memory::{zeroed, zeroed_huge_pages};
use crate::simd::{Isa, OCTET};

/// One thread's working memory. Only the pages that it uses are ever touched.
pub(super) struct Accumulator<'a, T> {
    factors: Factors<'a, T>,
    by_words: Option<(&'a Masks, Factors<'a, f32>)>,
    /// The stamp of the row that last met each column.
    stamps: Vec<u16>,
    stamp: u16,
    batch: Batch<T>,
    bitmap: Bitmap,
    ranked: [u32; MAX_RANKED + SLACK],
    /// The columns of the last row.
    pub columns: Vec<u32>,
    /// A sum for each column, which whoever reads sets back to zero. It is empty if B has no values.
    pub sums: Vec<T>,
}

impl<'a, T: Field> Accumulator<'a, T> {
    /// The masks are those of B.
    pub fn new(factors: Factors<'a, T>, masks: &'a Option<Masks>) -> Result<Self> {
        let cols = factors.b.cols;
        let has_values =
            [factors.a, factors.b].map(|rows| rows.columns.len()) == factors.values.map(<[T]>::len);
        Ok(Self {
            factors,
            by_words: masks.as_ref().map(|masks| (masks, masks.factors(factors.a, cols))),
            stamps: zeroed_huge_pages(if masks.is_none() { padded(cols) } else { 0 })?,
            stamp: 0,
            batch: Batch::new(),
            bitmap: Bitmap::new(cols)?,
            ranked: [0; _],
            columns: zeroed(padded(cols) + SLACK)?,
            sums: zeroed_huge_pages(if has_values { padded(cols) } else { 0 })?,
        })
    }

    /// The number of a row's columns.
    #[inline(always)]
    pub fn count(&mut self, row: usize) -> usize {
        let Some((masks, words)) = &self.by_words else { return self.list::<false, false>(row) };
        // SAFETY: the bitmap was made for B.
        unsafe { self.bitmap.mark_row(masks, words, row) };
        self.bitmap.take_count()
    }

    /// Lists a row's columns in any order, adds up its terms if it `SUMS`, and gives the list's length.
    #[inline(always)]
    pub fn gather<const SUMS: bool>(&mut self, simd: impl Isa, row: usize) -> usize {
        assert!(!SUMS || !self.sums.is_empty());
        let Some((masks, words)) = &self.by_words else { return self.list::<true, SUMS>(row) };
        // SAFETY: the bitmap was made for B.
        unsafe { self.bitmap.mark_row(masks, words, row) };
        if SUMS {
            self.add(row);
        }
        self.bitmap.take_sorted(simd, &mut self.columns)
    }

    /// Adds up a row's terms, and gives the sums.
    #[inline(always)]
    pub fn add(&mut self, row: usize) -> &mut [T] {
        assert!(!self.sums.is_empty());
        // SAFETY: the sums were made for B, which has values if there are any.
        unsafe { self.factors.add_row(row, &mut self.batch, &mut self.sums) };
        &mut self.sums
    }

    /// The first `len` of the columns that were gathered, in rising order, and the sums.
    #[inline(always)]
    pub fn sorted(&mut self, simd: impl Isa, len: usize) -> (&[u32], &mut [T]) {
        if self.by_words.is_none() && len <= MAX_RANKED {
            rank(simd, &mut self.columns, len, &mut self.ranked);
            return (&self.ranked[..len], &mut self.sums);
        }
        if self.by_words.is_none() {
            // SAFETY: the list holds only columns of B.
            unsafe { self.bitmap.mark_columns(&self.columns[..len]) };
            self.bitmap.take_sorted(simd, &mut self.columns);
        }
        (&self.columns[..len], &mut self.sums)
    }

    /// Counts a row's columns by their stamps. There are sums if it `SUMS`.
    #[inline(always)]
    fn list<const LISTS: bool, const SUMS: bool>(&mut self, row: usize) -> usize {
        if self.stamp == u16::MAX {
            self.stamps.fill(0);
            self.stamp = 0;
        }
        self.stamp += 1;
        let (stamps, stamp, list) =
            (self.stamps.as_mut_ptr(), self.stamp, self.columns.as_mut_ptr());
        let (sums, mut len) = (&mut self.sums[..], 0);
        // SAFETY: there is a stamp for each padded column, and the list grows only by a new one.
        let padding = unsafe {
            self.factors.each_octet::<true, SUMS>(
                self.factors.a.span(row),
                &mut self.batch,
                #[inline(always)]
                |columns, terms| {
                    let mut are_new = [false; OCTET];
                    for (is_new, col) in are_new.iter_mut().zip(columns) {
                        *is_new = stamps.add(col as usize).replace(stamp) != stamp;
                    }
                    if SUMS {
                        add_terms(columns, terms, sums);
                    }
                    // Writing every column and keeping the new ones needs no branch.
                    for (is_new, col) in are_new.into_iter().zip(columns) {
                        if LISTS {
                            *list.add(len) = col;
                        }
                        len += usize::from(is_new);
                    }
                },
            )
        };
        len - padding
    }
}
