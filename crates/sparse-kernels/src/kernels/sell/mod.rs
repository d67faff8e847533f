//! Sliced ELL, with a thread to each row. ELL and CSR5 borrow the layout of its slices.

mod cost;
#[cfg(feature = "cuda")]
mod launch;
#[forbid(unsafe_code)]
pub(super) mod pack;

use sparse_format::Format;
use sparse_format::backend::{Entry, Profile};

use super::common::cost::widened;
use super::{MIXED, Variant, entry};
use crate::DeviceInfo;
use crate::cost::Load;

pub(super) struct Sell;

pub(super) static KERNELS: &[Entry<Sell>] =
    &[entry("sell-32", Format::Sell, Sell, "{rows}, and a thread to each reads adjacent words")
        .mixing(MIXED)];

impl Variant for Sell {
    #[cfg(feature = "cuda")]
    fn packer(&self) -> &'static super::launch::Packer {
        &launch::PACKER
    }

    fn load(&self, profile: &Profile<'_>, device: &DeviceInfo) -> Load {
        cost::load(&widened(profile), device)
    }
}
