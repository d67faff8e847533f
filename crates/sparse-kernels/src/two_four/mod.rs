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

use sparse_format::{Dtype, Format};

#[cfg(feature = "cuda")]
pub use self::pruned::DeviceTwoFour;
#[cfg(feature = "cuda")]
pub(crate) use self::pruned::prepare;
use crate::Kernel;
use crate::catalogue::Method;

const NARROW: Kernel =
    Kernel { dtypes: Dtype::ALL, ..Kernel::new("2:4-narrow", Format::TwoFour, Method::TwoFour) };
const FMA: Kernel = Kernel { name: "2:4-fma", dtypes: &[Dtype::F64, Dtype::F32], ..NARROW };
const MMA_128X64: Kernel = mma("2:4-mma-128x64");
const MMA_128X128: Kernel = mma("2:4-mma-128x128");
const MMA_256X128: Kernel = Kernel {
    dtypes: &[Dtype::F16, Dtype::Bf16],
    large_shared_bytes: 138 << 10,
    ..mma("2:4-mma-256x128")
};

pub(crate) const KERNELS: &[Kernel] = &[NARROW, FMA, MMA_128X64, MMA_128X128, MMA_256X128];

const fn mma(name: &'static str) -> Kernel {
    Kernel { name, dtypes: &[Dtype::F16, Dtype::Bf16, Dtype::I8, Dtype::E4m3], ..NARROW }
}

#[cfg(feature = "cuda")]
static FAMILY: crate::cuda::launch::Family = crate::cuda::launch::family!("two_four");
