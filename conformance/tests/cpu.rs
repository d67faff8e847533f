//! The suite on the CPU.

use sparse_conformance::{Scale, check_kernel};
use sparse_dispatch::{Cpu, Target};

fn check_every_kernel(cpu: &Cpu) {
    for (kernel, _) in Target::Cpu.kernels() {
        check_kernel(cpu, kernel, Scale::Full).unwrap();
    }
}

#[test]
fn every_kernel_conforms_with_every_instruction_set() {
    Cpu::new().with_threads(2).unwrap().each_instruction_set().iter().for_each(check_every_kernel);
}

#[test]
fn every_kernel_conforms_with_any_number_of_threads() {
    for threads in [1, 3, 16] {
        check_every_kernel(&Cpu::new().with_threads(threads).unwrap());
    }
}
