//! The list of kernels.

use std::fmt;

use sparse_format::{Dtype, Format};
use tile_layout::DenseLayout;

use crate::{DeviceInfo, blocks, hopper, two_four, unstructured};

/// A CUDA kernel. The [crate documentation](crate#kernels) says what each one suits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Kernel {
    pub(crate) name: &'static str,
    pub(crate) format: Format,
    /// Whether it takes blocks of any size, of which `format` gives one.
    pub(crate) any_block: bool,
    pub(crate) dtypes: &'static [Dtype],
    pub(crate) method: Method,
    /// What a block needs, where that is more than some supported cards have.
    pub(crate) large_shared_bytes: usize,
}

/// Which host code lays the matrix out and launches the kernel. Kernels of one method share it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Method {
    Unstructured(unstructured::Packing),
    TwoFour,
    Blocks,
    Hopper,
}

impl Kernel {
    /// A kernel for one format and every float of 16 bits or more.
    pub(crate) const fn new(name: &'static str, format: Format, method: Method) -> Self {
        Self {
            name,
            format,
            any_block: false,
            dtypes: Dtype::FLOATS,
            method,
            large_shared_bytes: 0,
        }
    }

    /// Every kernel.
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        [unstructured::KERNELS, two_four::KERNELS, blocks::KERNELS, hopper::KERNELS]
            .into_iter()
            .flatten()
            .copied()
    }

    /// The kernel's name, which may change between releases.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// The format in which it keeps its matrix. One that takes any block size gives one of them.
    pub fn format(self) -> Format {
        self.format
    }

    /// Whether a device has the instructions and the shared memory that it needs.
    ///
    /// The `wgmma` kernels need compute capability 9.0, and a build that includes `sm_90a`.
    pub fn runs_on(self, device: &DeviceInfo) -> bool {
        match self.method {
            Method::Hopper => hopper::run_on(device),
            _ => self.large_shared_bytes <= device.shared_memory_per_block(),
        }
    }

    /// Whether it may be chosen unasked. The `wgmma` kernels may not until they have passed their
    /// tests on a card.
    pub fn is_proven(self) -> bool {
        self.method != Method::Hopper || hopper::ARE_PROVEN
    }

    /// Whether it can address an X of this type and layout whose first element is at `address`.
    ///
    /// Only the `wgmma` kernels have limits. X's columns, or for 16-bit types its rows, must be
    /// contiguous, must not overlap, and must each start at a multiple of 16 bytes.
    pub fn takes(self, dtype: Dtype, x: DenseLayout, address: usize) -> bool {
        self.method != Method::Hopper || hopper::can_address(dtype, x, address)
    }

    /// Whether it runs on this format and element type.
    pub fn supports(self, format: Format, dtype: Dtype) -> bool {
        let takes_format =
            format == self.format || (self.any_block && matches!(format, Format::Bsr(_)));
        takes_format && self.dtypes.contains(&dtype)
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name)
    }
}
