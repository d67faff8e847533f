//! The edges of slices, passes and tasks, which the conformance suite's matrices are too small to reach.

use sparse_format::{Csr, Element, Kernel, Product, bf16};

use super::geometry::{MAX_PASS_WIDTH, Panels};
use super::input::Exponents;
use crate::kernels::tests::{assert_exact, in_format, integers};
use crate::simd::{Level, Stored};
use crate::{Cpu, CpuMatrix};

fn cpus() -> Vec<Cpu> {
    let all = Cpu::new().with_threads(3).unwrap().each_instruction_set().into_iter();
    #[cfg(target_arch = "x86_64")]
    let all = all.chain([crate::simd::model::cpu()]);
    all.collect()
}

fn kernels<T: Element>() -> impl Iterator<Item = Kernel> {
    let names = ["bitmap", "bsr-dot", "dense-dot", "2:4-8bit", "2:4-bf16"];
    crate::kernels().filter(move |kernel| {
        names.contains(&kernel.name()) && kernel.supports(kernel.format(), T::DTYPE)
    })
}

fn check<T: Stored>((rows, cols): (usize, usize), widths: &[usize]) {
    // It is 2:4, and its strips lack different tiles.
    let a = integers::<T>(rows, cols, |row, col| {
        (col + row % 3) % 4 < 2 && (row / 16 + col / 48) % 3 > 0 && (row + col) % 5 == 0
    });
    for cpu in cpus() {
        for kernel in kernels::<T>() {
            widths.iter().for_each(|&width| assert_exact(&cpu, kernel, &a, width));
        }
    }
}

#[test]
fn deep_tall_and_wide_products_are_exact() {
    for (shape, widths) in [
        ((19, 2500), &[5][..]),
        ((2100, 52), &[1]),
        ((530, 52), &[2, 5]),
        ((3, 52), &[MAX_PASS_WIDTH + 1]),
    ] {
        check::<bf16>(shape, widths);
        check::<i8>(shape, widths);
    }
}

#[test]
fn panels_cover_each_width_with_little_padding() {
    for widths in [[16, 8], [6, 4], [4, 4], [2, 2]] {
        for width in 1..100 {
            let panels = Panels::new(width, widths);
            let end = panels.iter().fold(0, |end, (first, own)| {
                assert!(first == end && (panels.is_narrow() || widths.contains(&own)));
                end + own
            });
            assert!(
                end == panels.width && (width..width + widths[1]).contains(&end),
                "{width} by {widths:?}"
            );
        }
    }
}

#[test]
fn zeros_have_no_exponent() {
    let of = |values: &[f32]| Exponents::of(Level::best(), values);
    assert_eq!(of(&[0.0, -1.0, 4.0, -0.0]), Exponents { least: 127, greatest: 129 });
    assert_eq!(of(&[1e-40, f32::NAN]), Exponents { least: 0, greatest: 255 });
    assert!(of(&[0.0]).stay_normal_with(of(&[f32::MIN_POSITIVE])));
}

/// The two products are normal numbers, but their sum is not.
#[test]
fn a_sum_that_cancels_to_a_subnormal_is_kept() {
    let (small, next) = (2_f64.powi(-60), 1.0 + 2_f64.powi(-7));
    let values = [small * next, -small].map(bf16::from_f64).to_vec();
    let a = Csr::new((1, 4), vec![0, 2], vec![0, 1], values).unwrap();
    for cpu in cpus() {
        for kernel in kernels::<bf16>() {
            let matrix = CpuMatrix::new(&cpu, &in_format(&a, kernel.format()), &[kernel]).unwrap();
            let (x, mut y) = ([bf16::from_f64(small); 4], [0.0_f32]);
            matrix
                .multiply(kernel, Product::new(&x, &mut y), &mut matrix.scratch(1).unwrap())
                .unwrap();
            assert_eq!(y, [f32::MIN_POSITIVE / 2.0], "{kernel:?} on {cpu:?}");
        }
    }
}

#[test]
fn a_bitmap_is_refused_for_the_padding_of_its_strips_too() {
    let a = Csr::new((1, 1 << 30), vec![0, 1], vec![7], vec![1.0_f32]).unwrap();
    let refusal =
        CpuMatrix::new(&Cpu::new(), &a.into(), &Vec::from_iter(kernels::<f32>())).unwrap_err();
    assert!(refusal.to_string().contains("take 2147483648 bytes"), "{refusal}");
}
