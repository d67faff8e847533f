//! What every family's `launch` is written with. Each of them imports all of it.

mod access;
mod batches;
mod gather;
mod layout;
mod mixed;
mod operands;
mod rows;
pub mod segments;
mod slots;
mod split_rows;
mod support;

pub(crate) use sparse_format::{Bsr, Csr, Element};

pub(crate) use self::access::{Access, byte_strides, nearest_layout};
pub(crate) use self::batches::{Batch, Batched, Forms};
pub use self::gather::DeviceValueMap;
pub(crate) use self::gather::Picks;
pub(crate) use self::layout::{
    Launch, Layout, Packer, Prepared, RawShares, Refill, Source, Uploads, Values, packer,
};
pub(crate) use self::mixed::{load_pair, with_widened};
pub(crate) use self::operands::{LikeY, Operands};
pub(crate) use self::rows::{Copier, Rows, vector};
pub(crate) use self::slots::{SlotArray, Slots};
pub(crate) use self::split_rows::SplitRowList;
pub(crate) use self::support::{MaskedProduct, NonFiniteFinder};
pub(crate) use super::shares::COUNTERS;
pub(crate) use super::{VECTOR_BYTES, WARP_SIZE};
pub(crate) use crate::driver::{
    CUdeviceptr, CUstream, Cuda, Device, DeviceBuffer, EntryPoint, Module, Result, module,
};
pub(crate) use crate::{DeviceTwoFour, Kernel, kernels::variant_in};

static COMMON: Module = module!("common");
