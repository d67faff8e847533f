//! The suite on CUDA: on a card if there is one, and otherwise on the emulator.

#![cfg(feature = "cuda")]

use sparse_conformance::{Scale, check_kernel};
use sparse_dispatch::{Backend, Cuda, Format};

fn check_family(belongs: fn(Format) -> bool) {
    let cuda = Cuda::new(0).unwrap();
    let scale = if cuda.info().is_emulated() { Scale::Full } else { Scale::Card };
    let kernels: Vec<_> =
        cuda.target().kernels().into_iter().filter(|k| belongs(k.format())).collect();
    assert!(!kernels.is_empty());
    kernels.into_iter().for_each(|kernel| check_kernel(&cuda, kernel, scale).unwrap());
}

#[test]
fn unstructured_kernels_conform() {
    check_family(|format| !matches!(format, Format::TwoFour | Format::Bsr(_)));
}

#[test]
fn two_four_kernels_conform() {
    check_family(|format| format == Format::TwoFour);
}

#[test]
fn bsr_kernels_conform() {
    check_family(|format| matches!(format, Format::Bsr(_)));
}
