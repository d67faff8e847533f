//! Holds each instruction set's own operations to plain definitions of them.

use bytemuck::Pod;
use fastrand::Rng;
use fearless_simd::prelude::*;
use sparse_format::{bf16, f16};

use super::*;

fn random_bits<E: Pod>(random: &mut Rng) -> E {
    let mut value = E::zeroed();
    random.fill(bytemuck::bytes_of_mut(&mut value));
    value
}

/// Full and empty masks come as often as mixed ones.
fn random_mask(random: &mut Rng) -> [u8; 8] {
    [(); 8].map(|()| [0, 255, random.u8(..), random.u8(..)][random.usize(..4)])
}

fn spread<E: Pod, const N: usize>(values: &[E], mask: [u8; 8]) -> ([E; N], usize) {
    let mut next = values.iter();
    let is_set = |lane: usize| u64::from_le_bytes(mask) >> lane & 1 == 1;
    let lanes =
        std::array::from_fn(|lane| if is_set(lane) { *next.next().unwrap() } else { E::zeroed() });
    (lanes, values.len() - next.len())
}

fn check_expansion<E: Pod + PartialEq + std::fmt::Debug, const N: usize>(
    level: Level,
    random: &mut Rng,
) {
    let (values, mask): ([E; 128], _) = (random_bits(random), random_mask(random));
    let mut at = Packed { first: values.as_ptr(), taken: 0 };
    // SAFETY: there are 64 bytes past the most that a mask takes.
    let found = on_simd!(level, simd => unsafe { simd.expand::<E, N>(&mut at, mask.as_ptr()) });
    assert_eq!((found, at.taken), spread(&values, mask), "{level:?}");
}

fn check_floats<T: Stored<Accumulator = f32>>(level: Level, random: &mut Rng) {
    let (values, mask) =
        ([(); 80].map(|()| T::from_f64(200.0 * random.f64() - 100.0)), random_mask(random));
    let mut at = Packed { first: values.as_ptr(), taken: 0 };
    let found = on_simd!(level, simd => {
        // SAFETY: as above.
        unsafe { simd.expand_floats(&mut at, mask.as_ptr()) }.to_array()
    });
    let (expected, taken) = spread::<T, WORDS>(&values, mask);
    assert_eq!((found, at.taken), (expected.map(T::widen), taken), "{level:?}");
}

#[test]
fn packed_values_are_spread_over_their_masks() {
    let random = &mut Rng::with_seed(1);
    for level in Level::available().flat_map(|level| [level; 100]) {
        check_expansion::<u8, 64>(level, random);
        check_expansion::<u16, 32>(level, random);
        check_floats::<f32>(level, random);
        check_floats::<f16>(level, random);
        check_floats::<bf16>(level, random);
        check_floats::<i8>(level, random);
    }
}

#[test]
fn dot_products_of_bytes_are_exact_to_the_ends_of_their_range() {
    let random = &mut Rng::with_seed(2);
    for level in Level::available().flat_map(|level| [level; 100]) {
        let set = level.instruction_set();
        let (least, most) = match set.byte_dot {
            ByteDot::Signed => (-128, 127),
            ByteDot::Unsigned => (0, 255),
            ByteDot::Magnitudes => (0, 128),
        };
        let mut draw = |least: i32, most: i32| {
            [(); 64].map(|()| random.i32(least - 60..most + 60).clamp(least, most))
        };
        let (left, right, sums) =
            (draw(least, most), draw(-128, 127), random_bits::<[i32; WORDS]>(random));
        let expected = std::array::from_fn(|word| {
            sums[word].wrapping_add((4 * word..4 * word + 4).map(|at| left[at] * right[at]).sum())
        });
        let [left, right] = [left, right].map(|values| values.map(|value| value as u8));
        let found: [i32; WORDS] = on_simd!(level, simd => {
            let (left, right, sums) = (vector(simd, left), vector(simd, right), vector(simd, sums));
            bits(match set.has_extended_bytes {
                // SAFETY: the level has it.
                true => unsafe { simd.dot_bytes_extended(left, right, sums) },
                false => simd.dot_bytes(left, right, sums),
            })
        });
        assert_eq!(found, expected, "{level:?}");
    }
}

/// The sums are exact, since processors may order a pair's two products differently.
#[test]
#[cfg(target_arch = "x86_64")]
fn dot_products_of_pairs_take_subnormals_for_zero() {
    let random = &mut Rng::with_seed(3);
    let levels = Level::available().chain([model::cpu().level]);
    for level in levels.filter(|level| level.instruction_set().dots_pairs) {
        let [mut left, mut right] = [(); 2].map(|()| [(); 32].map(|()| f32::from(random.i8(..))));
        let sums = [(); WORDS].map(|()| f32::from(random.i16(..)));
        left[0] = 0.0;
        let expected: [f32; WORDS] = std::array::from_fn(|word| {
            sums[word] + left[2 * word] * right[2 * word] + left[2 * word + 1] * right[2 * word + 1]
        });
        (left[0], right[0]) = (f32::MIN_POSITIVE / 2.0, 1.0 / f32::MIN_POSITIVE);
        let [left, right] = [left, right].map(|values| values.map(bf16::from_f32));
        // SAFETY: the level has it.
        let found: [f32; WORDS] = on_simd!(level, simd => bits(unsafe {
            simd.dot_pairs(vector(simd, left), vector(simd, right), vector(simd, sums))
        }));
        assert_eq!(found, expected, "{level:?}");
    }
}

#[test]
fn every_f16_widens_and_rounds_back() {
    let all: Vec<_> = (0..=u16::MAX).map(f16::from_bits).filter(|value| !value.is_nan()).collect();
    for level in Level::available() {
        on_simd!(level, simd => for values in all.as_chunks::<WORDS>().0 {
            let floats = simd.load_sixteen(values);
            assert_eq!(floats.to_array(), values.map(f16::to_f32), "{level:?}");
            let nudged = floats * 1.0005;
            assert_eq!(nudged.rounded::<f16>(simd), nudged.to_array().map(f16::from_f32), "{level:?}");
        });
    }
}

#[test]
fn the_sigmoid_is_within_a_few_roundings() {
    for level in Level::available() {
        for first in (-1280..1600).step_by(OCTET) {
            let y: [f32; OCTET] = std::array::from_fn(|lane| (first + lane as i32) as f32 / 16.03);
            let found = on_simd!(level, simd => f32::sigmoid(simd, f32::load(simd, &y)).to_array());
            for (y, found) in y.into_iter().zip(found) {
                let error = f64::from(found) * (1.0 + (-f64::from(y)).exp()) - 1.0;
                assert!(error.abs() < 5e-7, "{level:?} is off by {error} at {y}");
            }
        }
    }
}
