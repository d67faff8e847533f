//! A matrix that has been analysed and converted once, to be multiplied many times.

mod bands;
#[cfg(feature = "cuda")]
mod cuda;
mod layouts;
mod make;
mod recall;
mod routes;
mod run;
mod tune;
mod values;

use sparse_format::assembly::{Given, Order};
use sparse_format::backend::Footprint;
use sparse_format::{Csr, Element, Shape, Takes};

use self::bands::Bands;
use self::layouts::Layouts;
pub(crate) use self::routes::Routes;
pub use self::tune::Timing;
use self::values::Values;
use crate::select::Operand;
use crate::workspace::Spares;
use crate::{Backend, Cpu, Decision, Error, IntoMatrix, PlanOptions, Result};

/// A matrix in the format, and with the kernels, that suit it on one back end.
///
/// Products run through `&self`, from any number of threads, and give the same bits every time.
/// They check their operands before they write. The matrix stores `T`, and X holds the same type
/// unless the plan is [mixed](Self::mixed). Y has X's type, or [a wider one](crate::Gives).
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
    nnz: usize,
    routes: Routes,
    layouts: Layouts<T, B, X>,
    values: Values<T, B>,
    /// The plan of a transposed copy, which uses this one's scratch.
    transpose: Option<Box<Self>>,
    /// What is said of a transposed product without that.
    scattering: Decision,
    timings: Vec<Timing>,
    spares: Spares<B::Scratch>,
    /// The rest of a large matrix. The fields above then hold its first band.
    bands: Option<Box<Bands<T, B, X>>>,
}

impl<T: Element, B: Backend> Plan<T, B> {
    /// Analyses the matrix, chooses, converts, divides the work and uploads.
    ///
    /// A view or a [`LargeCsr`](crate::LargeCsr) of over two billion entries is cut into bands, each with
    /// a decision of its own.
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
        match matrix.borrowed().filter(|arrays| arrays.is_large()) {
            Some(arrays) => Self::in_bands(backend, arrays, &options),
            None => Self::whole(backend, matrix.into_given(options.changing_values)?, options),
        }
    }

    fn whole(backend: &B, Given { matrix, order }: Given<T>, options: PlanOptions) -> Result<Self> {
        if let (true, &Order::Packed { format, .. }) = (options.changing_values, &order) {
            return Err(Error::AmbiguousPackedOrder { format });
        }
        let mut plan = Self::make(backend, &matrix, options)?;
        match plan.options.changing_values {
            true => plan.map_values(&matrix, order)?,
            false => plan.values.order = order,
        }
        plan.with_scratch()
    }

    fn assemble(
        backend: &B,
        options: PlanOptions,
        (shape, nnz): (Shape, usize),
        routes: Routes,
        layouts: Layouts<T, B, X>,
        values: Values<T, B>,
    ) -> Self {
        let (backend, scattering) = (backend.clone(), routes.main().decision.for_scattering());
        let (transpose, timings, spares) =
            (None, Vec::new(), Spares::new(None, B::scratch_footprint));
        Self {
            backend,
            options,
            shape,
            nnz,
            routes,
            layouts,
            values,
            transpose,
            scattering,
            timings,
            spares,
            bands: None,
        }
    }

    /// Readies it for a first product of the expected width.
    fn with_scratch(self) -> Result<Self> {
        let both = [&self].into_iter().chain(self.transpose.as_deref());
        let needed = |plan: &Self| {
            let x = Operand::expected(&self.options).layout(plan.shape.cols());
            plan.scratch_bytes(self.options.width, B::reads_in_place::<X>(x, 0))
        };
        let bytes = both.map(needed).max().unwrap_or(0);
        let scratch = self.backend.scratch(bytes).map_err(Into::into)?;
        Ok(Self { spares: Spares::new(Some(scratch), B::scratch_footprint), ..self })
    }

    /// The shape of the matrix as it multiplies, so after any transposition.
    pub fn shape(&self) -> Shape {
        self.bands.as_ref().map_or(self.shape, |bands| bands.shape)
    }

    /// What was chosen for an X of the expected width and layout, and why.
    pub fn decision(&self) -> &Decision {
        &self.routes.expected().decision
    }

    /// What [tuning](PlanOptions::tune) measured, the winner first. It is empty if nothing was timed.
    pub fn timings(&self) -> &[Timing] {
        &self.timings
    }

    /// The bytes that it now holds, as the allocators see them: every layout of the matrix, the maps
    /// for new values, and its working memory. They count a matrix that it shares with the caller.
    ///
    /// It grows if a product needs more working memory, or a layout that was put off.
    pub fn bytes(&self) -> usize {
        let Footprint { host, device } = self.footprint();
        host + device
    }

    /// Those of its [`bytes`](Self::bytes) that lie on a GPU.
    pub fn device_bytes(&self) -> usize {
        self.footprint().device
    }

    fn footprint(&self) -> Footprint {
        let transpose = self
            .transpose
            .as_ref()
            .map(|plan| plan.footprint() + Footprint::on_host(size_of::<Self>()));
        let records = Footprint::on_host(self.routes.held_bytes() + self.scattering.held_bytes());
        self.layouts.footprint()
            + self.values.footprint()
            + self.spares.footprint()
            + records
            + transpose.unwrap_or_default()
            + self
                .each_band()
                .skip(1)
                .map(|band| band.footprint() + Footprint::on_host(size_of::<Self>()))
                .sum()
    }
}

impl<T: Takes<X>, X: Element> Plan<T, Cpu, X> {
    /// The matrix as it multiplies, with its present values, read back from the plan's layout.
    ///
    /// Against an `i8` X, the zeros that fill the format come back as entries.
    ///
    /// # Errors
    /// If memory runs out, or it has more entries than a `Csr` can.
    pub fn to_csr(&self) -> Result<Csr<T>> {
        Ok(self.to_large_csr()?.try_into()?)
    }
}

impl<T: Takes<X>, B: Backend, X: Element> std::fmt::Debug for Plan<T, B, X> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (f.debug_struct("Plan").field("shape", &self.shape()).field("decision", self.decision()))
            .finish_non_exhaustive()
    }
}
