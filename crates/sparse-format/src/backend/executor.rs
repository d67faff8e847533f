//! What each back end implements.

use std::fmt::Debug;
use std::iter::Sum;
use std::marker::PhantomData;
use std::ops::Add;
use std::sync::Arc;

use tile_layout::{DenseLayout, Space};

use super::{AggregationJob, PerType, ProductJob, SampleJob, Signature, ValuesJob};
use crate::{Csr, Element, Format, FormatError, Kernel, KernelError, Matrix, OperandError, Shape};

/// A device that runs kernels. [`PackedMatrix`](crate::PackedMatrix) and
/// [`PackedPattern`](crate::PackedPattern) make every check that is not the device's own.
///
/// `T` is the type that A stores, and `X` the type that X holds.
pub trait Executor: Clone + Debug + Send + Sync + 'static {
    /// Where its operands live.
    type Memory: Space;
    /// Why it refused.
    type Error: From<FormatError> + From<KernelError> + From<OperandError>;
    /// Working memory for one call at a time.
    type Scratch: Send + Sync + 'static;
    /// A matrix in the form that its kernels are laid out from.
    type Source<'a, T: Element>: Copy;
    /// A matrix laid out for the kernels of one packer.
    type Layout<T: Element, X: Element>: Layout + ?Sized;
    /// What finds a NaN or an infinity in X.
    type Detector: Send + Sync + 'static;
    /// A pattern laid out for sampled products.
    type Pattern<T: Element>: Send + Sync + 'static;

    /// CSR, laid out for aggregations.
    type Rows<T: Element>: Send + Sync + 'static;
    /// Which value each of a layout's slots takes.
    type SlotMap: Send + Sync + 'static;

    /// Whether it can read a matrix back from any layout, so that a plan need keep no other copy.
    const READS_BACK: bool = false;

    /// The scratch that a masked product needs beside that of its kernels.
    const DETECTOR_BYTES: usize = 0;

    /// The packer of one of its own kernels, if it can run that here.
    fn packer(&self, kernel: Kernel) -> Result<&'static Packer<Self>, Self::Error>;

    /// The packer of the plain CSR product that stands in for a matrix with fill. It lacks an
    /// integer X.
    fn mask_packer() -> &'static Packer<Self>;

    /// Hands `pack` the matrix as packers take it.
    fn with_source<T: Element, R>(
        &self,
        matrix: &Matrix<T>,
        pack: impl FnOnce(Self::Source<'_, T>) -> Result<R, Self::Error>,
    ) -> Result<R, Self::Error>;

    /// A source's format, shape and number of values.
    fn outline<T: Element>(source: Self::Source<'_, T>) -> (Format, Shape, usize);

    /// Prepares to look through an X of this type.
    fn detector<X: Element>(&self) -> Result<Self::Detector, Self::Error>;

    /// Lays out the pattern of a matrix whose type is a float of 16 bits or more.
    fn pack_pattern<T: Element>(&self, matrix: &Matrix<T>)
    -> Result<Self::Pattern<T>, Self::Error>;

    /// Enough for any sample of up to this width.
    fn pattern_scratch_bytes<T: Element>(pattern: &Self::Pattern<T>, width: usize) -> usize;

    /// Lays out a matrix whose type is a float of 16 bits or more, for aggregations.
    fn pack_rows<T: Element>(&self, csr: &Arc<Csr<T>>) -> Result<Self::Rows<T>, Self::Error>;

    /// Enough for any aggregation of up to this width.
    fn rows_scratch_bytes<T: Element>(rows: &Self::Rows<T>, width: usize) -> usize;

    /// Whether an X at this address is sure to need no copy in the scratch.
    #[inline]
    fn reads_in_place<X>(_: DenseLayout, _address: usize) -> bool {
        false
    }

    /// Enough for any product of up to this width with the transpose of a layout of this shape, or
    /// why it computes none.
    fn transposed_scratch_bytes<T: Element, X: Element>(
        &self,
        _: &Self::Layout<T, X>,
        _: Shape,
        _width: usize,
    ) -> Result<usize, KernelError> {
        Err(KernelError::no_transpose("a GPU"))
    }

    /// The matrix that a layout of this shape holds, if it [reads back](Self::READS_BACK).
    fn read_back<T: Element, X: Element>(
        _: &Self::Layout<T, X>,
        _: Shape,
    ) -> Option<Result<Csr<T>, Self::Error>> {
        None
    }

    /// For a layout that was packed for changing values, all its slots, padding included, as the
    /// integers that they hold, array by array. It gives none for one that takes values in the order of
    /// its source.
    #[allow(clippy::type_complexity)]
    fn read_slots<T: Element, X: Element>(
        &self,
        layout: &mut Self::Layout<T, X>,
    ) -> Result<Option<Vec<Vec<u32>>>, Self::Error>;

    /// Takes, for each of those slots, its place among `count` values. One past their end gets zero.
    fn slot_map(&self, sources: Vec<Vec<u32>>, count: usize) -> Result<Self::SlotMap, Self::Error>;

    /// All that a map has allocated.
    fn slot_map_footprint(map: &Self::SlotMap) -> Footprint;

    /// All that working memory has allocated.
    fn scratch_footprint(scratch: &Self::Scratch) -> Footprint;

    /// Allocates working memory.
    fn scratch(&self, bytes: usize) -> Result<Self::Scratch, Self::Error>;

    /// The size of working memory, if it is on this device.
    fn scratch_len(&self, scratch: &Self::Scratch) -> Result<usize, Self::Error>;

    /// Computes a product, or starts it.
    fn run_product<T: Element, X: Element>(
        &self,
        job: Checked<ProductJob<'_, '_, T, Self, X>>,
    ) -> Result<(), Self::Error>;

    /// Computes a sampled product, or starts it.
    fn run_sample<T: Element>(
        &self,
        job: Checked<SampleJob<'_, '_, T, Self>>,
    ) -> Result<(), Self::Error>;

    /// Computes an aggregation, or starts it.
    fn run_aggregation<T: Element>(
        &self,
        job: Checked<AggregationJob<'_, '_, T, Self>>,
    ) -> Result<(), Self::Error>;

    /// Replaces a layout's values, or starts to. It allocates nothing.
    fn write_values<T: Element, X: Element>(
        &self,
        job: Checked<ValuesJob<'_, T, Self, X>>,
    ) -> Result<(), Self::Error>;
}

/// A job that has passed its checks. Only this crate makes one, so unsafe code can rely on that.
pub struct Checked<J>(pub(crate) J);

impl<J> Checked<J> {
    /// The job.
    pub fn into_inner(self) -> J {
        self.0
    }
}

/// The sizes of a matrix that has been laid out.
pub trait Layout: Send + Sync + 'static {
    /// The bytes of the matrix that one pass of `kernel` reads.
    fn bytes(&self, kernel: Kernel) -> usize;

    /// Enough for any of its kernels and any operands of up to this width.
    /// It must not depend on the values, since workspaces outlive them.
    fn scratch_bytes(&self, width: usize) -> usize;

    /// The same, for an X that the back end [reads in place](Executor::reads_in_place).
    fn scratch_bytes_in_place(&self, width: usize) -> usize {
        self.scratch_bytes(width)
    }

    /// All that it has allocated.
    fn footprint(&self) -> Footprint;
}

/// Allocated bytes, as the allocators see them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Footprint {
    pub host: usize,
    pub device: usize,
}

impl Footprint {
    /// Bytes on the host alone.
    pub fn on_host(host: usize) -> Self {
        Self { host, device: 0 }
    }
}

impl Add for Footprint {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { host: self.host + other.host, device: self.device + other.device }
    }
}

impl Sum for Footprint {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), Add::add)
    }
}

/// What a matrix is laid out for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Purpose<'a> {
    /// The kernels that will read it.
    pub kernels: &'a [Kernel],
    /// Whether new values will be written into it. Its arrangement must then depend on the pattern alone.
    pub changing_values: bool,
}

/// Lays a matrix out for some kernels.
pub type Pack<T, B, X = T> =
    for<'a> fn(
        &B,
        <B as Executor>::Source<'a, T>,
        Purpose<'_>,
    ) -> Result<Box<<B as Executor>::Layout<T, X>>, <B as Executor>::Error>;

/// A [`Pack`] for each element type. Kernels that name the same one share a copy of the matrix.
pub type Packer<B> = PerType<Packing<B>>;

/// The signature of a back end's packers.
pub struct Packing<B>(PhantomData<B>);

impl<B: Executor> Signature for Packing<B> {
    type For<T: Element, X: Element> = Pack<T, B, X>;
}
