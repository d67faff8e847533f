//! The block-sparse kernels, and the sampled product.

#[cfg(feature = "cuda")]
mod device;
#[cfg_attr(not(feature = "cuda"), allow(dead_code))]
#[forbid(unsafe_code)]
mod layout;

use sparse_format::internal::Packer;
use sparse_format::{Dtype, Format};

#[cfg(feature = "cuda")]
pub use self::device::CudaSampler;
#[cfg(feature = "cuda")]
pub(crate) use self::device::{Access, nearest_layout, prepare};
use crate::catalogue::{Entry, Kind, packer};

pub(crate) const GROUPED_DTYPES: &[Dtype] = &[Dtype::F32, Dtype::F16, Dtype::Bf16];
pub(crate) const NARROW_DTYPES: &[Dtype] = &[Dtype::F16, Dtype::Bf16];

static PACKER: Packer = packer!(|cuda, Bsr(matrix), kernels| prepare(cuda, matrix, kernels));

pub(crate) static KERNELS: &[Entry] = &[
    grouped("bsr-grouped-4", 4),
    grouped("bsr-grouped-8", 8),
    grouped("bsr-grouped-16", 16),
    grouped("bsr-grouped-32", 32),
    grouped("bsr-grouped-64", 64),
    narrow("bsr-narrow-4", 4),
    narrow("bsr-narrow-8", 8),
    narrow("bsr-narrow-16", 16),
    narrow("bsr-narrow-32", 32),
    narrow("bsr-narrow-64", 64),
    spmv("bsr-spmv-2", 2),
    spmv("bsr-spmv-3", 3),
    spmv("bsr-spmv-4", 4),
    spmv("bsr-spmv-6", 6),
    Entry {
        any_block: true,
        ..entry("bsr-general", 3, Kind::GeneralBlocks, "this kernel takes any block size and type")
    },
];

const fn entry(name: &'static str, block: usize, kind: Kind, merit: &'static str) -> Entry {
    Entry::new(name, Format::Bsr(block), kind, &PACKER, merit)
}

const fn grouped(name: &'static str, block: usize) -> Entry {
    let merit = "block rows share tiles of X in shared memory";
    Entry { dtypes: GROUPED_DTYPES, ..entry(name, block, Kind::GroupedBlocks, merit) }
}

const fn narrow(name: &'static str, block: usize) -> Entry {
    let merit = "its values stream past a few columns of X at a time";
    Entry { dtypes: NARROW_DTYPES, ..entry(name, block, Kind::Narrow, merit) }
}

const fn spmv(name: &'static str, block: usize) -> Entry {
    entry(name, block, Kind::BlockSpmv, "one index serves a whole block")
}
