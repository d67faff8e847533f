//! 2:4 products of `i8` and `E4m3`.

use sparse_format::{Element, Matrix};

use crate::kernel::Preparation;
use crate::{Cpu, Kernel};

pub(crate) const KERNELS: &[Kernel] = &[];

pub(crate) fn prepare<T: Element>(_: &Cpu, _: &Matrix<T>, kernels: &[Kernel]) -> Preparation<T> {
    unreachable!("{kernels:?} are of another method than {:?}", crate::kernel::Method::EightBit)
}
