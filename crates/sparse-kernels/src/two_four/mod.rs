//! The 2:4 kernels. All read one packing of the matrix, which is made on the device.

#[cfg(feature = "cuda")]
mod access;
#[cfg(feature = "cuda")]
mod layouts;
#[cfg(feature = "cuda")]
mod packed;
#[cfg(feature = "cuda")]
mod product;
#[cfg(feature = "cuda")]
mod pruned;
#[cfg(feature = "cuda")]
mod tiling;

use sparse_format::Dtype::{Bf16, E4m3, F16, F32, F64, I8};
use sparse_format::internal::Packer;
use sparse_format::{Dtype, Format};

#[cfg(feature = "cuda")]
pub use self::pruned::DeviceTwoFour;
use crate::catalogue::{Entry, Kind, packer};

const MMA_128X64: Kind = Kind::TwoFourMma { tile: (128, 64), large_shared_bytes: 0 };
const MMA_128X128: Kind = Kind::TwoFourMma { tile: (128, 128), large_shared_bytes: 0 };
const MMA_256X128: Kind = Kind::TwoFourMma { tile: (256, 128), large_shared_bytes: 138 << 10 };

static PACKER: Packer = packer!(
    f64, f32, sparse_format::f16, sparse_format::bf16, i8, sparse_format::E4m3
        => |cuda, TwoFour(matrix), own| Ok(Box::new(product::Products::new(cuda, matrix, own)?))
);

const STREAMS: &str = "its values stream past a few columns of X at a time";
const NO_TENSOR_CORES: &str = "sparse tensor cores do not take this type";
const TILES: &str = "tiles of it run on sparse tensor cores";

pub(crate) static KERNELS: &[Entry] = &[
    entry("2:4-narrow", Kind::Narrow, Dtype::ALL, STREAMS),
    entry("2:4-fma", Kind::TwoFourFma, &[F64, F32], NO_TENSOR_CORES),
    entry("2:4-mma-128x64", MMA_128X64, &[F16, Bf16, I8, E4m3], TILES),
    entry("2:4-mma-128x128", MMA_128X128, &[F16, Bf16, I8, E4m3], TILES),
    entry("2:4-mma-256x128", MMA_256X128, &[F16, Bf16], TILES),
];

const fn entry(
    name: &'static str,
    kind: Kind,
    dtypes: &'static [Dtype],
    merit: &'static str,
) -> Entry {
    Entry { dtypes, ..Entry::new(name, Format::TwoFour, kind, &PACKER, merit) }
}

#[cfg(feature = "cuda")]
static FAMILY: crate::cuda::launch::Family = crate::cuda::launch::family!("two_four");
