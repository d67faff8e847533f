//! Products and sums of two sparse matrices.

pub mod large;
mod plan;

use sparse_cpu::spgemm::RealOperations;
use sparse_format::{Csr, Field, MAX_EXTENT, Real};

pub use self::plan::{SparseDecision, SparsePlan};
use crate::{AsSparse, Cpu, Result};

const LIMIT: u64 = MAX_EXTENT as u64;

/// `A B`, once. For values that change, a [`SparsePlan`] is faster.
///
/// Give a view's `transposed()` for `Aᵀ` or `Bᵀ`. CSR operands are read where they lie, and others
/// are first copied into rows. The result has an entry wherever there is a term, even if the terms
/// cancel. It has the same bits on any number of threads.
///
/// ```
/// use sparse_dispatch::{Cpu, Csr, multiply_sparse};
///
/// let a = Csr::new((2, 2), vec![0, 2, 3], vec![0, 1, 1], vec![1.0, 2.0, 3.0])?;
/// let square = multiply_sparse(&Cpu::new(), &a, &a)?;
/// assert_eq!(square.to_dense()?, [1.0, 8.0, 0.0, 9.0]);
/// let normal = multiply_sparse(&Cpu::new(), &a.view().transposed(), &a)?;
/// assert_eq!(normal.to_dense()?, [1.0, 2.0, 2.0, 13.0]);
/// # Ok::<(), sparse_dispatch::Error>(())
/// ```
///
/// # Errors
/// If the shapes do not fit, or an offset or an index does not fit its matrix. A result that would
/// not fit in memory is [refused](crate::FormatError::ResultTooLarge) before it is allocated. So is one
/// with more entries than a [`Csr`] holds, for which there is [`large::multiply_sparse`].
pub fn multiply_sparse<T: Field>(
    cpu: &Cpu,
    a: &impl AsSparse<T>,
    b: &impl AsSparse<T>,
) -> Result<Csr<T>> {
    Ok(large::multiply_up_to(LIMIT, cpu, a, b)?.try_into()?)
}

/// The `count` largest entries of each row of `A B`, leaving out any below `threshold`. The whole
/// product is never held.
///
/// Of equal values, those in the lesser columns are kept. A NaN counts as the largest value, so that
/// it reaches the result. Each row is sorted by column, as in any [`Csr`].
///
/// ```
/// use sparse_dispatch::{Cpu, Csr, multiply_top};
///
/// let a = Csr::new((2, 2), vec![0, 2, 3], vec![0, 1, 1], vec![1.0, 2.0, 3.0])?;
/// let best = multiply_top(&Cpu::new(), &a, &a, 1, Some(8.5))?;
/// assert!(best.triplets().eq([(1, 1, 9.0)]));
/// # Ok::<(), sparse_dispatch::Error>(())
/// ```
///
/// # Errors
/// As for [`multiply_sparse`], and if the threshold is NaN.
pub fn multiply_top<T: Real>(
    cpu: &Cpu,
    a: &impl AsSparse<T>,
    b: &impl AsSparse<T>,
    count: usize,
    threshold: Option<T>,
) -> Result<Csr<T>> {
    Ok(large::top_up_to(LIMIT, cpu, (a, b), count, threshold)?.try_into()?)
}

/// `Aᵀ A`. One triangle is summed and then mirrored, so the result is exactly symmetric.
///
/// # Errors
/// As for [`multiply_sparse`].
pub fn gram<T: Real>(cpu: &Cpu, a: &impl AsSparse<T>) -> Result<Csr<T>> {
    a.with_arrays(|a| Ok((RealOperations::get().gram)(cpu, a, LIMIT)?.try_into()?))
}

/// [`gram`] as a dense matrix, row after row. That suits a tall A, whose columns mostly meet.
///
/// # Errors
/// As for [`multiply_sparse`].
pub fn gram_dense<T: Real>(cpu: &Cpu, a: &impl AsSparse<T>) -> Result<Vec<T>> {
    a.with_arrays(|a| Ok((RealOperations::get().dense_gram)(cpu, a)?))
}

/// `alpha A + beta B`. It has an entry wherever either matrix has, even if they cancel.
///
/// # Errors
/// As for [`multiply_sparse`].
pub fn add<T: Field>(
    cpu: &Cpu,
    alpha: T,
    a: &impl AsSparse<T>,
    beta: T,
    b: &impl AsSparse<T>,
) -> Result<Csr<T>> {
    Ok(large::add_up_to(LIMIT, cpu, (a, b), [alpha, beta])?.try_into()?)
}
