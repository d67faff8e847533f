//! The 2:4 kernels. Two sum floats and share a packing, and two take dot products over another.
//!
//! Their sizes are tuned on the 2:4 cases of `cargo xtask bench`.

mod cost;
mod dot;
mod geometry;
mod narrow;
mod pack;
mod queue;
mod wide;

use sparse_format::backend::{AnyDense, Entry, Packer};
use sparse_format::{Dtype, Format};

use self::pack::Packed;
use super::{CountWork, Prepared, Variant, entry, packer};
use crate::runtime::epilogue::Output;
use crate::simd::Stored;
use crate::{Cpu, Kernel, Scratch};

const NARROW: &str = "2:4-narrow";

pub(super) static KERNELS: &[Entry<Variant>] = &[
    floats(NARROW, cost::narrow, "its values stream past a few columns of X at a time"),
    floats("2:4-wide", cost::wide, "tiles of Y stay in registers over packed panels of X"),
    dot("2:4-8bit", &BYTES, &[Dtype::I8], "its bytes are multiplied four at a time in each row"),
    dot("2:4-bf16", &PAIRS, &[Dtype::Bf16], "its values are multiplied two at a time in each row"),
];

const fn floats(name: &'static str, work: CountWork, merit: &'static str) -> Entry<Variant> {
    entry(name, Format::TwoFour, &FLOATS, work, merit).taking(&[
        Dtype::F64,
        Dtype::F32,
        Dtype::F16,
        Dtype::Bf16,
        Dtype::E4m3,
    ])
}

const fn dot(
    name: &'static str,
    packer: &'static Packer<Cpu>,
    dtypes: &'static [Dtype],
    merit: &'static str,
) -> Entry<Variant> {
    entry(name, Format::TwoFour, packer, cost::dot, merit).taking(dtypes).mixing(&[])
}

static FLOATS: Packer<Cpu> = packer!(
    f64, f32, f16, bf16, e4m3, f16_f32, bf16_f32, i8_f16, i8_bf16, i8_f32
        => |cpu, TwoFour(matrix), _| Ok(Box::new(Packed::new(cpu, matrix)?))
);
static BYTES: Packer<Cpu> =
    packer!(i8 => |cpu, TwoFour(matrix), _| dot::prepare_bytes(cpu, matrix));
static PAIRS: Packer<Cpu> =
    packer!(bf16 => |cpu, TwoFour(matrix), _| dot::prepare_pairs(cpu, matrix));

impl<T: Stored> Prepared for Packed<T> {
    fn bytes(&self) -> usize {
        size_of_val(self.tiles())
    }

    fn held_bytes(&self) -> usize {
        self.bytes()
    }

    fn scratch_bytes(&self, width: usize) -> usize {
        let len = narrow::scratch_len(self, width).max(wide::scratch_len(self, width));
        len * size_of::<T::Accumulator>()
    }

    unsafe fn multiply(
        &self,
        kernel: Kernel,
        x: AnyDense<'_>,
        out: Output<'_>,
        scratch: &mut Scratch,
    ) {
        let is_narrow = kernel.name() == NARROW;
        let multiply = if is_narrow { narrow::multiply } else { wide::multiply };
        // SAFETY: our caller checked the operands against the matrix.
        unsafe { multiply(self, x, out, scratch.as_mut_slice()) }
    }

    fn set_values(&mut self, values: &[u8]) {
        self.write_values(bytemuck::cast_slice(values));
    }
}
