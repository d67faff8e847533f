//! A nearly full matrix, as blocks filled out with zeros. The block kernels do the work.

#[cfg(feature = "cuda")]
mod launch;

use sparse_format::Format;
use sparse_format::backend::{Entry, Profile};

use super::blocks::{self, Method};
use super::{Variant, entry};
use crate::DeviceInfo;
use crate::cost::Load;

const BLOCK: usize = 64;

#[derive(Clone, Copy)]
pub(super) struct Dense(Method);

pub(super) static KERNELS: &[Entry<Dense>] = &[
    dense("dense-narrow", Method::Narrow),
    dense("dense-grouped", Method::Grouped),
    dense("dense-general", Method::General),
];

const fn dense(name: &'static str, method: Method) -> Entry<Dense> {
    let merit = "{fill}, and the block kernel multiplies them all";
    entry(name, Format::Dense, Dense(method), merit)
        .taking(method.dtypes())
        .mixing(method.mixed_dtypes())
}

impl Variant for Dense {
    #[cfg(feature = "cuda")]
    fn packer(&self) -> &'static super::launch::Packer {
        &launch::PACKER
    }

    fn copy(&self) -> &'static str {
        self.0.copy()
    }

    fn load(&self, profile: &Profile<'_>, device: &DeviceInfo) -> Load {
        blocks::cost::load(self.0, BLOCK, profile, device)
    }
}
