//! Reads a layout's entries back, a batch at a time.
//!
//! That gives every layout a product with its transpose, and lets a plan drop the matrix it was made from.

use std::mem::MaybeUninit;

use bytemuck::Pod;
use sparse_format::assembly::{Excess, sorted_csr};
use sparse_format::{Csr, Element, Shape};

use crate::CpuError;
use crate::runtime::memory::zeroed;
use crate::simd::OCTET;

/// The most entries in a batch. They and the rows of X that they name stay in L1.
pub(crate) const BATCH: usize = 256;

/// A matrix whose entries can be listed. Unsafe code relies on each lying within its shape.
pub trait Entries: Sync {
    /// About how many there are.
    fn count(&self) -> usize;

    /// Into how many parts of like size they fall.
    fn parts(&self) -> usize;

    /// Hands over each entry of a part once, always in the same order, and no padding.
    fn list(&self, part: usize, take: Take<'_>);
}

pub type Take<'a> = &'a mut dyn FnMut(Batch<'_>);

/// Equally many rows, columns and values. The values have the matrix's accumulator type.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub rows: &'a [u32],
    pub columns: &'a [u32],
    pub values: &'a [u8],
}

/// Gathers entries into batches. It hands over the last one as it is dropped.
pub(crate) struct Batcher<'a, A: Pod> {
    room: &'a mut Room<A>,
    len: usize,
    take: Take<'a>,
}

/// A batcher's arrays. They lie apart from it, so that its length can stay in a register.
pub(crate) struct Room<A> {
    rows: [MaybeUninit<u32>; BATCH],
    columns: [MaybeUninit<u32>; BATCH],
    values: [MaybeUninit<A>; BATCH],
}

impl<A: Pod> Room<A> {
    #[inline(always)]
    pub fn new() -> Self {
        let indices = [const { MaybeUninit::uninit() }; BATCH];
        Self { rows: indices, columns: indices, values: [const { MaybeUninit::uninit() }; BATCH] }
    }

    #[inline(always)]
    pub fn batcher<'a>(&'a mut self, take: Take<'a>) -> Batcher<'a, A> {
        Batcher { room: self, len: 0, take }
    }
}

impl<A: Pod> Batcher<'_, A> {
    #[inline(always)]
    pub fn push(&mut self, row: usize, col: usize, value: A) {
        self.push_first(1, [row as u32], [col as u32], [value]);
    }

    /// Takes the first `live` of up to eight entries.
    #[inline(always)]
    pub fn push_first<const N: usize>(
        &mut self,
        live: usize,
        rows: [u32; N],
        columns: [u32; N],
        values: [A; N],
    ) {
        const { assert!(N <= OCTET) };
        if self.len > BATCH - OCTET {
            self.flush();
        }
        // SAFETY: the test above left room for eight.
        unsafe {
            *self.room.rows.as_mut_ptr().add(self.len).cast() = rows;
            *self.room.columns.as_mut_ptr().add(self.len).cast() = columns;
            *self.room.values.as_mut_ptr().add(self.len).cast() = values;
        }
        self.len += live.min(N);
    }

    #[inline(always)]
    fn flush(&mut self) {
        let (Room { rows, columns, values }, len) = (&*self.room, std::mem::take(&mut self.len));
        // SAFETY: `push_first` counts only what it has written.
        (self.take)(unsafe {
            Batch {
                rows: rows[..len].assume_init_ref(),
                columns: columns[..len].assume_init_ref(),
                values: bytemuck::cast_slice(values[..len].assume_init_ref()),
            }
        });
    }
}

impl<A: Pod> Drop for Batcher<'_, A> {
    #[inline(always)]
    fn drop(&mut self) {
        self.flush();
    }
}

/// The matrix whose entries these are.
pub(crate) fn collect<T: Element>(entries: &dyn Entries, shape: Shape) -> Result<Csr<T>, CpuError> {
    let list_all = |take: Take<'_>| (0..entries.parts()).for_each(|part| entries.list(part, take));
    // Each row's start is kept one place on, so that filling the row makes it its end.
    let mut offsets = zeroed::<u32>(shape.rows() + 1)?;
    list_all(&mut |batch| batch.rows.iter().for_each(|&row| offsets[row as usize + 1] += 1));
    let nnz = offsets.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
    let (mut columns, mut values) = (zeroed(nnz as usize)?, zeroed(nnz as usize)?);
    list_all(&mut |batch| {
        let wide = bytemuck::cast_slice(batch.values);
        for ((&row, &col), &value) in batch.rows.iter().zip(batch.columns).zip(wide) {
            let next = &mut offsets[row as usize + 1];
            (columns[*next as usize], values[*next as usize]) = (col, T::narrow(value));
            *next += 1;
        }
    });
    Ok(sorted_csr(shape, offsets, columns, values, Excess::Refuse)?)
}
