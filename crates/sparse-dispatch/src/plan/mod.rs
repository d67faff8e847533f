//! A matrix that has been analysed and converted once, to be multiplied many times.

#[cfg(feature = "cuda")]
mod cuda;
mod routes;
mod values;

use sparse_format::{Element, Format, Gives, Matrix, Product, Shape};
use tile_layout::{AsDense, AsDenseMut};

use self::routes::Routes;
use self::values::Origin;
use crate::backend::Prepared;
use crate::select::Operand;
use crate::workspace::Spares;
use crate::{
    Backend, Cpu, Decision, Error, IntoMatrix, Kernel, PlanOptions, Result, Stats, Workspace,
};

/// A matrix in the format, and with the kernels, that suit it on one back end.
///
/// Products run through `&self`, from any number of threads, and give the same bits every time.
/// They fail only if the operands do not fit or the device does, and check before they write.
pub struct Plan<T: Element, B: Backend = Cpu> {
    backend: B,
    options: PlanOptions,
    shape: Shape,
    routes: Routes,
    /// The matrix in each of the routes' formats.
    prepared: Vec<B::Prepared<T>>,
    origin: Origin<T, B>,
    spares: Spares<B>,
}

impl<T: Element, B: Backend> Plan<T, B> {
    /// Analyses the matrix, chooses, converts, divides the work and uploads.
    ///
    /// # Errors
    /// If the format or kernel asked for cannot be had, or memory runs out.
    pub fn new(backend: &B, matrix: impl IntoMatrix<T>, options: PlanOptions) -> Result<Self> {
        let given = matrix.into_matrix()?;
        let matrix = oriented(&given, &options)?;
        let routes = Routes::select(&Stats::of(&matrix), &backend.target(), &options)?;
        let (prepared, has_fill) = prepare(backend, &matrix, &routes)?;
        let origin = Origin::new(given, has_fill, &routes, &options);
        Self::assemble(backend, options, matrix.shape(), routes, prepared, origin)
    }

    fn assemble(
        backend: &B,
        options: PlanOptions,
        shape: Shape,
        routes: Routes,
        prepared: Vec<B::Prepared<T>>,
        origin: Origin<T, B>,
    ) -> Result<Self> {
        let (backend, spares) = (backend.clone(), Spares::new());
        let plan = Self { backend, options, shape, routes, prepared, origin, spares };
        plan.spares.give_back(plan.workspace(plan.options.width)?);
        Ok(plan)
    }

    /// The shape of the matrix as it multiplies, so after any transposition.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// What was chosen for a row-major X of the expected width, and why.
    pub fn decision(&self) -> &Decision {
        &self.routes.get(Operand::expected(&self.options)).decision
    }

    /// What would run this product, and why. Width and strides can change the kernel.
    pub fn decision_for(&self, product: &Product<'_, T, B::Space>) -> &Decision {
        &self.routes.get(Operand::of(product.x().layout())).decision
    }

    /// The bytes that this product must move at the least: the converted matrix, X and Y.
    pub fn bytes_for(&self, product: &Product<'_, T, B::Space>) -> usize {
        let y_passes = if product.beta() == Default::default() { 1 } else { 2 };
        let per_column = (self.shape.cols() + y_passes * self.shape.rows()) * size_of::<T>();
        let (index, kernel) = self.route(product);
        self.prepared[index]
            .bytes(kernel)
            .saturating_add(per_column.saturating_mul(product.width()))
    }

    /// `y = A x`, for slices, vectors or device buffers.
    ///
    /// # Errors
    /// As [`multiply`](Self::multiply).
    pub fn spmv<Y: Element>(
        &self,
        x: &(impl AsDense<T, B::Space> + ?Sized),
        y: &mut (impl AsDenseMut<Y, B::Space> + ?Sized),
    ) -> Result<()>
    where
        T: Gives<Y>,
    {
        self.multiply(Product::new(x, y))
    }

    /// `Y = A X`, for views of any width and strides.
    ///
    /// # Errors
    /// As [`multiply`](Self::multiply).
    pub fn spmm<Y: Element>(
        &self,
        x: &(impl AsDense<T, B::Space> + ?Sized),
        y: &mut (impl AsDenseMut<Y, B::Space> + ?Sized),
    ) -> Result<()>
    where
        T: Gives<Y>,
    {
        self.multiply(Product::new(x, y))
    }

    /// `Y = X Aᵀ`: each row of X is one input, and each row of Y one output.
    ///
    /// # Errors
    /// As [`multiply`](Self::multiply).
    pub fn linear<Y: Element>(
        &self,
        x: &(impl AsDense<T, B::Space> + ?Sized),
        y: &mut (impl AsDenseMut<Y, B::Space> + ?Sized),
    ) -> Result<()>
    where
        T: Gives<Y>,
    {
        self.multiply(Product::linear(x, y))
    }

    /// `Y = alpha * A * X + beta * Y`, with any of [`Product`]'s options. On CUDA it returns once
    /// the work is queued.
    ///
    /// It allocates only for a width, or a number of calls at once, that the plan has not yet met.
    ///
    /// # Errors
    /// If the operands do not fit the matrix, or the device fails.
    pub fn multiply(&self, product: Product<'_, T, B::Space>) -> Result<()> {
        product.check(self.shape)?;
        let ((index, kernel), width) = (self.route(&product), product.width());
        let matrix = &self.prepared[index];
        let spare = self.spares.take().filter(|spare| matrix.fits(&spare.scratch[index], width));
        let mut workspace = spare.map_or_else(|| self.workspace(width), Ok)?;
        let result = matrix.multiply(kernel, product, &mut workspace.scratch[index]);
        self.spares.give_back(workspace);
        result
    }

    /// Working memory for [`multiply_with`](Self::multiply_with), up to this width.
    ///
    /// # Errors
    /// If memory runs out.
    pub fn workspace(&self, width: usize) -> Result<Workspace<B>> {
        let scratch = self.prepared.iter().map(|matrix| matrix.scratch(width));
        Ok(Workspace { scratch: scratch.collect::<Result<_>>()? })
    }

    /// [`multiply`](Self::multiply) that never allocates, so a CUDA graph can capture it.
    ///
    /// Freeing device memory, on any thread, invalidates a capture in progress. So meanwhile drop no
    /// buffer or plan, and make no plain call that outgrows its workspace.
    ///
    /// # Errors
    /// Also if the workspace is too small.
    pub fn multiply_with(
        &self,
        product: Product<'_, T, B::Space>,
        workspace: &mut Workspace<B>,
    ) -> Result<()> {
        let (matrix, kernel, scratch) = self.route_with(&product, workspace)?;
        matrix.multiply(kernel, product, scratch)
    }

    fn route_with<'a>(
        &self,
        product: &Product<'_, T, B::Space>,
        workspace: &'a mut Workspace<B>,
    ) -> Result<(&B::Prepared<T>, Kernel, &'a mut B::Scratch)> {
        product.check(self.shape)?;
        let ((index, kernel), width) = (self.route(product), product.width());
        let matrix = &self.prepared[index];
        let scratch = workspace.scratch.get_mut(index).filter(|given| matrix.fits(given, width));
        Ok((matrix, kernel, scratch.ok_or(Error::WorkspaceTooSmall { width })?))
    }

    fn route(&self, product: &Product<'_, T, B::Space>) -> (usize, Kernel) {
        let route = self.routes.get(Operand::of(product.x().layout()));
        (route.format_index, route.kernel)
    }
}

/// The matrix as it multiplies.
fn oriented<T: Element>(given: &Matrix<T>, options: &PlanOptions) -> Result<Matrix<T>> {
    Ok(if options.transpose { given.transposed()? } else { given.clone() })
}

/// The matrix in each of the routes' formats, and whether any of them had to add zeros.
fn prepare<T: Element, B: Backend>(
    backend: &B,
    matrix: &Matrix<T>,
    routes: &Routes,
) -> Result<(Vec<B::Prepared<T>>, bool)> {
    let (mut prepared, mut any_fill) = (Vec::new(), false);
    for (format, kernels) in routes.formats() {
        let converted = matrix.convert(*format)?;
        let positions = matrix.shape().rows().saturating_mul(matrix.shape().cols());
        let stored = if *format == Format::Dense { positions } else { converted.nnz() };
        let has_fill = stored > matrix.nnz();
        let exact = has_fill.then(|| matrix.to_csr()).transpose()?;
        prepared.push(backend.prepare(&converted, exact, kernels)?);
        any_fill |= has_fill;
    }
    Ok((prepared, any_fill))
}

impl<T: Element, B: Backend> std::fmt::Debug for Plan<T, B> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (f.debug_struct("Plan").field("shape", &self.shape()).field("decision", self.decision()))
            .finish_non_exhaustive()
    }
}
