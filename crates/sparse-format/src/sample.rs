//! The dense side of a sampled product.

use num_traits::{One, Zero};
use tile_layout::{AsDense, AsDenseMut, DenseMut, DenseRef, Host, Space};

use crate::backend::check_vector;
use crate::{Element, OperandError, Shape};

/// The operands of `values = alpha * (L Rᵀ) + beta * values`, taken only where a sparse A has entries.
///
/// L has a row for each row of A, and R one for each column. For `Y = A X`, the gradient of A's
/// values is the sample with Y's gradient as L and X as R. While `beta` is 0, `values` is never read.
#[derive(Debug)]
#[must_use = "a sample is computed only when it is given to a sampler"]
pub struct Sample<'a, T: Element, S: Space = Host> {
    left: DenseRef<'a, T, S>,
    right: DenseRef<'a, T, S>,
    values: DenseMut<'a, T, S>,
    alpha: T::Accumulator,
    beta: T::Accumulator,
}

impl<'a, T: Element, S: Space> Sample<'a, T, S> {
    /// `values = L Rᵀ`. `values` is a contiguous vector, in the order of A's own.
    pub fn new(
        left: &'a (impl AsDense<T, S> + ?Sized),
        right: &'a (impl AsDense<T, S> + ?Sized),
        values: &'a mut (impl AsDenseMut<T, S> + ?Sized),
    ) -> Self {
        let (left, right, values) = (left.as_dense(), right.as_dense(), values.as_dense_mut());
        Self { left, right, values, alpha: One::one(), beta: Zero::zero() }
    }

    /// Scales `L Rᵀ`.
    pub fn with_alpha(self, alpha: T::Accumulator) -> Self {
        Self { alpha, ..self }
    }

    /// Adds this multiple of what `values` held before.
    pub fn with_beta(self, beta: T::Accumulator) -> Self {
        Self { beta, ..self }
    }
}

/// What back ends read. It is not API.
#[doc(hidden)]
impl<'a, T: Element, S: Space> Sample<'a, T, S> {
    /// L.
    pub fn left(&self) -> DenseRef<'a, T, S> {
        self.left
    }

    /// R.
    pub fn right(&self) -> DenseRef<'a, T, S> {
        self.right
    }

    /// The output, to read.
    pub fn values(&self) -> DenseRef<'_, T, S> {
        self.values.as_dense()
    }

    /// The output, to write.
    pub fn values_mut(&mut self) -> DenseMut<'_, T, S> {
        self.values.as_dense_mut()
    }

    /// The factor of `L Rᵀ`.
    pub fn alpha(&self) -> T::Accumulator {
        self.alpha
    }

    /// The factor of the old values.
    pub fn beta(&self) -> T::Accumulator {
        self.beta
    }

    /// The number of columns of L and R, which the product sums over.
    pub fn width(&self) -> usize {
        self.left.layout().cols()
    }

    /// Checks the operands against A's shape and its number of stored values.
    pub fn check(&self, a: Shape, stored: usize) -> Result<(), OperandError> {
        let [left, right] =
            [self.left.layout(), self.right.layout()].map(|l| Shape::new(l.rows(), l.cols()));
        if left.rows() != a.rows() || right != Shape::new(a.cols(), left.cols()) {
            return Err(OperandError::SampleShape { a, left, right });
        }
        check_vector("values", stored, self.values.layout())
    }
}
