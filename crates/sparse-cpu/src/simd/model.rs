//! An instruction set for tests, shaped like AVX-512, with the portable body of every operation.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;
use sparse_format::{Bsr, f16};
use tile_layout::{DenseLayout, DenseRef};

use super::{Isa, Lanes, Level, Stored};
use crate::Cpu;
use crate::kernels::csr::spmm::tests::{check_sample, uneven};
use crate::kernels::tests::{assert_exact, integers};

/// Tokens are sealed, so it borrows one that no level uses.
pub(crate) type Model = fearless_simd::x86::Sse4_2;

impl Isa for Model {
    type F32 = f32x16<Self>;
    const NAME: &str = "model";
    const REGISTERS: usize = 32;
    const REGISTER_BYTES: usize = 64;
}

impl<S: Isa> Lanes<S> for f32x16<S> {
    type Of<E: Copy> = [E; 16];

    fn repeat<E: Copy>(element: E) -> [E; 16] {
        [element; 16]
    }

    fn load<T: Stored<Accumulator = f32>>(simd: S, values: &[T; 16]) -> Self {
        Self::load_array(simd, values.map(T::widen))
    }

    fn rounded<T: Stored<Accumulator = f32>>(self, _: S) -> [T; 16] {
        self.to_array().map(T::narrow)
    }

    fn to_octet(self) -> fearless_simd::f32x8<S> {
        self.split().0 + self.split().1
    }
}

fn model() -> Model {
    fearless_simd::Level::new().as_sse4_2().expect("the model runs on SSE4.2")
}

fn cpu() -> Cpu {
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

/// No kernel runs the portable bodies of these, which are there to define them.
#[test]
fn the_operations_on_bytes_match_their_portable_bodies() {
    fn dot<S: Isa>(simd: S, [weights, positions, x]: [[i8; 32]; 3], quad: usize) -> [i32; 8] {
        let decoded = simd.decode_bytes(weights, bytemuck::cast(positions), 2 * quad);
        let x = simd.with_complements(x).as_chunks().0[quad];
        simd.dot_bytes(decoded, x, SimdBase::splat(simd, 7)).to_array()
    }
    let mut random = fastrand::Rng::with_seed(1);
    for quad in (0..4).cycle().take(400) {
        let bytes =
            [[(); 32]; 3].map(|row| row.map(|()| random.i16(-150..150).clamp(-128, 127) as i8));
        let found = super::with_isa!(Level::best(), simd => dot(simd, bytes, quad));
        assert_eq!(found, dot(model(), bytes, quad));
    }
}
