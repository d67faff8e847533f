//! The dense side of a product, as every back end takes it.

use num_traits::{One, Zero};
use tile_layout::{AsDense, AsDenseMut, DenseLayout, DenseMut, DenseRef, Host, Space};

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
    #[error("the {what} must be a contiguous vector of {expected} elements, not {found}")]
    #[non_exhaustive]
    Vector { what: &'static str, expected: usize, found: DenseLayout },
    #[error("A is {a}, so sampling needs {} and {} rows of one width, not {left} and {right}", a.rows(), a.cols())]
    #[non_exhaustive]
    SampleShape { a: Shape, left: Shape, right: Shape },
}

impl OperandError {
    /// Checks that an operand is one contiguous column of `expected` elements.
    ///
    /// # Errors
    /// Names it as `what`, if it is not.
    pub fn check_vector(
        what: &'static str,
        expected: usize,
        found: DenseLayout,
    ) -> Result<(), Self> {
        if (found.rows(), found.cols()) == (expected, 1) && found.has_contiguous_columns() {
            Ok(())
        } else {
            Err(Self::Vector { what, expected, found })
        }
    }
}

/// A function applied to each element of Y, last of all. Each keeps a NaN.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Activation {
    /// `y`.
    #[default]
    Identity,
    /// `max(y, 0)`.
    Relu,
    /// `y * (1 + erf(y / √2)) / 2`, not its tanh approximation. It takes -∞ to 0.
    Gelu,
}

/// The operands of `Y = alpha * A * X + beta * Y`, for a sparse A.
///
/// `alpha` starts at 1 and `beta` at 0. While `beta` is 0, Y is never read. With every option,
/// `Y[i, j] = activation(alpha * row_scales[i] * (A X)[i, j] + beta * Y[i, j] + bias[i])`,
/// computed in the accumulator type and rounded once.
#[derive(Debug)]
pub struct Product<'a, T: Element, S = Host> {
    x: DenseRef<'a, T, S>,
    y: DenseMut<'a, T, S>,
    alpha: T::Accumulator,
    beta: T::Accumulator,
    row_scales: Option<DenseRef<'a, T::Accumulator, S>>,
    bias: Option<DenseRef<'a, T, S>>,
    activation: Activation,
}

impl<'a, T: Element, S: Space> Product<'a, T, S> {
    /// `Y = A X`. A slice or buffer stands for one column.
    pub fn new(
        x: &'a (impl AsDense<T, S> + ?Sized),
        y: &'a mut (impl AsDenseMut<T, S> + ?Sized),
    ) -> Self {
        Self {
            x: x.as_dense(),
            y: y.as_dense_mut(),
            alpha: One::one(),
            beta: Zero::zero(),
            row_scales: None,
            bias: None,
            activation: Activation::Identity,
        }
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

    /// Scales each row of A by its own factor.
    #[must_use]
    pub fn with_row_scales(self, scales: &'a (impl AsDense<T::Accumulator, S> + ?Sized)) -> Self {
        Self { row_scales: Some(scales.as_dense()), ..self }
    }

    /// Adds a value for each row of A: one for each output feature of a linear layer.
    #[must_use]
    pub fn with_bias(self, bias: &'a (impl AsDense<T, S> + ?Sized)) -> Self {
        Self { bias: Some(bias.as_dense()), ..self }
    }

    /// Applies a function to each result.
    #[must_use]
    pub fn with_activation(self, activation: Activation) -> Self {
        Self { activation, ..self }
    }

    /// The factor of each row of A, if any.
    pub fn row_scales(&self) -> Option<DenseRef<'a, T::Accumulator, S>> {
        self.row_scales
    }

    /// The term added for each row of A, if any.
    pub fn bias(&self) -> Option<DenseRef<'a, T, S>> {
        self.bias
    }

    /// The function applied last.
    pub fn activation(&self) -> Activation {
        self.activation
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
        let row_scales = self.row_scales.map(|scales| ("row scales", scales.layout()));
        let bias = self.bias.map(|bias| ("bias", bias.layout()));
        let check = |(what, layout)| OperandError::check_vector(what, a.rows(), layout);
        row_scales.into_iter().chain(bias).try_for_each(check)
    }
}
