//! An instruction set for tests, shaped like AVX-512, with the portable body of every operation.

use fearless_simd::f32x16;
use sparse_format::{Bsr, bf16, f16};
use tile_layout::{DenseLayout, DenseRef};

use super::{ByteDot, Isa, Level, Stored};
use crate::Cpu;
use crate::kernels::csr::spmm::tests::{check_sample, uneven};
use crate::kernels::tests::{assert_exact, integers};

/// Tokens are sealed, so it borrows one that no level uses.
pub(crate) type Model = fearless_simd::x86::Sse4_2;

impl Isa for Model {
    type F32 = f32x16<Self>;
    const REGISTERS: usize = 32;
    const REGISTER_BYTES: usize = 64;
    const BYTE_DOT: ByteDot = ByteDot::Unsigned;
    const MAY_DOT_PAIRS: bool = true;
}

fn model() -> Model {
    fearless_simd::Level::new().as_sse4_2().expect("the model runs on SSE4.2")
}

pub(crate) fn cpu() -> Cpu {
    let mut cpu = Cpu::new().with_threads(3).unwrap();
    cpu.level = Level::Model(model());
    cpu
}

fn check_products<T: Stored>(widths: &[usize]) {
    let a = integers::<T>(83, 76, |row, col| (col + row % 5 * (col / 4)) % 4 < 2 && row % 9 != 4);
    for kernel in crate::kernels().filter(|kernel| kernel.supports(kernel.format(), T::DTYPE)) {
        widths.iter().for_each(|&width| assert_exact(&cpu(), kernel, &a, width));
    }
}

#[test]
fn every_kernel_multiplies_with_sixteen_lanes() {
    check_products::<f32>(&[1, 7, 11, 16, 29, 44, 64, 115]);
    check_products::<f16>(&[3, 50]);
    check_products::<bf16>(&[1, 2, 4, 5, 16, 27]);
    check_products::<i8>(&[1, 2, 3, 8, 41]);
    check_products::<f64>(&[27]);
}

#[test]
fn entries_and_blocks_are_sampled_with_sixteen_lanes() {
    let entries = uneven(19, 45, 30);
    let blocks = Bsr::from_csr(&uneven(20, 44, 9).cast::<f32>().unwrap(), 4).unwrap();
    for width in [3, 5, 8, 13, 16, 21, 43] {
        check_sample::<f32>(&cpu(), &entries, width);
        let x: Vec<_> = (0..44 * width).map(|place| (place % 7) as f32 - 3.0).collect();
        let [left, right] =
            [20, 44].map(|rows| DenseRef::new(&x, DenseLayout::row_major(rows, width)).unwrap());
        let [found, expected] = [cpu(), Cpu::new()].map(|cpu| {
            let sampler = crate::CpuSampler::new(&cpu, &blocks.clone().into()).unwrap();
            let mut values = blocks.values().to_vec();
            let sample = sparse_format::Sample::new(&left, &right, &mut values);
            sampler.sample(sample, &mut sampler.scratch(width).unwrap()).unwrap();
            values
        });
        assert_eq!(found, expected, "{width}");
    }
}
