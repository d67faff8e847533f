//! A kernel of any back end.

use std::fmt;
use std::hash::{Hash, Hasher};

use tile_layout::DenseLayout;

use crate::backend::Description;
use crate::{Dtype, Format};

/// One way to multiply, from a back end's catalogue. Two back ends' kernels are never equal, though
/// they may share a name.
#[derive(Clone, Copy)]
pub struct Kernel(pub(crate) &'static Description);

impl Kernel {
    /// The name, which may change between releases.
    pub fn name(self) -> &'static str {
        self.0.name
    }

    /// The format in which it keeps its matrix. One that takes any block size gives one of them.
    pub fn format(self) -> Format {
        self.0.format
    }

    /// Whether it runs on this format, with a matrix and an X of this type.
    pub fn supports(self, format: Format, dtype: Dtype) -> bool {
        self.supports_mixed(format, dtype, dtype)
    }

    /// Whether it runs on this format, with a matrix of `dtype` and an X of `input`.
    pub fn supports_mixed(self, format: Format, dtype: Dtype, input: Dtype) -> bool {
        let takes_format =
            format == self.0.format || (self.0.any_block && matches!(format, Format::Bsr(_)));
        let dtypes = if input == dtype { self.0.dtypes } else { self.0.mixed_dtypes };
        let takes_input = input == dtype || self.0.mixed_inputs.contains(&input);
        takes_format && takes_input && dtype.takes(input) && dtypes.contains(&dtype)
    }

    /// Whether it can read an X of this type and layout whose first element is at `address`.
    ///
    /// At present only CUDA's `wgmma` kernels have limits. X's columns, or for 16-bit types its rows,
    /// must be contiguous, must not overlap, and must each start at a multiple of 16 bytes.
    pub fn takes(self, dtype: Dtype, x: DenseLayout, address: usize) -> bool {
        self.0.takes_only.is_none_or(|takes| takes(dtype, x, address))
    }

    /// Whether it has passed its tests on real hardware. At present the CPU's kernels have, on
    /// x86-64 with AVX2 or SSE2, and no CUDA kernel has. To skip the kernels that are risky to run, use
    /// [`may_hang`](Self::may_hang).
    pub fn is_proven(self) -> bool {
        self.0.is_proven
    }

    /// Whether it might hang a card, so that a plan uses it only on request. At present the `wgmma`
    /// kernels might: their threads wait for each other in ways that no card has yet run.
    pub fn may_hang(self) -> bool {
        self.0.may_hang
    }
}

impl PartialEq for Kernel {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.name.hash(state);
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0.name)
    }
}

/// What back ends raise. It is not API.
#[doc(hidden)]
impl KernelError {
    pub fn foreign(kernel: Kernel) -> Self {
        Self::Foreign { kernel: kernel.name() }
    }

    pub fn needs_plan(dtype: Dtype) -> Self {
        if dtype.is_complex() { Self::NoComplex {} } else { Self::NeedsPlan { dtype } }
    }

    pub fn no_complex() -> Self {
        Self::NoComplex {}
    }

    pub fn no_transpose(what: &'static str) -> Self {
        Self::NoTranspose { what }
    }
}

/// Why a matrix could not be laid out for a kernel, or used as it was asked to be.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum KernelError {
    #[error("the kernel {kernel} belongs to another back end")]
    #[non_exhaustive]
    Foreign { kernel: &'static str },
    #[error("the kernel {kernel} does not take a {format} matrix of {dtype}")]
    #[non_exhaustive]
    WrongMatrix { kernel: &'static str, format: Format, dtype: Dtype },
    #[error(
        "the kernel {kernel} does not multiply a {format} matrix of {dtype} by an X of {input}"
    )]
    #[non_exhaustive]
    WrongInput { kernel: &'static str, format: Format, dtype: Dtype, input: Dtype },
    #[error("the matrix was not laid out for the kernel {kernel}")]
    #[non_exhaustive]
    NotPrepared { kernel: &'static str },
    #[error("no kernel samples a product in {dtype}; use a float of 16 bits or more")]
    #[non_exhaustive]
    NoSampler { dtype: Dtype },
    #[error("no kernel aggregates in {dtype}; use a float of 16 bits or more")]
    #[non_exhaustive]
    NoAggregator { dtype: Dtype },
    #[error("complex elements need the `complex` feature of sparse-dispatch")]
    #[non_exhaustive]
    NoComplex {},
    #[error("a single product takes floats of 16 bits or more; for {dtype}, make a plan")]
    #[non_exhaustive]
    NeedsPlan { dtype: Dtype },
    #[error(
        "{what} multiplies by the transpose only through a copy; \
         plan with `expected_transposed_runs`, or hand over the transpose"
    )]
    #[non_exhaustive]
    NoTranspose { what: &'static str },
    #[error(
        "only a block, 2:4 or bitmap matrix without a mask takes new values; make this one anew"
    )]
    #[non_exhaustive]
    FixedValues {},
    #[error(
        "the matrix's {count} values were given in another order than the sorted one, so an array of them could be in either; \
         use `matrix.with_values(matrix.values().to_vec())?` in its place, and keep to the order of `values()`"
    )]
    #[non_exhaustive]
    AmbiguousValueOrder { count: usize },
}
