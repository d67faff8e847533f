//! The families of kernels, and the catalogue that chains their tables.
//!
//! A family's `mod` lists its kernels, `geometry` holds their tile sizes, `cost` counts their work,
//! `pack` lays a matrix out on the host, and `launch` uploads it and starts them. Each `repr(C)`
//! type mirrors the type of that name in the family's folder of `kernels-cuda`.

mod bitmap;
mod blocks;
mod common;
#[cfg(feature = "complex")]
mod complex;
mod csr;
mod csr5;
mod dense;
mod ell;
mod proven;
#[cfg(feature = "cuda")]
mod sample;
mod sell;
#[cfg(feature = "cuda")]
mod spgemm;
#[cfg(feature = "cuda")]
mod triangular;
mod two_four;
mod wgmma;

use sparse_format::backend::{self, Entry, Profile};
use sparse_format::{Dtype, Format, Kernel};

#[cfg(feature = "cuda")]
pub(crate) use self::{
    common::launch,
    csr::launch::{Aggregator, MASK},
    sample::Pattern,
};
#[cfg(feature = "cuda")]
pub use self::{
    common::launch::DeviceValueMap, spgemm::DeviceProduct, triangular::DeviceSolver,
    two_four::launch::DeviceTwoFour,
};
use crate::DeviceInfo;
use crate::cost::Load;

/// Every type of matrix that takes a wider X.
const MIXED: &[Dtype] = &[Dtype::F16, Dtype::Bf16, Dtype::I8];

/// What sets a kernel apart within its family.
pub(crate) trait Variant: Sync + 'static {
    /// Lays a matrix out for it. Kernels that name the same one share that layout.
    #[cfg(feature = "cuda")]
    fn packer(&self) -> &'static launch::Packer;

    /// Names the copy of the values that it reads, where its format has more than one.
    fn copy(&self) -> &'static str {
        ""
    }

    /// The work of one product.
    fn load(&self, profile: &Profile<'_>, device: &DeviceInfo) -> Load;

    /// Whether the GPU has the instructions and the shared memory that it needs.
    fn runs_on(&self, _: &DeviceInfo) -> bool {
        true
    }
}

fn catalogue() -> impl Iterator<Item = &'static Entry<dyn Variant>> + Clone {
    fn family(
        table: &'static [Entry<impl Variant>],
    ) -> impl Iterator<Item = &'static Entry<dyn Variant>> + Clone {
        table.iter().map(|entry| entry as _)
    }
    let all = family(csr::KERNELS)
        .chain(family(sell::KERNELS))
        .chain(family(ell::KERNELS))
        .chain(family(csr5::KERNELS))
        .chain(family(dense::KERNELS))
        .chain(family(bitmap::KERNELS))
        .chain(family(two_four::KERNELS))
        .chain(family(blocks::KERNELS))
        .chain(family(wgmma::KERNELS));
    #[cfg(feature = "complex")]
    let all = all.chain(family(complex::KERNELS));
    all
}

/// Every kernel for CUDA. The [crate documentation](crate#kernels) says what each one suits, and
/// [`DeviceInfo::runs`] whether a GPU has what it needs.
pub fn kernels() -> impl Iterator<Item = Kernel> + Clone {
    catalogue().map(Entry::kernel)
}

/// The kernel's variant, unless it belongs to another back end.
pub(crate) fn find(kernel: Kernel) -> Option<&'static dyn Variant> {
    backend::variant(catalogue(), kernel)
}

/// The variant of a kernel that its family's packer was given.
pub(crate) fn variant_in<V: Copy>(table: &'static [Entry<V>], kernel: Kernel) -> V {
    *backend::variant(table, kernel).expect("a packer is given only the kernels that name it")
}

const fn entry<V>(name: &'static str, format: Format, variant: V, merit: &'static str) -> Entry<V> {
    let mut entry = Entry::new(name, format, variant, merit);
    entry.description.is_proven = proven::is_proven(name);
    entry
}
