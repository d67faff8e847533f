//! Products and sums of two sparse matrices, a row of the result at a time.
//!
//! Numerics an entry adds its terms in the order of A's row, each rounded before it is added. One
//!          thread computes a whole row, so their number changes no bit.

mod accumulator;
mod add;
mod count;
mod gram;
mod masks;
mod numeric;
mod operand;
mod product;
mod repeats;
mod select;
mod slots;
mod sort;
mod tasks;
mod terms;
mod top;

use sparse_format::backend::{Compressed, PerType, Signature, per_type};
use sparse_format::{Element, Field, KernelError, LargeCsr, Real};

pub use self::count::Census;
pub use self::numeric::Numeric;
use crate::{Cpu, CpuError};

type Result<T, E = CpuError> = std::result::Result<T, E>;
type Pair<'a, T> = [Compressed<'a, T>; 2];

/// The operations for one element type, which are thus compiled here and not in each program.
/// One with a sparse result takes last the most entries that it may have.
#[derive(Clone, Copy)]
#[allow(clippy::type_complexity, missing_docs)]
pub struct Operations<T> {
    pub multiply: fn(&Cpu, Pair<'_, T>, u64) -> Result<LargeCsr<T>>,
    pub add: fn(&Cpu, Pair<'_, T>, [T; 2], u64) -> Result<LargeCsr<T>>,
    refill: fn(&Numeric, [&[T]; 2], &mut [T], &mut crate::Scratch),
}

impl<T: Field> Operations<T> {
    const ALL: Self = Self { multiply: product::multiply, add: add::add, refill: numeric::refill };

    /// Those of `T`, if they were compiled.
    pub fn get() -> Result<Self> {
        struct Table;
        impl Signature for Table {
            type For<T: Element, X: Element> = Operations<T>;
        }
        static TABLE: PerType<Table> = super::per_field!(Operations::ALL);
        Ok(TABLE.get::<T>().ok_or(KernelError::no_complex())?)
    }
}

/// Likewise, those that take only real numbers.
#[derive(Clone, Copy)]
#[allow(clippy::type_complexity, missing_docs)]
pub struct RealOperations<T> {
    /// It takes how many of a row to keep, and the least value to keep.
    pub top: fn(&Cpu, Pair<'_, T>, usize, Option<T>, u64) -> Result<LargeCsr<T>>,
    pub gram: fn(&Cpu, Compressed<'_, T>, u64) -> Result<LargeCsr<T>>,
    pub dense_gram: fn(&Cpu, Compressed<'_, T>) -> Result<Vec<T>>,
}

impl<T: Real> RealOperations<T> {
    const ALL: Self = Self { top: top::top, gram: gram::sparse, dense_gram: gram::dense };

    /// Those of `T`.
    pub fn get() -> Self {
        struct Table;
        impl Signature for Table {
            type For<T: Element, X: Element> = RealOperations<T>;
        }
        static TABLE: PerType<Table> = per_type!(f64, f32 => RealOperations::ALL);
        TABLE.get::<T>().expect("only these two are real")
    }
}
