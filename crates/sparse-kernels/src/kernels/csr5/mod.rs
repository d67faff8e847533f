//! CSR5, with a warp to each tile of entries.

#[cfg(feature = "cuda")]
mod launch;
#[forbid(unsafe_code)]
mod pack;

use sparse_format::Format;
use sparse_format::backend::{Entry, Profile};

use super::common::cost::{ByColumn, widened};
use super::common::pack::segments::DEPTH;
use super::{MIXED, Variant, entry};
use crate::DeviceInfo;
use crate::cost::Load;

pub(super) struct Csr5;

pub(super) static KERNELS: &[Entry<Csr5>] =
    &[entry("csr5-32x8", Format::Csr5, Csr5, "{rows}, and work is shared out by entries")
        .mixing(MIXED)];

impl Variant for Csr5 {
    #[cfg(feature = "cuda")]
    fn packer(&self) -> &'static super::launch::Packer {
        &launch::PACKER
    }

    fn load(&self, profile: &Profile<'_>, device: &DeviceInfo) -> Load {
        ByColumn::by_entries(profile, DEPTH, 1.3).load(&widened(profile), device)
    }
}
