//! What each back end implements.

use std::fmt::Debug;
use std::marker::PhantomData;

use tile_layout::Space;

use super::{PerType, ProductJob, SampleJob, Signature, ValuesJob};
use crate::{Element, Format, FormatError, Kernel, KernelError, Matrix, OperandError, Shape};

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

    /// Replaces the values of every layout, or starts to.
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
}

/// Lays a matrix out for some kernels.
pub type Pack<T, B, X = T> =
    for<'a> fn(
        &B,
        <B as Executor>::Source<'a, T>,
        &[Kernel],
    ) -> Result<Box<<B as Executor>::Layout<T, X>>, <B as Executor>::Error>;

/// A [`Pack`] for each element type. Kernels that name the same one share a copy of the matrix.
pub type Packer<B> = PerType<Packing<B>>;

/// The signature of a back end's packers.
pub struct Packing<B>(PhantomData<B>);

impl<B: Executor> Signature for Packing<B> {
    type For<T: Element, X: Element> = Pack<T, B, X>;
}
