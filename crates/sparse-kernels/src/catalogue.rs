//! The list of kernels.

use sparse_format::{Kernel, internal};

use crate::{blocks, hopper, two_four, unstructured};

pub(crate) type Entry = internal::Entry<Kind>;

/// How a kernel works. The cost model has an estimate for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Kind {
    /// This many threads to each row of CSR.
    CsrLanes(u32),
    CsrMerge,
    CsrWide,
    CsrStaged,
    Sell,
    Ell,
    Hyb,
    Csr5,
    BlockSpmv,
    /// Blocks or 2:4, streamed past a few columns of X.
    Narrow,
    GroupedBlocks,
    GeneralBlocks,
    TwoFourFma,
    /// A block computes a `tile` of Y's rows and columns. `large_shared_bytes` is what it needs,
    /// where that is more than some supported cards have.
    TwoFourMma {
        tile: (usize, usize),
        large_shared_bytes: usize,
    },
    /// `cluster` blocks, with tiles one above the other, share X.
    Wgmma {
        tile: (usize, usize),
        cluster: usize,
        has_a_in_registers: bool,
    },
}

impl internal::KernelKind for Kind {
    /// `docs/gpu.md` says when to set it. The `wgmma` kernels have a flag of their own.
    const IS_PROVEN: bool = false;
}

impl Kind {
    /// The kind of one of this crate's kernels.
    pub fn of(kernel: Kernel) -> Self {
        internal::kind(kernel).expect("the kernel is CUDA's")
    }
}

/// Makes a [`Packer`](internal::Packer) of an expression that gives a boxed `Prepared`, for the
/// listed element types or else for the floats. It sees the matrix as one variant of `Source`, and
/// the kernels to prepare for. Without the `cuda` feature the packer is empty.
macro_rules! packer {
    (|$cuda:ident, $format:ident($matrix:ident), $kernels:pat_param| $body:expr) => {
        $crate::catalogue::packer!(
            f64, f32, sparse_format::f16, sparse_format::bf16
                => |$cuda, $format($matrix), $kernels| $body
        )
    };
    ($($type:ty),* => |$cuda:ident, $format:ident($matrix:ident), $kernels:pat_param| $body:expr) => {
        sparse_format::internal::Packer(&[$(
            #[cfg(feature = "cuda")]
            &((|$cuda, source, $kernels| match source {
                $crate::cuda::Source::$format($matrix) => $body,
                _ => unreachable!("`Layouts` gives this packer no other format"),
            }) as $crate::cuda::Pack<$type>)
        ),*])
    };
}
pub(crate) use packer;

/// Every kernel for CUDA. The [crate documentation](crate#kernels) says what each one suits, and
/// [`DeviceInfo::runs`](crate::DeviceInfo::runs) whether a GPU has what it needs.
pub fn kernels() -> impl Iterator<Item = Kernel> + Clone {
    [unstructured::KERNELS, two_four::KERNELS, blocks::KERNELS, hopper::KERNELS]
        .into_iter()
        .flatten()
        .map(Entry::kernel)
}
