//! The 2:4 kernels, which share one packing.
//!
//! Their sizes are tuned on the 2:4 cases of `cargo xtask bench`.

mod cost;
mod eight_bit;
mod geometry;
mod narrow;
mod pack;
mod queue;
mod wide;

use sparse_format::backend::{Entry, Packer};
use sparse_format::{Dtype, Format, Product};

pub(crate) use self::eight_bit::prepare_mask;
use self::pack::Packed;
use super::{Prepared, Variant, entry, packer};
use crate::runtime::epilogue::Output;
use crate::simd::Stored;
use crate::{Cpu, Kernel, Scratch};

const NARROW: &str = "2:4-narrow";

pub(super) static KERNELS: &[Entry<Variant>] = &[
    entry(
        NARROW,
        Format::TwoFour,
        &FLOATS,
        cost::narrow,
        "its values stream past a few columns of X at a time",
    ),
    entry(
        "2:4-wide",
        Format::TwoFour,
        &FLOATS,
        cost::wide,
        "tiles of Y stay in registers over packed panels of X",
    ),
    entry(
        "2:4-8bit",
        Format::TwoFour,
        &BYTES,
        cost::eight_bit,
        "its bytes are multiplied eight rows at a time",
    )
    .taking(&[Dtype::I8, Dtype::E4m3]),
];

static FLOATS: Packer<Cpu> =
    packer!(|cpu, TwoFour(matrix)| Ok(Box::new(Packed::new(cpu, matrix)?)));
static BYTES: Packer<Cpu> =
    packer!(i8, e4m3 => |cpu, TwoFour(matrix)| eight_bit::prepare(cpu, matrix));

impl<T: Stored> Prepared<T> for Packed<T> {
    fn bytes(&self) -> usize {
        size_of_val(self.tiles())
    }

    fn scratch_bytes(&self, width: usize) -> usize {
        let len = narrow::scratch_len(self, width).max(wide::scratch_len(self, width));
        len * size_of::<T::Accumulator>()
    }

    unsafe fn multiply(&self, kernel: Kernel, mut product: Product<'_, T>, scratch: &mut Scratch) {
        let is_narrow = kernel.name() == NARROW;
        let multiply = if is_narrow { narrow::multiply } else { wide::multiply };
        // SAFETY: our caller checked the operands against the matrix.
        unsafe { multiply(self, product.x(), Output::new(&mut product), scratch.as_mut_slice()) }
    }

    fn set_values(&mut self, values: &[T]) -> bool {
        self.write_values(values);
        true
    }
}
