//! A plan's products.

use sparse_format::{Element, Gives, PackedMatrix, Product, Takes};
use tile_layout::{AsDense, AsDenseMut};

use super::Plan;
use super::routes::Route;
use crate::{Backend, Decision, Error, Result, Workspace};

impl<T: Takes<X>, B: Backend, X: Element> Plan<T, B, X> {
    /// What would run this product, and why. Width, strides and alignment can change the kernel.
    pub fn decision_for(&self, product: &Product<'_, X, B::Space>) -> &Decision {
        match (product.is_transposed(), &self.transpose) {
            (false, _) => &self.routes.get(product.x()).decision,
            (true, Some(copy)) => &copy.routes.get(product.x()).decision,
            (true, None) => &self.scattering,
        }
    }

    /// The bytes that this product must move at the least: the converted matrix, X and Y.
    pub fn bytes_for(&self, product: &Product<'_, X, B::Space>) -> usize {
        let applied =
            if product.is_transposed() { self.shape().transposed() } else { self.shape() };
        let y_passes = if product.beta() == Default::default() { 1 } else { 2 };
        let per_column = applied.cols() * size_of::<X>()
            + y_passes * applied.rows() * product.y().dtype().size();
        let matrix_bytes: usize = self.each_band().map(|band| band.matrix_bytes(product)).sum();
        matrix_bytes.saturating_add(per_column.saturating_mul(product.width()))
    }

    fn matrix_bytes(&self, product: &Product<'_, X, B::Space>) -> usize {
        let (plan, route) = match (product.is_transposed(), &self.transpose) {
            (true, Some(copy)) => (&**copy, copy.routes.get(product.x())),
            _ => (self, self.route(product)),
        };
        match plan.layouts.get(route.format_index) {
            Some(matrix) => matrix.bytes(route.kernel).expect("each route's kernel was prepared"),
            None => {
                size_of::<u32>() * (plan.shape.rows() + 1 + plan.nnz) + plan.nnz * size_of::<X>()
            }
        }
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

    /// `Y = Aᵀ X`, for vectors or for views of any width and strides.
    ///
    /// The CPU needs no copy of the matrix for it. One makes it faster, and a GPU has no other way:
    /// see [`expected_transposed_runs`](crate::PlanOptions::expected_transposed_runs).
    ///
    /// # Errors
    /// As [`multiply`](Self::multiply).
    pub fn multiply_transposed<Y: Element>(
        &self,
        x: &(impl AsDense<X, B::Space> + ?Sized),
        y: &mut (impl AsDenseMut<Y, B::Space> + ?Sized),
    ) -> Result<()>
    where
        X: Gives<Y>,
    {
        self.multiply(Product::new(x, y).with_transposed_a())
    }

    /// `Y = Aᴴ X`: the same, with the complex conjugate of each entry.
    ///
    /// # Errors
    /// As [`multiply`](Self::multiply).
    pub fn multiply_adjoint<Y: Element>(
        &self,
        x: &(impl AsDense<X, B::Space> + ?Sized),
        y: &mut (impl AsDenseMut<Y, B::Space> + ?Sized),
    ) -> Result<()>
    where
        X: Gives<Y>,
    {
        self.multiply(Product::new(x, y).with_adjoint_a())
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
    /// It allocates only for a kind of X, an orientation, or a number of calls at once, that the plan
    /// has not yet met.
    ///
    /// # Errors
    /// If the operands do not fit the matrix, memory runs out, or the device fails. Also for a
    /// transposed product that needs a copy of the matrix, if the plan has none.
    pub fn multiply(&self, product: Product<'_, X, B::Space>) -> Result<()> {
        if self.bands.is_some() {
            return self.multiply_in_bands(product);
        }
        let was_transposed = product.is_transposed();
        let (plan, matrix, route, product) = self.resolve(product)?;
        let in_place = B::reads_in_place::<X>(product.x().layout(), product.x().as_ptr().addr());
        let layout =
            4 * route.format_index + 2 * usize::from(in_place) + usize::from(was_transposed);
        let (width, is_transposed) = (product.width(), product.is_transposed());
        let needed = || match is_transposed {
            true => matrix.transposed_scratch_bytes(width),
            false => Ok(matrix.scratch_bytes_for(width, in_place)),
        };
        // The matrix checks the operands. They are checked here only before sizing anything by them.
        let make = |product: &Product<'_, X, B::Space>| {
            product.check(plan.shape)?;
            self.backend
                .scratch(needed()?.max(plan.scratch_bytes(width, in_place)))
                .map_err(Into::into)
        };
        let fits = |scratch: &_| {
            self.backend
                .scratch_len(scratch)
                .is_ok_and(|len| needed().is_ok_and(|needed| len >= needed))
        };
        self.spares.lend(fits, (product, [width, layout]), make, |product, scratch| {
            matrix.multiply(route.kernel, product, scratch).map_err(Into::into)
        })
    }

    /// Working memory for [`multiply_with`](Self::multiply_with), up to this width and in either
    /// orientation. It also makes any layout that the plan had put off until such an X came.
    ///
    /// # Errors
    /// If memory runs out.
    pub fn workspace(&self, width: usize) -> Result<Workspace<B>> {
        let mut bytes = 0;
        for band in self.each_band() {
            if band.transpose.is_none() {
                bytes = bytes.max(band.layouts.main().transposed_scratch_bytes(width).unwrap_or(0));
            }
            for plan in [band].into_iter().chain(band.transpose.as_deref()) {
                plan.routes.up_to(width).try_for_each(|route| plan.layout(route).map(drop))?;
                bytes = bytes.max(plan.scratch_bytes(width, false));
            }
        }
        Ok(Workspace { scratch: self.backend.scratch(bytes).map_err(Into::into)? })
    }

    /// [`multiply`](Self::multiply) that allocates nothing once the plan has made a workspace of this
    /// width, and on CUDA never, so a graph can capture it. The one exception is a CPU call inside a
    /// rayon pool, which allocates a few words to invite its threads.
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
        self.run_on(Some(&self.backend), product, &mut workspace.scratch)
    }

    /// Fails as that would, and writes nothing. It is not API.
    #[doc(hidden)]
    pub fn rehearse(
        &self,
        product: Product<'_, X, B::Space>,
        workspace: &mut Workspace<B>,
    ) -> Result<()> {
        self.run_on(None, product, &mut workspace.scratch)
    }

    /// `multiply_with` through a handle of its device, which may have another stream. Without one, it
    /// only checks.
    pub(super) fn run_on(
        &self,
        device: Option<&B>,
        product: Product<'_, X, B::Space>,
        scratch: &mut B::Scratch,
    ) -> Result<()> {
        self.for_each_band(product, |band, part, is_rehearsal| {
            let (_, matrix, route, part) = band.resolve(part)?;
            let job = matrix.check(route.kernel, part, scratch).map_err(Into::into)?;
            match (device, job) {
                (Some(device), Some(job)) if !is_rehearsal => {
                    device.run_product(job).map_err(Into::into)
                }
                _ => Ok(()),
            }
        })
    }

    /// Enough for each format that has been made, since a product runs on only one.
    pub(super) fn scratch_bytes(&self, width: usize, in_place: bool) -> usize {
        self.layouts
            .iter()
            .map(|matrix| matrix.scratch_bytes_for(width, in_place))
            .max()
            .unwrap_or(0)
    }

    /// The plan, layout and route that run a product, and the product as they see it.
    #[inline]
    #[allow(clippy::type_complexity)]
    pub(super) fn resolve<'p>(
        &self,
        mut product: Product<'p, X, B::Space>,
    ) -> Result<(&Self, &PackedMatrix<T, B, X>, &Route, Product<'p, X, B::Space>)> {
        let mut plan = self;
        if let (true, Some(copy)) = (product.is_transposed(), &self.transpose) {
            product.check(self.shape)?;
            (plan, product) = (copy, product.for_transpose());
        }
        let route = plan.route(&product);
        let matrix = match plan.layouts.get(route.format_index) {
            Some(matrix) => matrix,
            None => {
                product.check(plan.shape).map_err(Into::into).and_then(|()| plan.layout(route))?
            }
        };
        Ok((plan, matrix, route, product))
    }

    #[inline]
    fn route(&self, product: &Product<'_, X, B::Space>) -> &Route {
        if product.is_transposed() { self.routes.main() } else { self.routes.get(product.x()) }
    }

    fn layout(&self, &Route { format_index, .. }: &Route) -> Result<&PackedMatrix<T, B, X>> {
        let kernels = &self.routes.formats()[format_index].1;
        self.layouts.get(format_index).map_or_else(|| self.layouts.make_spare(kernels), Ok)
    }
}
