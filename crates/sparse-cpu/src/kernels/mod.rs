//! The families of kernels, and what each implements.

mod bitmap;
mod blocks;
#[cfg(feature = "complex")]
mod complex;
pub(crate) mod csr;
mod csr5;
mod dense;
mod ell;
mod list;
pub(crate) mod sample;
pub(crate) mod sell;
pub mod spgemm;
#[cfg(test)]
pub(crate) mod tests;
pub mod triangular;
mod two_four;

use sparse_format::backend::{AnyDense, Entry, Packer, Profile, Purpose, variant};
use sparse_format::{Dtype, Element, Format, Kernel, Matrix};

use crate::cost::{Processor, Work};
use crate::runtime::entries::Entries;
use crate::runtime::epilogue::Output;
use crate::runtime::memory::collect;
use crate::runtime::slots::Visit;
use crate::{Cpu, CpuError, Scratch};

/// What sets a kernel apart.
pub(crate) struct Variant {
    /// What lays its matrix out.
    pub packer: &'static Packer<Cpu>,
    pub work: CountWork,
}

/// What one product does.
type CountWork = fn(&Profile<'_>, Processor) -> Work;

/// The most columns of a complex X that are copied, or scattered, at a time.
pub(crate) const COMPLEX_PASS: usize = 16;

const SIXTEEN_BIT: &[Dtype] = &[Dtype::F16, Dtype::Bf16];
/// Every type that takes a wider X.
const NARROW_TYPES: &[Dtype] = &[Dtype::F16, Dtype::Bf16, Dtype::I8];

/// A line of a family's table, for any X that the floats or `i8` take. The tests have run every kernel on x86-64.
const fn entry(
    name: &'static str,
    format: Format,
    packer: &'static Packer<Cpu>,
    work: CountWork,
    merit: &'static str,
) -> Entry<Variant> {
    let mut entry = Entry::new(name, format, Variant { packer, work }, merit).mixing(NARROW_TYPES);
    entry.description.is_proven = cfg!(target_arch = "x86_64");
    entry
}

fn catalogue() -> impl Iterator<Item = &'static Entry<Variant>> + Clone {
    let unstructured = [csr::KERNELS, sell::KERNELS, ell::KERNELS, csr5::KERNELS];
    let layers = [dense::KERNELS, bitmap::KERNELS, two_four::KERNELS, blocks::KERNELS];
    let all = unstructured.into_iter().chain(layers).flatten();
    #[cfg(feature = "complex")]
    let all = all.chain(complex::KERNELS);
    all
}

/// Every kernel for the CPU. Each takes operands of any width, strides and alignment.
pub fn kernels() -> impl Iterator<Item = Kernel> + Clone {
    catalogue().map(Entry::kernel)
}

/// The kernel's variant, if it is the CPU's.
pub(crate) fn variant_of(kernel: Kernel) -> Option<&'static Variant> {
    variant(catalogue(), kernel)
}

/// A matrix, converted and partitioned for the kernels of one packer.
pub trait Prepared: Entries + Send {
    /// See [`Layout`](sparse_format::backend::Layout).
    fn bytes(&self) -> usize;

    /// All that it has allocated.
    fn held_bytes(&self) -> usize;

    /// See [`Layout`](sparse_format::backend::Layout).
    fn scratch_bytes(&self, width: usize) -> usize;

    /// # Safety
    /// `kernel` and X's type are those that it was prepared for. The operands have passed their
    /// check against the matrix's shape, Y is not empty, and the scratch is large enough.
    unsafe fn multiply(
        &self,
        kernel: Kernel,
        x: AnyDense<'_>,
        out: Output<'_>,
        scratch: &mut Scratch,
    );

    /// Visits each array of its values and returns true, unless it takes new values in their given
    /// order. It was packed for changing values.
    fn visit_slots(&mut self, _: Visit<'_>) -> bool {
        false
    }

    /// Replaces the values with as many of their type, if it has no slots.
    fn set_values(&mut self, _values: &[u8]) {
        unreachable!("it has slots");
    }
}

pub(crate) type Preparation = Result<Box<dyn Prepared>, CpuError>;

/// Makes a [`Packer`] of an expression that gives a [`Preparation`], for the listed element types.
/// It sees the matrix as an `&Arc` of its format, and its [`Purpose`].
macro_rules! packer {
    ($($type:ident),+ => |$cpu:ident, $format:ident($matrix:ident), $purpose:pat_param| $body:expr) => {
        sparse_format::per_type!($($type),+ => |$cpu, matrix, $purpose| match matrix {
            sparse_format::Matrix::$format($matrix) => $body,
            other => unreachable!("a kernel's format was checked, so this is no {}", other.format()),
        })
    };
}

/// Declares a [`Packer`] for the floats, which converts narrower values to the type of X. It is for
/// kernels whose indices take as much room as the values do, so that a form of their own would gain little.
macro_rules! widening_packer {
    ($name:ident = $($packer:tt)*) => {
        static $name: sparse_format::backend::Packer<$crate::Cpu> = {
            use $crate::kernels::pack_as;
            sparse_format::backend::PerType {
                f16_f32: Some(|cpu, matrix, to| pack_as::<f32>(&$name, cpu, matrix, to)),
                bf16_f32: Some(|cpu, matrix, to| pack_as::<f32>(&$name, cpu, matrix, to)),
                i8_f16: Some(|cpu, matrix, to| pack_as::<sparse_format::f16>(&$name, cpu, matrix, to)),
                i8_bf16: Some(|cpu, matrix, to| pack_as::<sparse_format::bf16>(&$name, cpu, matrix, to)),
                i8_f32: Some(|cpu, matrix, to| pack_as::<f32>(&$name, cpu, matrix, to)),
                ..$crate::kernels::packer!(f64, f32, f16, bf16 => $($packer)*)
            }
        };
    };
}

/// A [`PerType`](sparse_format::backend::PerType) for each [`Field`](sparse_format::Field).
macro_rules! per_field {
    ($function:expr) => {{
        #[cfg(feature = "complex")]
        let table = sparse_format::per_type!(f64, f32, cf64, cf32 => $function);
        #[cfg(not(feature = "complex"))]
        let table = sparse_format::per_type!(f64, f32 => $function);
        table
    }};
}
pub(crate) use {packer, per_field, widening_packer};

/// Packs the matrix as one of `X`, which holds each of its values exactly.
pub(crate) fn pack_as<X: Element>(
    packer: &Packer<Cpu>,
    cpu: &Cpu,
    matrix: &Matrix<impl Element>,
    purpose: Purpose<'_>,
) -> Preparation {
    let values = collect(matrix.values().iter().map(|value| X::from_f64(value.to_f64())))?;
    packer.get::<X>().expect("the packer has the floats")(
        cpu,
        &matrix.with_values(values)?,
        purpose,
    )
}
