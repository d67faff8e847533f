//! A matrix that has been analysed and converted once, to be multiplied many times.

use std::sync::Arc;

use sparse_format::{Csr, Element, Product, Shape};
use tile_layout::{AsDense, AsDenseMut};

use crate::backend::Prepared;
use crate::select::{Operand, select_for};
use crate::workspace::Spares;
use crate::{Backend, Cpu, Decision, Error, Matrix, PlanOptions, Result, Stats, Workspace};

/// A matrix in the format, and with the kernels, that suit it on one back end.
///
/// Products run through `&self`, from any number of threads, and give the same bits every time.
/// They fail only if the operands do not fit or the device does, and check before they write.
pub struct Plan<T: Element, B: Backend = Cpu> {
    backend: B,
    options: PlanOptions,
    /// The matrix as it multiplies, so after any transposition.
    csr: Arc<Csr<T>>,
    /// The first takes columns. The last takes rows, and is the same one unless another is better.
    routes: Vec<Route<T, B>>,
    spares: Spares<B>,
}

struct Route<T: Element, B: Backend> {
    decision: Decision,
    matrix: B::Prepared<T>,
}

impl<T: Element, B: Backend> Plan<T, B> {
    /// Analyses the matrix, chooses, converts, divides the work and uploads.
    ///
    /// # Errors
    /// If the format or kernel asked for cannot be had, or memory runs out.
    pub fn new(backend: &B, matrix: impl Into<Matrix<T>>, options: PlanOptions) -> Result<Self> {
        let mut csr = matrix.into().into_csr()?;
        if options.transpose {
            csr = Arc::new(csr.transposed()?);
        }
        let (stats, target) = (Stats::of(csr.pattern()), backend.target());
        let select = |operand| select_for(operand, &stats, &target, &options);
        let mut decisions = vec![select(Operand::Columns)?, select(Operand::Rows)?];
        decisions.dedup_by(|left, right| left.kernel == right.kernel);
        let routes = Self::prepare(backend, &csr, decisions)?;
        let plan = Self { backend: backend.clone(), options, csr, routes, spares: Spares::new() };
        plan.spares.give_back(plan.workspace(plan.options.width)?);
        Ok(plan)
    }

    fn prepare(
        backend: &B,
        csr: &Arc<Csr<T>>,
        decisions: Vec<Decision>,
    ) -> Result<Vec<Route<T, B>>> {
        let route = |decision: Decision| {
            Ok(Route { matrix: backend.prepare(csr, &decision.kernel)?, decision })
        };
        decisions.into_iter().map(route).collect()
    }

    /// The shape of the matrix as it multiplies, so after any transposition.
    pub fn shape(&self) -> Shape {
        self.csr.shape()
    }

    /// What was chosen for a row-major X of the expected width, and why.
    pub fn decision(&self) -> &Decision {
        &self.routes[self.route_index(Operand::expected(&self.options))].decision
    }

    /// What would run this product, and why. Width and strides can change the kernel.
    pub fn decision_for(&self, product: &Product<'_, T, B::Space>) -> &Decision {
        &self.routes[self.route_of(product)].decision
    }

    /// The bytes that this product must move at the least: the converted matrix, X and Y.
    pub fn bytes_for(&self, product: &Product<'_, T, B::Space>) -> usize {
        let y_passes = if product.beta() == Default::default() { 1 } else { 2 };
        let per_column = (self.shape().cols() + y_passes * self.shape().rows()) * size_of::<T>();
        let dense = per_column.saturating_mul(product.width());
        self.routes[self.route_of(product)].matrix.bytes().saturating_add(dense)
    }

    /// `y = A x`, for slices, vectors or device buffers.
    ///
    /// # Errors
    /// As [`multiply`](Self::multiply).
    pub fn spmv(
        &self,
        x: &(impl AsDense<T, B::Space> + ?Sized),
        y: &mut (impl AsDenseMut<T, B::Space> + ?Sized),
    ) -> Result<()> {
        self.multiply(Product::new(x, y))
    }

    /// `Y = A X`, for views of any width and strides.
    ///
    /// # Errors
    /// As [`multiply`](Self::multiply).
    pub fn spmm(
        &self,
        x: &(impl AsDense<T, B::Space> + ?Sized),
        y: &mut (impl AsDenseMut<T, B::Space> + ?Sized),
    ) -> Result<()> {
        self.multiply(Product::new(x, y))
    }

    /// `Y = X Aᵀ`: each row of X is one input, and each row of Y one output.
    ///
    /// # Errors
    /// As [`multiply`](Self::multiply).
    pub fn linear(
        &self,
        x: &(impl AsDense<T, B::Space> + ?Sized),
        y: &mut (impl AsDenseMut<T, B::Space> + ?Sized),
    ) -> Result<()> {
        self.multiply(Product::linear(x, y))
    }

    /// `Y = alpha * A * X + beta * Y`. On CUDA it returns once the work is queued.
    ///
    /// It allocates only for a width, or a number of calls at once, that the plan has not yet met.
    ///
    /// # Errors
    /// If the operands do not fit the matrix, or the device fails.
    pub fn multiply(&self, product: Product<'_, T, B::Space>) -> Result<()> {
        product.check(self.shape())?;
        let (index, width) = (self.route_of(&product), product.width());
        let matrix = &self.routes[index].matrix;
        let spare = self.spares.take().filter(|spare| matrix.fits(&spare.scratch[index], width));
        let mut workspace = spare.map_or_else(|| self.workspace(width), Ok)?;
        let result = matrix.multiply(product, &mut workspace.scratch[index]);
        self.spares.give_back(workspace);
        result
    }

    /// Working memory for [`multiply_with`](Self::multiply_with), up to this width.
    ///
    /// # Errors
    /// If memory runs out.
    pub fn workspace(&self, width: usize) -> Result<Workspace<B>> {
        let scratch = self.routes.iter().map(|route| route.matrix.scratch(width));
        Ok(Workspace { scratch: scratch.collect::<Result<_>>()? })
    }

    /// [`multiply`](Self::multiply) that never allocates, so a CUDA graph can capture it.
    ///
    /// # Errors
    /// Also if the workspace is too small.
    pub fn multiply_with(
        &self,
        product: Product<'_, T, B::Space>,
        workspace: &mut Workspace<B>,
    ) -> Result<()> {
        let (matrix, scratch) = self.route_with(&product, workspace)?;
        matrix.multiply(product, scratch)
    }

    /// Replaces the values, keeping the pattern and the decisions.
    ///
    /// They come in the order of [`Csr::values`] for the matrix as it was given, before any
    /// transposition.
    ///
    /// # Errors
    /// If there is not one value for each entry, or memory runs out. The plan is then unchanged.
    pub fn set_values(&mut self, values: &[T]) -> Result<()> {
        if values.len() != self.csr.nnz() {
            return Err(Error::ValueCount { expected: self.csr.nnz(), found: values.len() });
        }
        let transpose = self.options.transpose;
        let mut given = if transpose { self.csr.transposed()? } else { Csr::clone(&self.csr) };
        given.values_mut().copy_from_slice(values);
        let csr = Arc::new(if transpose { given.transposed()? } else { given });
        let decisions = self.routes.iter().map(|route| route.decision.clone()).collect();
        self.routes = Self::prepare(&self.backend, &csr, decisions)?;
        self.csr = csr;
        Ok(())
    }

    pub(crate) fn route_with<'a>(
        &self,
        product: &Product<'_, T, B::Space>,
        workspace: &'a mut Workspace<B>,
    ) -> Result<(&B::Prepared<T>, &'a mut B::Scratch)> {
        product.check(self.shape())?;
        let (index, width) = (self.route_of(product), product.width());
        let matrix = &self.routes[index].matrix;
        let scratch = workspace.scratch.get_mut(index).filter(|given| matrix.fits(given, width));
        Ok((matrix, scratch.ok_or(Error::WorkspaceTooSmall { width })?))
    }

    fn route_of(&self, product: &Product<'_, T, B::Space>) -> usize {
        self.route_index(Operand::of(product.x().layout()))
    }

    fn route_index(&self, operand: Operand) -> usize {
        match operand {
            Operand::Columns => 0,
            Operand::Rows => self.routes.len() - 1,
        }
    }
}

impl<T: Element, B: Backend> std::fmt::Debug for Plan<T, B> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (f.debug_struct("Plan").field("shape", &self.shape()).field("decision", self.decision()))
            .finish_non_exhaustive()
    }
}
