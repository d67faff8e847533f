//! A matrix that has been analysed and converted once, to be multiplied many times.

#[cfg(feature = "cuda")]
mod cuda;
mod make;
mod recall;
mod routes;
mod tune;
mod values;

use sparse_format::assembly::{Given, Order};
use sparse_format::{Element, Gives, PackedMatrix, Product, Shape, Takes};
use tile_layout::{AsDense, AsDenseMut};

pub(crate) use self::routes::Routes;
use self::values::Origin;
use crate::workspace::Spares;
use crate::{Backend, Cpu, Decision, Error, IntoMatrix, Kernel, PlanOptions, Result, Workspace};

/// A matrix in the format, and with the kernels, that suit it on one back end.
///
/// Products run through `&self`, from any number of threads, and give the same bits every time.
/// They check their operands before they write. The matrix stores `T`, and X holds the same type
/// unless the plan is [mixed](Self::mixed). Y has X's type, or [a wider one](Gives).
///
/// ```
/// use sparse_dispatch::{Activation, Coo, Cpu, DenseLayout, DenseMut, DenseRef};
/// use sparse_dispatch::{Plan, PlanOptions, Product};
///
/// let a = Coo::from_triplets((2, 3), [(0, 0, 1.0_f32), (1, 2, -2.0)])?;
/// let plan = Plan::new(&Cpu::new(), a, PlanOptions::new().expected_width(2))?;
///
/// let (x, mut y) = ([1.0, 2.0, 3.0, 4.0, 5.0, 6.0], [0.0; 4]);
/// let x = DenseRef::new(&x, DenseLayout::row_major(3, 2))?;
/// let mut view = DenseMut::new(&mut y, DenseLayout::row_major(2, 2))?;
/// let product = Product::new(&x, &mut view).with_bias(&[0.0, 11.0]);
/// plan.multiply(product.with_activation(Activation::Relu))?;
/// assert_eq!(y, [1.0, 2.0, 1.0, 0.0]);
/// # Ok::<(), sparse_dispatch::Error>(())
/// ```
pub struct Plan<T: Element, B: Backend = Cpu, X: Element = T> {
    backend: B,
    options: PlanOptions,
    shape: Shape,
    routes: Routes,
    /// The matrix in each of the routes' formats.
    prepared: Vec<PackedMatrix<T, B, X>>,
    origin: Origin<T, B>,
    /// How the caller had the values, before they were sorted.
    order: Order,
    spares: Spares<B::Scratch>,
}

impl<T: Element, B: Backend> Plan<T, B> {
    /// Analyses the matrix, chooses, converts, divides the work and uploads.
    ///
    /// # Errors
    /// If the format or kernel asked for cannot be had, memory runs out, or
    /// [`changing_values`](PlanOptions::changing_values) does not suit the matrix's type.
    pub fn new(backend: &B, matrix: impl IntoMatrix<T>, options: PlanOptions) -> Result<Self> {
        Self::mixed(backend, matrix, options)
    }
}

impl<T: Takes<X>, B: Backend, X: Element> Plan<T, B, X> {
    /// [`new`](Plan::new), for an X of [a wider type](Takes) than the matrix's. X is not rounded.
    ///
    /// ```
    /// use sparse_dispatch::{Coo, Cpu, Plan, PlanOptions, Product};
    ///
    /// let weights = Coo::from_triplets((2, 2), [(0, 0, 100_i8), (1, 1, -3)])?;
    /// let plan: Plan<i8, Cpu, f32> = Plan::mixed(&Cpu::new(), weights, PlanOptions::new())?;
    /// let mut y = [0.0_f32; 2];
    /// plan.multiply(Product::new(&[0.25, 1000.5], &mut y).with_row_scales(&[0.5, 2.0]))?;
    /// assert_eq!(y, [12.5, -6003.0]);
    /// # Ok::<(), sparse_dispatch::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for `new`.
    pub fn mixed(backend: &B, matrix: impl IntoMatrix<T>, options: PlanOptions) -> Result<Self> {
        let Given { matrix, order } = matrix.into_given(options.changing_values)?;
        if let (true, &Order::Packed { format, .. }) = (options.changing_values, &order) {
            return Err(Error::AmbiguousPackedOrder { format });
        }
        Ok(Self { order, ..Self::make(backend, matrix, options)? })
    }

    fn assemble(
        backend: &B,
        options: PlanOptions,
        shape: Shape,
        routes: Routes,
        prepared: Vec<PackedMatrix<T, B, X>>,
        origin: Origin<T, B>,
    ) -> Result<Self> {
        // Ready for a first product of the expected width.
        let spares = Spares::new(Some((Self::scratch(&prepared, options.width)?, options.width)));
        let (backend, order) = (backend.clone(), Order::Sorted);
        Ok(Self { backend, options, shape, routes, prepared, origin, order, spares })
    }

    /// Enough for each format, since a product runs on only one.
    fn scratch(prepared: &[PackedMatrix<T, B, X>], width: usize) -> Result<B::Scratch> {
        let larger = |scratch, matrix: &PackedMatrix<T, B, X>| {
            if matrix.fits(&scratch, width) { Ok(scratch) } else { matrix.scratch(width) }
        };
        let first = prepared[0].scratch(width);
        first.and_then(|first| prepared[1..].iter().try_fold(first, larger)).map_err(Into::into)
    }

    /// The shape of the matrix as it multiplies, so after any transposition.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// What was chosen for an X of the expected width and layout, and why.
    pub fn decision(&self) -> &Decision {
        &self.routes.expected().decision
    }

    /// What would run this product, and why. Width, strides and alignment can change the kernel.
    pub fn decision_for(&self, product: &Product<'_, X, B::Space>) -> &Decision {
        &self.routes.get(product.x()).decision
    }

    /// The bytes that this product must move at the least: the converted matrix, X and Y.
    pub fn bytes_for(&self, product: &Product<'_, X, B::Space>) -> usize {
        let y_passes = if product.beta() == Default::default() { 1 } else { 2 };
        let y_bytes = y_passes * self.shape.rows() * product.y().dtype().size();
        let per_column = self.shape.cols() * size_of::<X>() + y_bytes;
        let (matrix, kernel) = self.route(product);
        let matrix_bytes = matrix.bytes(kernel).expect("each route's kernel was prepared");
        matrix_bytes.saturating_add(per_column.saturating_mul(product.width()))
    }

    /// `y = A x`, for slices, vectors or device buffers.
    ///
    /// # Errors
    /// As [`multiply`](Self::multiply), and if `x` is not one column.
    pub fn spmv<Y: Element>(
        &self,
        x: &(impl AsDense<X, B::Space> + ?Sized),
        y: &mut (impl AsDenseMut<Y, B::Space> + ?Sized),
    ) -> Result<()>
    where
        X: Gives<Y>,
    {
        let product = Product::new(x, y);
        match product.width() {
            1 => self.multiply(product),
            width => Err(Error::NotAVector { width }),
        }
    }

    /// `Y = A X`, for views of any width and strides.
    ///
    /// # Errors
    /// As [`multiply`](Self::multiply).
    pub fn spmm<Y: Element>(
        &self,
        x: &(impl AsDense<X, B::Space> + ?Sized),
        y: &mut (impl AsDenseMut<Y, B::Space> + ?Sized),
    ) -> Result<()>
    where
        X: Gives<Y>,
    {
        self.multiply(Product::new(x, y))
    }

    /// `Y = X Aᵀ`: each row of X is one input, and each row of Y one output.
    ///
    /// # Errors
    /// As [`multiply`](Self::multiply).
    pub fn linear<Y: Element>(
        &self,
        x: &(impl AsDense<X, B::Space> + ?Sized),
        y: &mut (impl AsDenseMut<Y, B::Space> + ?Sized),
    ) -> Result<()>
    where
        X: Gives<Y>,
    {
        self.multiply(Product::linear(x, y))
    }

    /// `Y = alpha * A * X + beta * Y`, with any of [`Product`]'s options. On CUDA it returns once
    /// the work is queued.
    ///
    /// It allocates only for a width, or a number of calls at once, that the plan has not yet met.
    ///
    /// # Errors
    /// If the operands do not fit the matrix, memory runs out, or the device fails.
    pub fn multiply(&self, product: Product<'_, X, B::Space>) -> Result<()> {
        let ((matrix, kernel), width) = (self.route(&product), product.width());
        // The matrix checks the operands. They are checked here only before sizing anything by them.
        let make = |product: &Product<'_, X, B::Space>| {
            product.check(self.shape)?;
            Self::scratch(&self.prepared, width)
        };
        let fits = |scratch: &_| matrix.fits(scratch, width);
        self.spares.lend(fits, (product, width), make, |product, scratch| {
            matrix.multiply(kernel, product, scratch).map_err(Into::into)
        })
    }

    /// Working memory for [`multiply_with`](Self::multiply_with), up to this width.
    ///
    /// # Errors
    /// If memory runs out.
    pub fn workspace(&self, width: usize) -> Result<Workspace<B>> {
        Ok(Workspace { scratch: Self::scratch(&self.prepared, width)? })
    }

    /// [`multiply`](Self::multiply) that never allocates, so a CUDA graph can capture it. The one
    /// exception is a CPU call inside a rayon pool, which allocates a few words to invite its threads.
    ///
    /// Freeing device memory, on any thread, invalidates a capture in progress. So meanwhile drop no
    /// buffer or plan, and make no plain call that outgrows its workspace.
    ///
    /// # Errors
    /// As `multiply`, and if the workspace is too small or on another device.
    pub fn multiply_with(
        &self,
        product: Product<'_, X, B::Space>,
        workspace: &mut Workspace<B>,
    ) -> Result<()> {
        let (matrix, kernel) = self.route(&product);
        matrix.multiply(kernel, product, &mut workspace.scratch).map_err(Into::into)
    }

    fn route(&self, product: &Product<'_, X, B::Space>) -> (&PackedMatrix<T, B, X>, Kernel) {
        let route = self.routes.get(product.x());
        (&self.prepared[route.format_index], route.kernel)
    }
}

impl<T: Takes<X>, B: Backend, X: Element> std::fmt::Debug for Plan<T, B, X> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (f.debug_struct("Plan").field("shape", &self.shape()).field("decision", self.decision()))
            .finish_non_exhaustive()
    }
}
