//! The host side of `hopper.cu`. Each `repr(C)` type mirrors the type of that name there.

mod form;
mod pieces;
mod product;

use sparse_format::{Bsr, Element};

use self::pieces::Pieces;
use self::product::Products;
use crate::cuda::launch::{Family, family};
use crate::cuda::{Prepared, Result};
use crate::{Cuda, DeviceTwoFour, Kernel};

pub(super) static FAMILY: Family = family!("hopper");

/// A step is as many columns of A as this many bytes of a column of X.
const STEP_BYTES: usize = 128;

/// Starts laying `matrix` out for `kernels`, which all support it and run on this GPU.
pub(crate) fn prepare_two_four<T: Element>(
    cuda: &Cuda,
    matrix: &DeviceTwoFour<T>,
    kernels: &[Kernel],
) -> Result<Box<dyn Prepared<T>>> {
    Ok(Box::new(Products::new::<T>(cuda, Pieces::of_two_four(cuda, matrix)?, kernels)?))
}

/// Lays `matrix` out for `kernels`, which all support it and run on this GPU.
pub(crate) fn prepare_blocks<T: Element>(
    cuda: &Cuda,
    matrix: &Bsr<T>,
    kernels: &[Kernel],
) -> Result<Box<dyn Prepared<T>>> {
    Ok(Box::new(Products::new::<T>(cuda, Pieces::of_blocks(cuda, matrix)?, kernels)?))
}
