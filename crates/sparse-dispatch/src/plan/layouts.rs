//! The matrix in each of a plan's formats.

use once_cell::race::OnceBox;
use sparse_format::backend::{Footprint, Purpose};
use sparse_format::{Csr, Element, Format, Kernel, Matrix, PackedMatrix, Takes};

use super::Routes;
use crate::{Backend, PlanOptions, Result};

pub(super) struct Layouts<T: Element, B: Backend, X: Element> {
    /// One for each of the routes' formats. Plain CSR that serves only unexpected operands is left out.
    packed: Vec<Option<PackedMatrix<T, B, X>>>,
    /// That CSR, read back from the first layout when a product first needs it. Calls that race each
    /// make one, because in the child of a fork a lock's holder may no longer exist.
    spare: OnceBox<PackedMatrix<T, B, X>>,
    /// Whether any format had to add zeros.
    pub has_fill: bool,
}

impl<T: Takes<X>, B: Backend, X: Element> Layouts<T, B, X> {
    /// `main` is `matrix` in the first format. With `is_whole`, nothing is left out.
    pub fn new(
        backend: &B,
        matrix: &Matrix<T>,
        main: Matrix<T>,
        routes: &Routes,
        options: &PlanOptions,
        is_whole: bool,
    ) -> Result<Self> {
        let (mut all, mut main) =
            (Self { packed: Vec::new(), spare: OnceBox::new(), has_fill: false }, Some(main));
        for (format, kernels) in routes.formats() {
            let is_spare = main.is_none() && sparse_cpu::cost::reads_plain_csr(kernels[0]);
            if is_spare && !is_whole && !options.changing_values {
                all.packed.push(None);
                continue;
            }
            let converted = main.take().map_or_else(|| matrix.convert(*format), Ok)?;
            all.packed.push(Some(pack(backend, matrix, &converted, kernels, *format, options)?));
            all.has_fill |= has_fill(matrix, &converted, *format);
        }
        Ok(all)
    }

    #[cfg(feature = "cuda")]
    pub fn of(packed: PackedMatrix<T, B, X>) -> Self {
        Self { packed: vec![Some(packed)], spare: OnceBox::new(), has_fill: false }
    }

    pub fn main(&self) -> &PackedMatrix<T, B, X> {
        self.packed[0].as_ref().expect("the first is never left out")
    }

    /// That of one of the routes' formats, if it has been made.
    #[inline]
    pub fn get(&self, index: usize) -> Option<&PackedMatrix<T, B, X>> {
        self.packed[index].as_ref().or_else(|| self.spare.get())
    }

    /// Makes the one that was left out.
    #[cold]
    pub fn make_spare(&self, kernels: &[Kernel]) -> Result<&PackedMatrix<T, B, X>> {
        self.spare.get_or_try_init(|| {
            let packed =
                PackedMatrix::new(self.main().device(), &self.read_back()?.into(), kernels);
            packed.map(Box::new).map_err(Into::into)
        })
    }

    /// Whether none is still left out.
    pub fn is_whole(&self) -> bool {
        self.iter().count() == self.packed.len()
    }

    /// Those that have been made.
    pub fn iter(&self) -> impl Iterator<Item = &PackedMatrix<T, B, X>> {
        self.packed.iter().flatten().chain(self.spare.get())
    }

    /// Those that were made with the plan.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut PackedMatrix<T, B, X>> {
        self.packed.iter_mut().flatten()
    }

    /// The matrix as it multiplies, on a back end that reads back.
    pub fn read_back(&self) -> Result<Csr<T>> {
        self.main().read_back().expect("the back end reads back").map_err(Into::into)
    }

    pub fn footprint(&self) -> Footprint {
        self.iter().map(PackedMatrix::footprint).sum()
    }
}

fn has_fill<T: Element>(matrix: &Matrix<T>, converted: &Matrix<T>, format: Format) -> bool {
    match format {
        Format::Dense => matrix.nnz() < matrix.shape().rows() * matrix.shape().cols(),
        _ => matrix.nnz() < converted.nnz(),
    }
}

/// Lays out `converted`, which is `matrix` in `format`, and masks any zeros that this added.
pub(super) fn pack<T: Takes<X>, B: Backend, X: Element>(
    backend: &B,
    matrix: &Matrix<T>,
    converted: &Matrix<T>,
    kernels: &[Kernel],
    format: Format,
    options: &PlanOptions,
) -> Result<PackedMatrix<T, B, X>> {
    // The plan sorts new values itself, so the order that the matrix remembers is no doubt here.
    let purpose = Purpose { kernels, changing_values: options.changing_values };
    let packed = backend
        .with_source(converted, |source| PackedMatrix::from_source(backend, source, purpose));
    let masked = if has_fill(matrix, converted, format) {
        packed.and_then(|own| own.masked_by(matrix))
    } else {
        packed
    };
    masked.map_err(Into::into)
}
