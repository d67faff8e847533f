//! The list of kernels whose formats are packed from CSR.

#[cfg(feature = "cuda")]
pub(crate) mod rows;

use sparse_format::internal::Packer;
use sparse_format::{Dtype, Format};

use crate::blocks;
use crate::catalogue::{Entry, Kind, packer};
#[cfg(feature = "cuda")]
use crate::cuda::spmv::{self, Csr5, Ell, InBatches, Sell, SharedCsr, Staged};

static CSR: Packer =
    packer!(|cuda, Csr(matrix), kernels| Ok(Box::new(SharedCsr::new(cuda, matrix, kernels)?)));
static DENSE: Packer =
    packer!(|cuda, Csr(matrix), kernels| spmv::prepare_dense(cuda, matrix, kernels));

const BY_ENTRIES: &str = "{rows}, and work is shared out by entries";
const BY_VECTORS: &str = "each entry scales a whole vector of X";

pub(crate) static KERNELS: &[Entry] = &[
    csr("csr-thread", Kind::CsrLanes(1), "{rows}, and each gets one thread"),
    csr("csr-lanes-2", Kind::CsrLanes(2), "{rows}, and each gets 2 threads"),
    csr("csr-lanes-4", Kind::CsrLanes(4), "{rows}, and each gets 4 threads"),
    csr("csr-lanes-8", Kind::CsrLanes(8), "{rows}, and each gets 8 threads"),
    csr("csr-lanes-16", Kind::CsrLanes(16), "{rows}, and each gets 16 threads"),
    csr("csr-warp", Kind::CsrLanes(32), "{rows}, and each gets 32 threads"),
    csr("csr-merge", Kind::CsrMerge, BY_ENTRIES),
    csr("csr-wide", Kind::CsrWide, BY_VECTORS),
    Entry::new(
        "csr-wide-staged",
        Format::Csr,
        Kind::CsrStaged,
        &packer!(|cuda, Csr(matrix), _| Ok(Box::new(Staged::new(cuda, matrix)?))),
        BY_VECTORS,
    ),
    Entry::new(
        "sell-32",
        Format::Sell,
        Kind::Sell,
        &packer!(|cuda, Csr(matrix), own| Sell::new(cuda, matrix, own[0]).map(InBatches::boxed)),
        "{rows}, and a thread to each reads adjacent words",
    ),
    Entry::new(
        "ell-thread",
        Format::Ell,
        Kind::Ell,
        &packer!(|cuda, Csr(matrix), _| Ell::new(cuda, matrix).map(InBatches::boxed)),
        "{rows}, and each is padded to the longest",
    ),
    Entry::new(
        "hyb-segmented",
        Format::Hyb,
        Kind::Hyb,
        &packer!(|cuda, Csr(matrix), _| Ell::with_overflow(cuda, matrix).map(InBatches::boxed)),
        "{rows}, and those past the median overflow into a list",
    ),
    Entry::new(
        "csr5-32x8",
        Format::Csr5,
        Kind::Csr5,
        &packer!(|cuda, Csr(matrix), _| Csr5::new(cuda, matrix).map(InBatches::boxed)),
        BY_ENTRIES,
    ),
    dense("dense-narrow", Kind::Narrow, blocks::NARROW_DTYPES),
    dense("dense-grouped", Kind::GroupedBlocks, blocks::GROUPED_DTYPES),
    dense("dense-general", Kind::GeneralBlocks, Dtype::FLOATS),
];

const fn csr(name: &'static str, kind: Kind, merit: &'static str) -> Entry {
    Entry::new(name, Format::Csr, kind, &CSR, merit)
}

/// The block kernel of this kind does the work.
const fn dense(name: &'static str, kind: Kind, dtypes: &'static [Dtype]) -> Entry {
    let merit = "{fill}, and the block kernel multiplies them all";
    Entry { dtypes, ..Entry::new(name, Format::Dense, kind, &DENSE, merit) }
}
