//! The dense side of a product, as every back end takes it.

use num_traits::{One, Zero};
use tile_layout::{AsDense, AsDenseMut, DenseMut, DenseRef, Host, Space};

use crate::{Element, Shape};

/// Why operands do not fit a matrix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum OperandError {
    #[error("A is {a} and X is {x}, but X must have {} rows", a.cols())]
    #[non_exhaustive]
    InputShape { a: Shape, x: Shape },
    #[error("A is {a} and X is {x}, so Y must be {} x {}, but it is {y}", a.rows(), x.cols())]
    #[non_exhaustive]
    OutputShape { a: Shape, x: Shape, y: Shape },
}

/// The operands of `Y = alpha * A * X + beta * Y`, for a sparse A.
///
/// `alpha` starts at 1 and `beta` at 0. While `beta` is 0, Y is never read.
#[derive(Debug)]
pub struct Product<'a, T: Element, S = Host> {
    x: DenseRef<'a, T, S>,
    y: DenseMut<'a, T, S>,
    alpha: T::Accumulator,
    beta: T::Accumulator,
}

impl<'a, T: Element, S: Space> Product<'a, T, S> {
    /// `Y = A X`. A slice or buffer stands for one column.
    pub fn new(
        x: &'a (impl AsDense<T, S> + ?Sized),
        y: &'a mut (impl AsDenseMut<T, S> + ?Sized),
    ) -> Self {
        Self { x: x.as_dense(), y: y.as_dense_mut(), alpha: One::one(), beta: Zero::zero() }
    }

    /// `Y = X Aᵀ`, as in a linear layer: each row of X is one input, and each row of Y one output.
    /// It is held, and named in errors, as `Yᵀ = A Xᵀ`.
    pub fn linear(
        x: &'a (impl AsDense<T, S> + ?Sized),
        y: &'a mut (impl AsDenseMut<T, S> + ?Sized),
    ) -> Self {
        let product = Self::new(x, y);
        Self { x: product.x.transposed(), y: product.y.transposed(), ..product }
    }

    /// Scales `A X`.
    #[must_use]
    pub fn with_alpha(self, alpha: T::Accumulator) -> Self {
        Self { alpha, ..self }
    }

    /// Adds this multiple of what Y held before.
    #[must_use]
    pub fn with_beta(self, beta: T::Accumulator) -> Self {
        Self { beta, ..self }
    }

    /// The input.
    pub fn x(&self) -> DenseRef<'a, T, S> {
        self.x
    }

    /// The output, to read.
    pub fn y(&self) -> DenseRef<'_, T, S> {
        self.y.as_dense()
    }

    /// The output, to write.
    pub fn y_mut(&mut self) -> DenseMut<'_, T, S> {
        self.y.as_dense_mut()
    }

    /// The factor of `A X`.
    pub fn alpha(&self) -> T::Accumulator {
        self.alpha
    }

    /// The factor of the old Y.
    pub fn beta(&self) -> T::Accumulator {
        self.beta
    }

    /// The number of columns of X.
    pub fn width(&self) -> usize {
        self.x.layout().cols()
    }

    /// Checks the operands against A's shape.
    ///
    /// # Errors
    /// Gives the shapes that disagree.
    pub fn check(&self, a: Shape) -> Result<(), OperandError> {
        let [x, y] = [self.x.layout(), self.y.layout()].map(|l| Shape::new(l.rows(), l.cols()));
        if x.rows() != a.cols() {
            return Err(OperandError::InputShape { a, x });
        }
        if y != Shape::new(a.rows(), x.cols()) {
            return Err(OperandError::OutputShape { a, x, y });
        }
        Ok(())
    }
}
