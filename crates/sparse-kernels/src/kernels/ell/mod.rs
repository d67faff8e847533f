//! ELL, and HYB, which is ELL with a list of the entries that overflow it.

mod cost;
#[cfg(feature = "cuda")]
mod launch;
#[forbid(unsafe_code)]
mod pack;

use sparse_format::Format;
use sparse_format::backend::{Entry, Profile};

use super::common::cost::widened;
use super::{MIXED, Variant, entry};
use crate::DeviceInfo;
use crate::cost::Load;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Method {
    Ell,
    Hyb,
}

const OVERFLOWS: &str = "{rows}, and those past the median overflow into a list";

pub(super) static KERNELS: &[Entry<Method>] = &[
    entry("ell-thread", Format::Ell, Method::Ell, "{rows}, and each is padded to the longest")
        .mixing(MIXED),
    entry("hyb-segmented", Format::Hyb, Method::Hyb, OVERFLOWS).mixing(MIXED),
];

impl Variant for Method {
    #[cfg(feature = "cuda")]
    fn packer(&self) -> &'static super::launch::Packer {
        if *self == Self::Ell { &launch::ELL } else { &launch::HYB }
    }

    fn load(&self, profile: &Profile<'_>, device: &DeviceInfo) -> Load {
        let profile = &widened(profile);
        cost::count(*self, profile).load(profile, device)
    }
}
