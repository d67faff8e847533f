//! The suite on CUDA: on a card if there is one, and otherwise on the emulator.

#![cfg(feature = "cuda")]

use sparse_conformance::{Scale, check_kernel};
use sparse_dispatch::{Backend, Cuda};

#[test]
fn every_kernel_conforms() {
    let cuda = Cuda::new(0).unwrap();
    let scale = if cuda.info().is_emulated() { Scale::Full } else { Scale::Card };
    for (kernel, _) in cuda.target().kernels() {
        check_kernel(&cuda, kernel, scale).unwrap();
    }
}
