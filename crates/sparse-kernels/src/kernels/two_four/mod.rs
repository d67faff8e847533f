//! The 2:4 kernels. All read one packing of the matrix, which is made on the device.

mod cost;
mod geometry;
#[cfg(feature = "cuda")]
pub(super) mod launch;
#[forbid(unsafe_code)]
mod pack;

use sparse_format::Dtype::{Bf16, E4m3, F16, F32, F64, I8};
use sparse_format::backend::{Entry, Profile};
use sparse_format::{Dtype, Format};

use self::geometry::{MMA_128X64, MMA_128X128, MMA_256X128, Method};
use super::{MIXED, Variant, entry};
use crate::DeviceInfo;
use crate::cost::Load;

const HALVES: &[Dtype] = &[F16, Bf16];

pub(super) static KERNELS: &[Entry<Method>] = &[
    two_four("2:4-narrow", Method::Narrow, Dtype::ALL).mixing(MIXED),
    two_four("2:4-fma", Method::Fma, &[F64, F32]).mixing(MIXED).against(&[F32]),
    two_four("2:4-mma-128x64", MMA_128X64, &[F16, Bf16, I8, E4m3]).mixing(&[I8]).against(HALVES),
    two_four("2:4-mma-128x128", MMA_128X128, &[F16, Bf16, I8, E4m3]).mixing(&[I8]).against(HALVES),
    two_four("2:4-mma-256x128", MMA_256X128, HALVES),
];

const fn two_four(name: &'static str, method: Method, dtypes: &'static [Dtype]) -> Entry<Method> {
    let merit = match method {
        Method::Narrow => "its values stream past a few columns of X at a time",
        Method::Fma => "sparse tensor cores do not take this type",
        Method::Mma { .. } => "tiles of it run on sparse tensor cores",
    };
    entry(name, Format::TwoFour, method, merit).taking(dtypes)
}

impl Variant for Method {
    #[cfg(feature = "cuda")]
    fn packer(&self) -> &'static super::launch::Packer {
        &launch::PACKER
    }

    fn load(&self, profile: &Profile<'_>, device: &DeviceInfo) -> Load {
        cost::count(*self, profile).load(profile, device)
    }

    fn runs_on(&self, device: &DeviceInfo) -> bool {
        let fits = |&bytes: &u32| bytes as usize <= device.shared_memory_per_block();
        if let Self::Mma { shared_bytes, .. } = self { shared_bytes.iter().all(fits) } else { true }
    }
}
