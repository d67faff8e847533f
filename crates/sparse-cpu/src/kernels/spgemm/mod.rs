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
mod sort;
mod tasks;
mod terms;
mod top;

use sparse_format::backend::{Compressed, PerType, Signature, per_type};
use sparse_format::{Csr, Element, Real};

pub use self::count::Census;
pub use self::numeric::Numeric;
use crate::{Cpu, CpuError};

type Result<T, E = CpuError> = std::result::Result<T, E>;
type Pair<'a, T> = [Compressed<'a, T>; 2];

/// The operations for one element type, which are thus compiled here and not in each program.
#[derive(Clone, Copy)]
#[allow(clippy::type_complexity, missing_docs)]
pub struct Operations<T> {
    pub multiply: fn(&Cpu, Pair<'_, T>) -> Result<Csr<T>>,
    /// It takes how many of a row to keep, and the least value to keep.
    pub top: fn(&Cpu, Pair<'_, T>, usize, Option<T>) -> Result<Csr<T>>,
    pub gram: fn(&Cpu, Compressed<'_, T>) -> Result<Csr<T>>,
    pub dense_gram: fn(&Cpu, Compressed<'_, T>) -> Result<Vec<T>>,
    pub add: fn(&Cpu, Pair<'_, T>, [T; 2]) -> Result<Csr<T>>,
    refill: fn(&Numeric, [&[T]; 2], &mut [T], &mut crate::Scratch),
}

impl<T: Real> Operations<T> {
    const ALL: Self = Self {
        multiply: product::multiply,
        top: top::top,
        gram: gram::sparse,
        dense_gram: gram::dense,
        add: add::add,
        refill: numeric::refill,
    };

    /// Those of `T`.
    pub fn get() -> Self {
        struct Table;
        impl Signature for Table {
            type For<T: Element, X: Element> = Operations<T>;
        }
        static TABLE: PerType<Table> = per_type!(f64, f32 => Operations::ALL);
        TABLE.get::<T>().expect("only these two are real")
    }
}
