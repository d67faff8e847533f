//! Where a matrix-vector kernel writes its sums.

use std::marker::PhantomData;

use fearless_simd::prelude::*;

use crate::simd::{Index, Isa, OCTET, Sum, gather};

/// Where sums go. Tasks share it, and each writes only its own rows and pieces.
#[derive(Clone, Copy)]
pub(crate) struct VectorOutput<'a, A> {
    y: *mut A,
    piece_sums: *mut A,
    alpha: A,
    beta: A,
    borrow: PhantomData<&'a mut [A]>,
}

// SAFETY: it writes only through unsafe methods, whose callers keep to their own elements.
unsafe impl<A: Send + Sync> Sync for VectorOutput<'_, A> {}

impl<'a, A: Sum> VectorOutput<'a, A> {
    pub fn new([alpha, beta]: [A; 2], y: &'a mut [A], piece_sums: *mut A) -> Self {
        Self { y: y.as_mut_ptr(), piece_sums, alpha, beta, borrow: PhantomData }
    }

    /// # Safety
    /// The row must exist, and be the calling task's own. The other setters ask the same.
    #[inline(always)]
    pub unsafe fn set_row(self, row: usize, sum: A) {
        // SAFETY: the caller vouches for the row.
        let y = unsafe { &mut *self.y.add(row) };
        *y = if self.beta.is_zero() { self.alpha * sum } else { self.alpha * sum + self.beta * *y };
    }

    /// For the rows at the end of a task that do not fill a vector or a block.
    #[inline(never)]
    pub unsafe fn set_few_rows(self, first: usize, sums: &[A]) {
        // SAFETY: the caller vouches for a row for each sum.
        (first..).zip(sums).for_each(|(row, &sum)| unsafe { self.set_row(row, sum) });
    }

    /// An output whose rows are this one's from `first` on.
    #[inline(always)]
    pub fn starting_at(self, first: usize) -> Self {
        Self { y: self.y.wrapping_add(first), ..self }
    }

    /// An output that adds to what this one wrote.
    pub fn adding(self) -> Self {
        Self { beta: A::one(), ..self }
    }

    /// An output whose rows are this one's pieces.
    pub fn pieces_as_rows(self) -> Self {
        Self { y: self.piece_sums, alpha: A::one(), beta: A::zero(), ..self }
    }

    #[inline(always)]
    pub unsafe fn set_adjacent_rows<S: Isa>(self, simd: S, first: usize, sums: A::Octet<S>) {
        // SAFETY: the caller vouches for all eight rows.
        let y = unsafe { &mut *self.y.add(first).cast::<[A; OCTET]>() };
        let mut scaled = sums * self.alpha;
        if !self.beta.is_zero() {
            scaled += A::Octet::load_array_ref(simd, y) * self.beta;
        }
        scaled.store_array(y);
    }

    #[inline(always)]
    pub unsafe fn set_rows<S: Isa>(self, simd: S, rows: &[u16; OCTET], sums: A::Octet<S>) {
        let y = self.y;
        // SAFETY: the caller vouches for all eight rows.
        unsafe {
            let mut scaled = sums * self.alpha;
            if !self.beta.is_zero() {
                scaled += gather::<A, S, _>(simd, y, rows) * self.beta;
            }
            // Every row is read before the first store: where speculative store bypass is off, as
            // on many virtual machines, a load waits for the address of each earlier store.
            for (row, value) in Index::unpack(rows).into_iter().zip(scaled.to_array()) {
                *y.add(row) = value;
            }
        }
    }
}
