//! The families of kernels, and what each implements.

mod blocks;
pub(crate) mod csr;
mod csr5;
mod dense;
mod ell;
pub(crate) mod sample;
pub(crate) mod sell;
#[cfg(test)]
pub(crate) mod tests;
pub(crate) mod two_four;

use sparse_format::backend::{Entry, Packer, Profile, variant};
use sparse_format::{Element, Format, Kernel, Product};

use crate::cost::Work;
use crate::{Cpu, CpuError, Scratch};

/// What sets a kernel apart.
pub(crate) struct Variant {
    /// What lays its matrix out.
    pub packer: &'static Packer<Cpu>,
    pub work: CountWork,
}

/// What one product does, on at most this many threads.
type CountWork = fn(&Profile<'_>, usize) -> Work;

/// A line of a family's table. The tests have run every kernel on x86-64.
const fn entry(
    name: &'static str,
    format: Format,
    packer: &'static Packer<Cpu>,
    work: CountWork,
    merit: &'static str,
) -> Entry<Variant> {
    let mut entry = Entry::new(name, format, Variant { packer, work }, merit);
    entry.description.is_proven = cfg!(target_arch = "x86_64");
    entry
}

fn catalogue() -> impl Iterator<Item = &'static Entry<Variant>> + Clone {
    let unstructured = [csr::KERNELS, sell::KERNELS, ell::KERNELS, csr5::KERNELS];
    unstructured.into_iter().chain([dense::KERNELS, two_four::KERNELS, blocks::KERNELS]).flatten()
}

/// Every kernel for the CPU. Each takes operands of any width, strides and alignment.
pub fn kernels() -> impl Iterator<Item = Kernel> + Clone {
    catalogue().map(Entry::kernel)
}

/// The kernel's variant, if it is the CPU's.
pub(crate) fn variant_of(kernel: Kernel) -> Option<&'static Variant> {
    variant(catalogue(), kernel)
}

/// A matrix of `T`, converted and partitioned for the kernels of one packer, to multiply an X of `X`.
pub trait Prepared<T: Element, X: Element = T>: Send + Sync {
    /// See [`Layout`](sparse_format::backend::Layout).
    fn bytes(&self) -> usize;

    /// Likewise.
    fn scratch_bytes(&self, width: usize) -> usize;

    /// # Safety
    /// `kernel` is one that it was prepared for. `product` has passed its check against the matrix's
    /// shape, Y is not empty, and the scratch is large enough.
    unsafe fn multiply(&self, kernel: Kernel, product: Product<'_, X>, scratch: &mut Scratch);

    /// Replaces the values, of which there are as many as before, and returns true. The layouts of
    /// structured formats must, and no other is asked to.
    fn set_values(&mut self, _values: &[T]) -> bool {
        false
    }
}

pub(crate) type Preparation<T> = Result<Box<dyn Prepared<T>>, CpuError>;

/// Makes a [`Packer`] of an expression that gives a [`Preparation`], for the listed element types or
/// else for the floats. It sees the matrix as an `&Arc` of its format.
macro_rules! packer {
    ($($($type:ident),+ =>)? |$cpu:ident, $format:ident($matrix:ident)| $body:expr) => {
        sparse_format::per_type!($($($type),+ =>)? |$cpu, matrix, _| match matrix {
            sparse_format::Matrix::$format($matrix) => $body,
            other => unreachable!("a kernel's format was checked, so this is no {}", other.format()),
        })
    };
}
pub(crate) use packer;
