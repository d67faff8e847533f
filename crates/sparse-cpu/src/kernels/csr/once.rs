//! One product on the caller's own arrays, with no plan and no copy.
//!
//! Rows go to `csr-simd` or `csr-wide`, and columns are scattered.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use sparse_format::backend::{AnyDense, Compressed, PerType, RowsRef, Signature, per_type};
use sparse_format::{Element, KernelError, Product};

use super::spmm::rows;
use super::view::View;
use crate::runtime::by_column::ByColumn;
use crate::runtime::epilogue::Output;
use crate::runtime::partition::{MIN_THREAD_COST, Partition};
use crate::runtime::pool;
use crate::runtime::scatter::Scatter;
use crate::simd::{Stored, on_octets};
use crate::{Cpu, CpuError, Scratch};

pub(crate) struct Once;

impl Signature for Once {
    type For<T: Element, X: Element> =
        fn(&Cpu, Compressed<'_, T>, Product<'_, T>) -> Result<(), CpuError>;
}

static MULTIPLY: PerType<Once> = per_type!(multiply);

impl Cpu {
    /// Checks a borrowed matrix and the operands, and multiplies. It is not API.
    #[doc(hidden)]
    pub fn multiply_once<T: Element>(
        &self,
        a: Compressed<'_, T>,
        product: Product<'_, T>,
    ) -> Result<(), CpuError> {
        #[cfg(feature = "complex")]
        if let Some(multiply) = crate::kernels::complex::ONCE.get::<T>() {
            return multiply(self, a, product);
        }
        MULTIPLY.get::<T>().ok_or(KernelError::needs_plan(T::DTYPE))?(self, a, product)
    }

    /// [`Compressed::check`], on the threads.
    pub(crate) fn check_matrix<T: Element>(&self, a: Compressed<'_, T>) -> Result<(), CpuError> {
        if !a.is_checked() && !is_sound(self, a.rows()) {
            a.check()?;
        }
        Ok(())
    }
}

fn multiply<T: Stored>(
    cpu: &Cpu,
    a: Compressed<'_, T>,
    mut product: Product<'_, T>,
) -> Result<(), CpuError> {
    product.check(a.shape())?;
    let (rows, scatters) = (a.rows(), a.is_by_columns() != product.is_transposed());
    cpu.check_matrix(a)?;
    let view = View { rows, values: a.values(), level: cpu.level };
    let (x, out) = (AnyDense::new(product.x()), Output::new(&mut product));
    if out.layout().rows() == 0 || out.layout().cols() == 0 {
        return Ok(());
    }
    // SAFETY: the matrix and the operands were checked, and each scratch is made for them.
    unsafe {
        if scatters {
            let scatter =
                Scatter { cpu, entries: &view, shape: rows.shape.transposed(), rows_of: None };
            scatter.multiply(x, out, &mut Scratch::new(scatter.scratch_bytes_for(x, &out))?);
        } else if goes_by_column(x) {
            let partition = Partition::splitting_rows(rows, cpu.threads());
            let by_column = ByColumn::new(cpu, rows.shape, rows.nnz(), partition);
            let bytes = by_column.scratch_bytes_for(&view, x, &out);
            by_column.multiply(&view, x, out, &mut Scratch::new(bytes)?);
        } else {
            let spmm = rows::divide::<T>(cpu, rows)?;
            spmm.multiply(&view, x, out, &mut Scratch::new(spmm.scratch_bytes_for::<T>(x))?);
        }
    }
    Ok(())
}

/// Whether `csr-simd` is the faster kernel for this X.
pub(super) fn goes_by_column(x: AnyDense<'_>) -> bool {
    x.layout().cols() == 1 || x.layout().cols() == 2 && x.layout().has_contiguous_columns()
}

/// Whether the offsets rise and the columns fit. The threads that will multiply them read them first.
fn is_sound(cpu: &Cpu, RowsRef { shape, offsets, columns }: RowsRef<'_>) -> bool {
    let threads = ((columns.count() + 2 * shape.rows()) / MIN_THREAD_COST).clamp(1, cpu.threads());
    let is_sound = AtomicBool::new(true);
    pool::run(threads, threads, &|task| {
        let rows = pool::share(shape.rows(), threads, task);
        let offsets = offsets.slice(rows.start..rows.end + 1);
        let columns = columns.slice(pool::share(columns.count(), threads, task));
        if !on_octets!(cpu.level, _simd => offsets.rise() && columns.are_below(shape.cols())) {
            is_sound.store(false, Relaxed);
        }
    });
    is_sound.into_inner()
}
