//! The suite on the CPU, with each instruction set and several numbers of threads.

#![cfg(not(feature = "cuda"))]

use sparse_conformance::{
    Scale, check_aggregations, check_kernel, check_single_products, check_solves,
    check_sparse_plans, check_sparse_products, check_training, selected_kernels,
};
use sparse_dispatch::{Backend, Cpu, Format};

/// `SPARSE_SHORT_SUITE` is for a build whose kernels are not optimised.
fn scale() -> Scale {
    if std::env::var_os("SPARSE_SHORT_SUITE").is_some() { Scale::Short } else { Scale::Full }
}

fn cpus() -> Vec<Cpu> {
    let with_threads = |threads| Cpu::new().with_threads(threads).unwrap();
    let mut cpus = with_threads(3).each_instruction_set();
    if scale() == Scale::Full {
        cpus.extend([with_threads(1), with_threads(16)]);
    }
    cpus
}

fn check_family(belongs: fn(Format) -> bool) {
    let mut kernels = selected_kernels(&Cpu::new().target()).unwrap();
    kernels.retain(|kernel| belongs(kernel.format()));
    for cpu in cpus() {
        kernels.iter().for_each(|&kernel| check_kernel(&cpu, kernel, scale()).unwrap());
    }
}

#[test]
fn unstructured_kernels_conform() {
    check_family(|format| !format.is_structured());
}

#[test]
fn two_four_kernels_conform() {
    check_family(|format| format == Format::TwoFour);
}

#[test]
fn bsr_kernels_conform() {
    check_family(|format| matches!(format, Format::Bsr(_)));
}

#[test]
fn samples_and_gradients_are_right() {
    let blocks = [3, 4, 8, 16, 32, 64].map(Format::Bsr);
    for format in [Format::Csr, Format::TwoFour].into_iter().chain(blocks) {
        for cpu in Cpu::new().each_instruction_set() {
            check_training(&cpu, format, scale()).unwrap();
        }
    }
}

#[test]
fn sparse_products_are_right() {
    for cpu in cpus() {
        check_sparse_products(&cpu, scale())
            .and_then(|()| check_sparse_plans(&cpu, scale()))
            .unwrap();
    }
}

#[test]
fn aggregations_are_right() {
    cpus().iter().for_each(|cpu| check_aggregations(cpu, scale()).unwrap());
}

#[test]
fn single_products_on_borrowed_arrays_are_right() {
    cpus().iter().for_each(|cpu| check_single_products(cpu, scale()).unwrap());
}

#[test]
fn triangular_solves_and_factors_are_right() {
    cpus().iter().for_each(|cpu| check_solves(cpu, scale()).unwrap());
}
