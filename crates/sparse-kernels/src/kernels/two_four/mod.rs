//! The 2:4 kernels. All but the native ones read one packing of the matrix, which is made on the device.

mod cost;
mod geometry;
#[cfg(feature = "cuda")]
pub(super) mod launch;
#[forbid(unsafe_code)]
mod pack;
pub(super) mod stream;

use sparse_format::Dtype::{Bf16, E4m3, F16, F32, F64, I8};
use sparse_format::backend::{Entry, Profile};
use sparse_format::{Dtype, Format};

use self::Kind::{Narrow, Tiled};
use self::geometry::{MMA_8_WARPS, MMA_128X64, MMA_128X128, MMA_256X128, Method};
use super::{MIXED, Variant, entry};
use crate::DeviceInfo;
use crate::cost::Load;

const HALVES: &[Dtype] = &[F16, Bf16];

#[derive(Clone, Copy)]
pub(super) struct Form {
    kind: Kind,
    /// Whether it hands `e4m3` to the tensor cores as it is. The matrix then lies as one of `i8` does.
    is_native: bool,
}

#[derive(Clone, Copy)]
enum Kind {
    Narrow,
    Tiled(Method),
}

pub(super) static KERNELS: &[Entry<Form>] = &[
    two_four("2:4-narrow", Narrow, Dtype::ALL).mixing(MIXED),
    two_four("2:4-fma", Tiled(Method::Fma), &[F64, F32]).mixing(MIXED).against(&[F32]),
    two_four("2:4-mma-128x64", Tiled(MMA_128X64), &[F16, Bf16, I8, E4m3])
        .mixing(&[I8])
        .against(HALVES),
    two_four("2:4-mma-128x128", Tiled(MMA_128X128), &[F16, Bf16, I8, E4m3])
        .mixing(&[I8])
        .against(HALVES),
    two_four("2:4-mma-256x128", Tiled(MMA_256X128), HALVES),
    two_four("2:4-mma-128x128-8warps", Tiled(MMA_8_WARPS), &[F16, Bf16, I8])
        .mixing(&[I8])
        .against(HALVES),
    native("2:4-native-narrow", Narrow),
    native("2:4-native-128x128", Tiled(MMA_8_WARPS)),
];

const fn two_four(name: &'static str, kind: Kind, dtypes: &'static [Dtype]) -> Entry<Form> {
    let merit = match kind {
        Narrow => "its values stream past a few columns of X at a time",
        Tiled(Method::Fma) => "sparse tensor cores do not take this type",
        Tiled(Method::Mma { .. }) => "tiles of it run on sparse tensor cores",
    };
    entry(name, Format::TwoFour, Form { kind, is_native: false }, merit).taking(dtypes)
}

const fn native(name: &'static str, kind: Kind) -> Entry<Form> {
    let mut entry = two_four(name, kind, &[E4m3]);
    entry.variant.is_native = true;
    entry.description.has_short_sums = true;
    entry
}

impl Form {
    /// The type whose layout and tiles it has for this one.
    fn lies_as(self, dtype: Dtype) -> Dtype {
        if self.is_native { I8 } else { dtype }
    }
}

impl Variant for Form {
    #[cfg(feature = "cuda")]
    fn packer(&self) -> &'static super::launch::Packer {
        if self.is_native { &launch::NATIVE_PACKER } else { &launch::PACKER }
    }

    fn copy(&self) -> &'static str {
        if self.is_native { "native" } else { "" }
    }

    fn load(&self, profile: &Profile<'_>, device: &DeviceInfo) -> Load {
        cost::load(*self, profile, device)
    }

    fn runs_on(&self, device: &DeviceInfo) -> bool {
        let fits = |&bytes: &u32| bytes as usize <= device.shared_memory_per_block();
        match self.kind {
            _ if self.is_native => device.compute_capability() >= (8, 9),
            Tiled(Method::Mma { shared_bytes, .. }) => shared_bytes.iter().all(fits),
            _ => true,
        }
    }
}
