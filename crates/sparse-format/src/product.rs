//! The dense side of a product, as every back end takes it.

use num_traits::{One, Zero};
use tile_layout::{AsDense, AsDenseMut, DenseLayout, DenseMut, DenseRef, Host, Space};

use crate::any_dense::Mut;
use crate::backend::{AnyDense, check_vector};
use crate::{Dtype, Element, Gives, Shape};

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
    #[error("Y is of {y}, so the bias must be too, but it is of {bias}")]
    #[non_exhaustive]
    BiasType { y: Dtype, bias: Dtype },
    #[error("Y is {y} of {y_dtype}, so the multiplier must be too, but it is {found} of {dtype}")]
    #[non_exhaustive]
    Multiplier { y: Shape, y_dtype: Dtype, found: Shape, dtype: Dtype },
    #[error(
        "an i32 Y gets the exact sums: alpha must be 1 and beta 0 or 1, with no scales, bias, \
         activation or multiplier; for those, give a floating-point Y"
    )]
    #[non_exhaustive]
    InexactSums {},
    #[error("operands of width {width} need {needed} bytes of scratch, but were given {found}")]
    #[non_exhaustive]
    ScratchTooSmall { width: usize, needed: usize, found: usize },
    #[error("the matrix is {matrix}, but its mask is {mask}")]
    #[non_exhaustive]
    MaskShape { matrix: Shape, mask: Shape },
}

/// A function applied to each element of Y. Each keeps a NaN.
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
    /// `y / (1 + exp(-y))`. It takes -∞ to 0.
    Silu,
}

/// The operands of `Y = alpha * A * X + beta * Y`, for a sparse A.
///
/// `alpha` starts at 1 and `beta` at 0. While `beta` is 0, Y is never read. With every option,
///
/// ```text
/// Y[i, j] = activation(alpha * row_scales[i] * column_scales[j] * (A X)[i, j]
///                      + beta * Y[i, j] + bias[i]) * multiplier[i, j]
/// ```
///
/// computed in the accumulator type and rounded once. X holds `T`, and Y holds that or
/// [a wider type](Gives).
#[derive(Debug)]
#[must_use = "a product is computed only when it is given to a plan or a matrix"]
pub struct Product<'a, T: Element, S: Space = Host> {
    x: DenseRef<'a, T, S>,
    y: Mut<'a, S>,
    alpha: T::Accumulator,
    beta: T::Accumulator,
    row_scales: Option<DenseRef<'a, T::Accumulator, S>>,
    column_scales: Option<DenseRef<'a, T::Accumulator, S>>,
    bias: Option<AnyDense<'a, S>>,
    activation: Activation,
    multiplier: Option<AnyDense<'a, S>>,
    /// Whether the caller's X, Y and multiplier are the transposes of these.
    is_linear: bool,
}

impl<'a, T: Element, S: Space> Product<'a, T, S> {
    /// `Y = A X`. A slice or buffer stands for one column.
    pub fn new<Y: Element>(
        x: &'a (impl AsDense<T, S> + ?Sized),
        y: &'a mut (impl AsDenseMut<Y, S> + ?Sized),
    ) -> Self
    where
        T: Gives<Y>,
    {
        Self {
            x: x.as_dense(),
            y: Y::erase_mut(y.as_dense_mut()),
            alpha: One::one(),
            beta: Zero::zero(),
            row_scales: None,
            column_scales: None,
            bias: None,
            activation: Activation::Identity,
            multiplier: None,
            is_linear: false,
        }
    }

    /// `Y = X Aᵀ`, as in a linear layer: each row of X is one input, and each row of Y one output.
    /// It is held, and named in errors, as `Yᵀ = A Xᵀ`.
    pub fn linear<Y: Element>(
        x: &'a (impl AsDense<T, S> + ?Sized),
        y: &'a mut (impl AsDenseMut<Y, S> + ?Sized),
    ) -> Self
    where
        T: Gives<Y>,
    {
        let product = Self::new(x, y);
        Self { x: product.x.transposed(), y: product.y.transposed(), is_linear: true, ..product }
    }

    /// Scales `A X`.
    pub fn with_alpha(self, alpha: T::Accumulator) -> Self {
        Self { alpha, ..self }
    }

    /// Adds this multiple of what Y held before.
    pub fn with_beta(self, beta: T::Accumulator) -> Self {
        Self { beta, ..self }
    }

    /// Scales each row of A by its own factor.
    pub fn with_row_scales(self, scales: &'a (impl AsDense<T::Accumulator, S> + ?Sized)) -> Self {
        Self { row_scales: Some(scales.as_dense()), ..self }
    }

    /// Scales each column of X by its own factor: one for each input of a linear layer.
    pub fn with_column_scales(
        self,
        scales: &'a (impl AsDense<T::Accumulator, S> + ?Sized),
    ) -> Self {
        Self { column_scales: Some(scales.as_dense()), ..self }
    }

    /// Adds a value of Y's type for each row of A: one for each output feature of a linear layer.
    pub fn with_bias<Y: Element>(self, bias: &'a (impl AsDense<Y, S> + ?Sized)) -> Self
    where
        T: Gives<Y>,
    {
        Self { bias: Some(AnyDense::new(bias.as_dense())), ..self }
    }

    /// Applies a function to each result.
    pub fn with_activation(self, activation: Activation) -> Self {
        Self { activation, ..self }
    }

    /// Multiplies each result, after the activation, by its own element of an array with Y's type
    /// and shape. A gated MLP gives its up projection here, with [`Activation::Silu`].
    pub fn with_multiplier<Y: Element>(self, multiplier: &'a (impl AsDense<Y, S> + ?Sized)) -> Self
    where
        T: Gives<Y>,
    {
        let given = multiplier.as_dense();
        let held = if self.is_linear { given.transposed() } else { given };
        Self { multiplier: Some(AnyDense::new(held)), ..self }
    }
}

/// What back ends read. It is not API.
#[doc(hidden)]
impl<'a, T: Element, S: Space> Product<'a, T, S> {
    /// The factor of each row of A, if any.
    pub fn row_scales(&self) -> Option<DenseRef<'a, T::Accumulator, S>> {
        self.row_scales
    }

    /// The factor of each column of X, if any.
    pub fn column_scales(&self) -> Option<DenseRef<'a, T::Accumulator, S>> {
        self.column_scales
    }

    /// Whether it has any option but `alpha` and `beta`.
    pub fn has_epilogue(&self) -> bool {
        self.row_scales.is_some()
            || self.column_scales.is_some()
            || self.bias.is_some()
            || self.activation != Activation::Identity
            || self.multiplier.is_some()
    }

    /// The term added for each row of A, if any.
    pub fn bias(&self) -> Option<AnyDense<'a, S>> {
        self.bias
    }

    /// The factor of each activated result, if any.
    pub fn multiplier(&self) -> Option<AnyDense<'a, S>> {
        self.multiplier
    }

    /// The function applied to each result.
    pub fn activation(&self) -> Activation {
        self.activation
    }

    /// The input.
    pub fn x(&self) -> DenseRef<'a, T, S> {
        self.x
    }

    /// The output, to read.
    pub fn y(&self) -> AnyDense<'_, S> {
        self.y.as_any()
    }

    /// The output, to write, if it is of type `Y`.
    pub fn y_mut<Y: Element>(&mut self) -> Option<DenseMut<'_, Y, S>> {
        Y::recover_mut(&mut self.y)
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
    pub fn check(&self, a: Shape) -> Result<(), OperandError> {
        let [x, y] = [self.x.layout(), self.y().layout()].map(|l| Shape::new(l.rows(), l.cols()));
        if x.rows() != a.cols() {
            return Err(OperandError::InputShape { a, x });
        }
        if y != Shape::new(a.rows(), x.cols()) {
            return Err(OperandError::OutputShape { a, x, y });
        }
        let vectors = [
            ("row scales", a.rows(), self.row_scales.map(|scales| scales.layout())),
            ("column scales", x.cols(), self.column_scales.map(|scales| scales.layout())),
            ("bias", a.rows(), self.bias.map(AnyDense::layout)),
        ];
        for (what, len, layout) in vectors {
            layout.map_or(Ok(()), |layout| check_vector(what, len, layout))?;
        }
        if let Some(multiplier) = self.multiplier {
            let as_given = |layout: DenseLayout| match self.is_linear {
                true => Shape::new(layout.cols(), layout.rows()),
                false => Shape::new(layout.rows(), layout.cols()),
            };
            let [(y, y_dtype), (found, dtype)] =
                [self.y(), multiplier].map(|array| (as_given(array.layout()), array.dtype()));
            if (found, dtype) != (y, y_dtype) {
                return Err(OperandError::Multiplier { y, y_dtype, found, dtype });
            }
        }
        let y = self.y().dtype();
        if let Some(bias) = self.bias.map(AnyDense::dtype).filter(|&bias| bias != y) {
            return Err(OperandError::BiasType { y, bias });
        }
        let only_adds = self.alpha.is_one() && (self.beta.is_zero() || self.beta.is_one());
        if y == Dtype::I32 && (self.has_epilogue() || !only_adds) {
            return Err(OperandError::InexactSums {});
        }
        Ok(())
    }
}
