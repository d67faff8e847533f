//! Square blocks, on tensor cores and on CUDA cores.

pub(super) mod cost;
mod geometry;
#[cfg(feature = "cuda")]
pub(super) mod launch;
#[forbid(unsafe_code)]
pub(super) mod pack;

use sparse_format::backend::{Entry, Profile};
use sparse_format::{Dtype, Format};

use super::{MIXED, Variant, entry};
use crate::DeviceInfo;
use crate::cost::Load;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Method {
    Grouped,
    Narrow,
    Spmv,
    General,
}

impl Method {
    pub const fn dtypes(self) -> &'static [Dtype] {
        match self {
            Self::Grouped | Self::Narrow => &[Dtype::F32, Dtype::F16, Dtype::Bf16],
            Self::Spmv | Self::General => Dtype::FLOATS,
        }
    }

    /// The narrow and the grouped kernels read one copy of the values, and each other kernel its own.
    pub const fn copy(self) -> &'static str {
        match self {
            Self::Grouped | Self::Narrow => "pieces",
            Self::Spmv => "steps",
            Self::General => "blocks",
        }
    }

    pub const fn mixed_dtypes(self) -> &'static [Dtype] {
        match self {
            Self::Grouped | Self::Narrow => &[],
            Self::Spmv | Self::General => MIXED,
        }
    }
}

pub(super) static KERNELS: &[Entry<Method>] = &[
    bsr("bsr-grouped-4", Method::Grouped, 4),
    bsr("bsr-grouped-8", Method::Grouped, 8),
    bsr("bsr-grouped-16", Method::Grouped, 16),
    bsr("bsr-grouped-32", Method::Grouped, 32),
    bsr("bsr-grouped-64", Method::Grouped, 64),
    bsr("bsr-narrow-4", Method::Narrow, 4),
    bsr("bsr-narrow-8", Method::Narrow, 8),
    bsr("bsr-narrow-16", Method::Narrow, 16),
    bsr("bsr-narrow-32", Method::Narrow, 32),
    bsr("bsr-narrow-64", Method::Narrow, 64),
    bsr("bsr-spmv-2", Method::Spmv, 2),
    bsr("bsr-spmv-3", Method::Spmv, 3),
    bsr("bsr-spmv-4", Method::Spmv, 4),
    bsr("bsr-spmv-6", Method::Spmv, 6),
    bsr("bsr-general", Method::General, 3).of_any_block(),
];

const fn bsr(name: &'static str, method: Method, block: usize) -> Entry<Method> {
    let merit = match method {
        Method::Grouped => "block rows share tiles of X in shared memory",
        Method::Narrow => "its values stream past a few columns of X at a time",
        Method::Spmv => "one index serves a whole block",
        Method::General => "this kernel takes any block size and type",
    };
    entry(name, Format::Bsr(block), method, merit)
        .taking(method.dtypes())
        .mixing(method.mixed_dtypes())
}

impl Variant for Method {
    #[cfg(feature = "cuda")]
    fn packer(&self) -> &'static super::launch::Packer {
        &launch::PACKER
    }

    fn copy(&self) -> &'static str {
        Method::copy(*self)
    }

    fn load(&self, profile: &Profile<'_>, device: &DeviceInfo) -> Load {
        let Format::Bsr(block) = profile.format else {
            unreachable!("its kernels take only blocks")
        };
        cost::load(*self, block, profile, device)
    }
}
