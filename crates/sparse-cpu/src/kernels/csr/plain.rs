//! A matrix that is read as it was given, by `csr-simd` or `csr-wide`.

use std::sync::Arc;

use sparse_format::backend::{AnyDense, Purpose};
use sparse_format::{Csr, CsrPattern};

use super::spmm::{Spmm, rows};
use super::view::View;
use super::{SIMD, WIDE};
use crate::kernels::Prepared;
use crate::runtime::by_column::ByColumn;
use crate::runtime::entries::{Entries, Take};
use crate::runtime::epilogue::Output;
use crate::runtime::partition::Partition;
use crate::runtime::slots::Visit;
use crate::simd::Stored;
use crate::{Cpu, CpuError, Kernel, Scratch};

pub(crate) struct Plain<T> {
    pub csr: Arc<Csr<T>>,
    /// `csr-wide` alone has no need of it, nor of its scratch.
    by_column: Option<ByColumn>,
    spmm: Spmm,
}

/// The size of a matrix that is read as it was given.
pub(crate) fn bytes<T>(pattern: &CsrPattern, values: &[T]) -> usize {
    size_of_val(pattern.offsets()) + size_of_val(pattern.columns()) + size_of_val(values)
}

impl<T: Stored> Plain<T> {
    /// It shares the matrix, unless it will write to it.
    pub fn new(cpu: &Cpu, csr: &Arc<Csr<T>>, purpose: Purpose<'_>) -> Result<Self, CpuError> {
        let rows = csr.pattern().as_rows();
        let is_only_wide = matches!(purpose.kernels, [kernel] if kernel.name() == WIDE);
        let partition = (!is_only_wide).then(|| Partition::splitting_rows(rows, cpu.threads()));
        Ok(Self {
            by_column: partition.map(|parts| ByColumn::new(cpu, rows.shape, csr.nnz(), parts)),
            spmm: rows::divide::<T>(cpu, rows)?,
            csr: if purpose.changing_values { Arc::new(csr.try_clone()?) } else { Arc::clone(csr) },
        })
    }

    pub fn view(&self) -> View<'_, T> {
        View::of(self.spmm.cpu.level, &self.csr)
    }

    /// # Safety
    /// As for [`Prepared::multiply`], and the view has this matrix's pattern. X is of type `T` unless
    /// it goes by column.
    pub unsafe fn multiply_view(
        &self,
        (view, by_column): (View<'_, T>, bool),
        x: AnyDense<'_>,
        out: Output<'_>,
        scratch: &mut Scratch,
    ) {
        // SAFETY: both were divided by this pattern, and our caller vouches for the rest.
        unsafe {
            match by_column.then(|| self.by_column.as_ref().expect("it was made for this kernel")) {
                Some(by_column) => by_column.multiply(&view, x, out, scratch),
                None => self.spmm.multiply(&view, x, out, scratch),
            }
        }
    }
}

impl<T: Stored> Entries for Plain<T> {
    fn count(&self) -> usize {
        self.view().count()
    }

    fn parts(&self) -> usize {
        self.view().parts()
    }

    fn list(&self, part: usize, take: Take<'_>) {
        self.view().list(part, take);
    }
}

impl<T: Stored> Prepared for Plain<T> {
    fn bytes(&self) -> usize {
        bytes(self.csr.pattern(), self.csr.values())
    }

    fn held_bytes(&self) -> usize {
        let by_column = self.by_column.as_ref().map_or(0, ByColumn::held_bytes);
        self.csr.held_bytes() + by_column + self.spmm.held_bytes()
    }

    fn scratch_bytes(&self, width: usize) -> usize {
        let by_column = self.by_column.iter().map(|each| each.scratch_bytes(&self.view(), width));
        by_column.fold(self.spmm.scratch_bytes::<T>(width), usize::max)
    }

    /// As a mask it is given another family's kernel, and for `e4m3` an X of another type.
    unsafe fn multiply(
        &self,
        kernel: Kernel,
        x: AnyDense<'_>,
        out: Output<'_>,
        scratch: &mut Scratch,
    ) {
        let by_column = kernel.name() == SIMD || x.dtype() != T::DTYPE;
        // SAFETY: our caller vouches for the operands.
        unsafe { self.multiply_view((self.view(), by_column), x, out, scratch) }
    }

    fn visit_slots(&mut self, visit: Visit<'_>) -> bool {
        visit.stretches(Arc::get_mut(&mut self.csr).expect("it has its own copy").values_mut());
        true
    }
}
