//! The dense side of a product, as every back end takes it.

use std::ops::Range;

use num_traits::{One, Zero};
use tile_layout::{AsDense, AsDenseMut, DenseLayout, DenseMut, DenseRef, Host, Space};

use crate::any_dense::{Mut, rows_of};
use crate::backend::{AnyDense, check_vector};
use crate::{Dtype, Element, Gives, Shape};

/// Why operands do not fit a matrix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum OperandError {
    /// Shapes are as the caller has them. `form` names the product, such as `X Aᵀ`.
    #[error("A is {a} and X is {x}, but {form} needs an X with {needed} {axis}")]
    #[non_exhaustive]
    InputShape { a: Shape, x: Shape, form: &'static str, needed: usize, axis: &'static str },
    #[error("A is {a} and X is {x}, so Y = {form} must be {needed}, but it is {y}")]
    #[non_exhaustive]
    OutputShape { a: Shape, x: Shape, y: Shape, form: &'static str, needed: Shape },
    #[error(
        "a product with the transpose of A sums over A's rows, so it takes no row scales; scale X instead"
    )]
    #[non_exhaustive]
    TransposedRowScales {},
    #[error("an aggregator reduces along the rows of its matrix; make one of the transpose")]
    #[non_exhaustive]
    TransposedAggregation {},
    #[error("Y is {y}, so the argmax must be too, but it is {found}")]
    #[non_exhaustive]
    ArgmaxShape { y: Shape, found: Shape },
    #[error("A is {a} and B is {b}, but A B needs a B with {} rows", a.cols())]
    #[non_exhaustive]
    FactorShapes { a: Shape, b: Shape },
    #[error("A is {a} and B is {b}, but a sum needs them alike")]
    #[non_exhaustive]
    TermShapes { a: Shape, b: Shape },
    #[error("A is {a}, so a solve needs a B and an X of {} rows and one width, not {b} and {x}", a.rows())]
    #[non_exhaustive]
    SolveShapes { a: Shape, b: Shape, x: Shape },
    #[error("a complex product takes no activation")]
    #[non_exhaustive]
    ComplexActivation {},
    #[error("only a maximum or a minimum has an argmax")]
    #[non_exhaustive]
    NoArgmax {},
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

#[doc(hidden)]
impl OperandError {
    pub fn check_factors(a: Shape, b: Shape) -> Result<(), Self> {
        if a.cols() == b.rows() { Ok(()) } else { Err(Self::FactorShapes { a, b }) }
    }

    pub fn check_terms(a: Shape, b: Shape) -> Result<(), Self> {
        if a == b { Ok(()) } else { Err(Self::TermShapes { a, b }) }
    }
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
/// Y[i, j] = activation(alpha * row_scales[i] * input_scales[j] * (A X)[i, j]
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
    is_transposed: bool,
    is_conjugated: bool,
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
            is_transposed: false,
            is_conjugated: false,
        }
    }

    /// `Y = X Aᵀ`, as in a linear layer: each row of X is one input, and each row of Y one output.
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

    /// Multiplies by the transpose of A: `Y = Aᵀ X`, or for a [`linear`](Self::linear) product `Y = X A`.
    pub fn with_transposed_a(self) -> Self {
        Self { is_transposed: true, ..self }
    }

    /// Multiplies by the complex conjugate of A. A real matrix is its own.
    pub fn with_conjugated_a(self) -> Self {
        Self { is_conjugated: true, ..self }
    }

    /// Multiplies by the conjugate transpose of A: `Y = Aᴴ X`.
    pub fn with_adjoint_a(self) -> Self {
        self.with_transposed_a().with_conjugated_a()
    }

    /// Scales `A X`.
    pub fn with_alpha(self, alpha: T::Accumulator) -> Self {
        Self { alpha, ..self }
    }

    /// Adds this multiple of what Y held before.
    pub fn with_beta(self, beta: T::Accumulator) -> Self {
        Self { beta, ..self }
    }

    /// Scales each row of A by its own factor: one for each output feature of a linear layer.
    pub fn with_row_scales(self, scales: &'a (impl AsDense<T::Accumulator, S> + ?Sized)) -> Self {
        Self { row_scales: Some(scales.as_dense()), ..self }
    }

    /// Scales each input by its own factor. An input is a column of X, or for a
    /// [`linear`](Self::linear) product a row.
    pub fn with_input_scales(self, scales: &'a (impl AsDense<T::Accumulator, S> + ?Sized)) -> Self {
        Self { column_scales: Some(scales.as_dense()), ..self }
    }

    /// [`with_input_scales`](Self::with_input_scales), by its name in `Y = A X`.
    pub fn with_column_scales(
        self,
        scales: &'a (impl AsDense<T::Accumulator, S> + ?Sized),
    ) -> Self {
        self.with_input_scales(scales)
    }

    /// Adds a value of Y's type to each row of Y, or for a linear product to each column.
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

    /// Whether the caller's X and Y are the transposes of these.
    pub fn is_linear(&self) -> bool {
        self.is_linear
    }

    /// Whether it multiplies by the transpose of A.
    pub fn is_transposed(&self) -> bool {
        self.is_transposed
    }

    /// Whether it multiplies by the conjugate of A, or of its transpose.
    pub fn is_conjugated(&self) -> bool {
        self.is_conjugated
    }

    /// The same product, for the transpose of its matrix.
    pub fn for_transpose(self) -> Self {
        Self { is_transposed: !self.is_transposed, ..self }
    }

    /// The part of a checked product that gives these rows of Y.
    pub fn for_rows(&mut self, rows: Range<usize>) -> Product<'_, T, S> {
        Product {
            row_scales: self.row_scales.map(|scales| rows_of(scales, rows.clone())),
            bias: self.bias.map(|bias| bias.rows(rows.clone())),
            multiplier: self.multiplier.map(|multiplier| multiplier.rows(rows.clone())),
            y: self.y.rows(rows),
            ..*self
        }
    }

    /// The part that adds the terms of these rows of X. Such parts run in order, and the last finishes Y.
    pub fn for_terms(&mut self, rows: Range<usize>) -> Product<'_, T, S> {
        let is_last = rows.end == self.x.layout().rows();
        Product {
            beta: if rows.start == 0 { self.beta } else { One::one() },
            bias: self.bias.filter(|_| is_last),
            activation: if is_last { self.activation } else { Activation::Identity },
            multiplier: self.multiplier.filter(|_| is_last),
            x: rows_of(self.x, rows),
            y: self.y.rows(0..self.y().layout().rows()),
            ..*self
        }
    }

    /// The shape of an operand as the caller has it.
    pub(crate) fn as_given(&self, rows: usize, cols: usize) -> Shape {
        if self.is_linear { Shape::new(cols, rows) } else { Shape::new(rows, cols) }
    }

    /// Checks the operands against A's shape.
    pub fn check(&self, a: Shape) -> Result<(), OperandError> {
        let applied = if self.is_transposed { a.transposed() } else { a };
        let shape_of = |layout: DenseLayout| self.as_given(layout.rows(), layout.cols());
        let (x, y) = (shape_of(self.x.layout()), shape_of(self.y().layout()));
        let form = [["A X", "Aᵀ X"], ["X Aᵀ", "X A"]][usize::from(self.is_linear)]
            [usize::from(self.is_transposed)];
        if self.x.layout().rows() != applied.cols() {
            let axis = if self.is_linear { "columns" } else { "rows" };
            return Err(OperandError::InputShape { a, x, form, needed: applied.cols(), axis });
        }
        let needed = self.as_given(applied.rows(), self.width());
        if y != needed {
            return Err(OperandError::OutputShape { a, x, y, form, needed });
        }
        if self.is_transposed && self.row_scales.is_some() {
            return Err(OperandError::TransposedRowScales {});
        }
        if T::DTYPE.is_complex() && self.activation != Activation::Identity {
            return Err(OperandError::ComplexActivation {});
        }
        let inputs = match self.is_linear {
            true => "scales for the rows of X",
            false => "scales for the columns of X",
        };
        let vectors = [
            ("scales for the rows of A", a.rows(), self.row_scales.map(|scales| scales.layout())),
            (inputs, self.width(), self.column_scales.map(|scales| scales.layout())),
            ("bias", applied.rows(), self.bias.map(AnyDense::layout)),
        ];
        for (what, len, layout) in vectors {
            layout.map_or(Ok(()), |layout| check_vector(what, len, layout))?;
        }
        if let Some(multiplier) = self.multiplier {
            let (found, dtype, y_dtype) =
                (shape_of(multiplier.layout()), multiplier.dtype(), self.y().dtype());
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
