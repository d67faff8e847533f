//! The product behind an `E4m3` matrix's mask. It runs only if X holds a NaN, and so is not tuned.

use std::sync::Arc;

use sparse_format::{Csr, Product};

use super::output::AnyOutput;
use super::{EightBit, Sums};
use crate::kernels::Prepared;
use crate::kernels::two_four::geometry::STRIP_ROWS;
use crate::runtime::partition::steps;
use crate::simd::Level;
use crate::{Kernel, Scratch};

/// Sums in `f32`, in column order, on the calling thread.
pub(super) struct Exact<T> {
    pub matrix: Arc<Csr<T>>,
    pub level: Level,
}

impl<T: EightBit> Prepared<T> for Exact<T> {
    fn bytes(&self) -> usize {
        crate::kernels::csr::spmv::bytes(self.matrix.pattern(), self.matrix.values())
    }

    fn scratch_bytes(&self, _: usize) -> usize {
        0
    }

    unsafe fn multiply(&self, _: Kernel, mut product: Product<'_, T>, _: &mut Scratch) {
        let (x, output) = (product.x(), AnyOutput::new(&mut product));
        let sum = |row, col| {
            let (columns, values) = self.matrix.row(row);
            columns.iter().zip(values).fold(0.0_f32, |sum, (&depth, value)| {
                let x = x.get(depth as usize, col).expect("our caller checked X's shape");
                sum + value.widen() * x.widen()
            })
        };
        for rows in steps(0..self.matrix.shape().rows(), STRIP_ROWS) {
            for col in 0..x.layout().cols() {
                let mut sums = Sums::default();
                rows.clone().for_each(|row| sums[row - rows.start] = sum(row, col).to_bits());
                // SAFETY: our caller checked Y's shape, and no other thread has the product.
                unsafe { output.store(self.level, rows.clone(), col..col + 1, &mut [sums]) };
            }
        }
    }
}
