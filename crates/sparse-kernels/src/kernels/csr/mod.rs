//! Plain CSR, against a vector or a wide X.

mod cost;
mod geometry;
#[cfg(feature = "cuda")]
pub(super) mod launch;
#[forbid(unsafe_code)]
mod pack;

use sparse_format::Format;
use sparse_format::backend::{Entry, Profile};

use super::common::cost::widened;
use super::{MIXED, Variant, entry};
use crate::DeviceInfo;
use crate::cost::Load;

#[derive(Clone, Copy)]
pub(super) enum Method {
    /// This many threads to each row.
    Lanes(u32),
    Merge,
    Wide,
    Staged,
}

const BY_VECTORS: &str = "each entry scales a whole vector of X";

pub(super) static KERNELS: &[Entry<Method>] = &[
    csr("csr-thread", Method::Lanes(1), "{rows}, and each gets one thread"),
    csr("csr-lanes-2", Method::Lanes(2), "{rows}, and each gets 2 threads"),
    csr("csr-lanes-4", Method::Lanes(4), "{rows}, and each gets 4 threads"),
    csr("csr-lanes-8", Method::Lanes(8), "{rows}, and each gets 8 threads"),
    csr("csr-lanes-16", Method::Lanes(16), "{rows}, and each gets 16 threads"),
    csr("csr-warp", Method::Lanes(32), "{rows}, and each gets 32 threads"),
    csr("csr-merge", Method::Merge, "{rows}, and work is shared out by entries"),
    csr("csr-wide", Method::Wide, BY_VECTORS),
    csr("csr-wide-staged", Method::Staged, BY_VECTORS),
];

const fn csr(name: &'static str, method: Method, merit: &'static str) -> Entry<Method> {
    entry(name, Format::Csr, method, merit).mixing(MIXED)
}

impl Variant for Method {
    #[cfg(feature = "cuda")]
    fn packer(&self) -> &'static super::launch::Packer {
        if matches!(self, Self::Staged) { &launch::STAGED } else { &launch::SHARED }
    }

    fn copy(&self) -> &'static str {
        if matches!(self, Self::Staged) { "panels" } else { "" }
    }

    fn load(&self, profile: &Profile<'_>, device: &DeviceInfo) -> Load {
        cost::load(*self, &widened(profile), device)
    }
}
