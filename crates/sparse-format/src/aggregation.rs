//! The dense side of an aggregation: a product whose terms are reduced in any of four ways.

use tile_layout::{AsDense, AsDenseMut, DenseMut, DenseRef, Host, Space};

use crate::backend::check_vector;
use crate::{Element, OperandError, Product, Shape};

/// How the terms `A[i, k] * X[k, j]` of a row's entries become one result. A row without entries gives 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// Their sum, as in a plain product.
    Sum,
    /// Their sum over their number. An explicit zero counts.
    Mean,
    /// The largest, or NaN if any is.
    Max,
    /// The least, or NaN if any is.
    Min,
}

/// The operands of a [`Product`] in which a [`Reduction`] takes the place of the sum.
///
/// The product's options apply to the reduced value, as they would to `A X`.
#[derive(Debug)]
#[must_use = "an aggregation is computed only when it is given to an aggregator"]
#[non_exhaustive]
pub struct Aggregation<'a, T: Element, S: Space = Host> {
    #[doc(hidden)]
    pub reduction: Reduction,
    #[doc(hidden)]
    pub product: Product<'a, T, S>,
    #[doc(hidden)]
    pub values: Option<DenseRef<'a, T, S>>,
    #[doc(hidden)]
    pub argmax: Option<DenseMut<'a, i32, S>>,
}

impl<'a, T: Element, S: Space> Aggregation<'a, T, S> {
    /// Reduces with the matrix's own values.
    pub fn new(reduction: Reduction, product: Product<'a, T, S>) -> Self {
        Self { reduction, product, values: None, argmax: None }
    }

    /// Uses these values for this call: one for each entry, in the order of the array that made the
    /// matrix. Those of duplicates are summed first.
    pub fn with_values(self, values: &'a (impl AsDense<T, S> + ?Sized)) -> Self {
        Self { values: Some(values.as_dense()), ..self }
    }

    /// For a maximum or a minimum, also writes its argument, as a gradient needs: for each element of
    /// Y, the column of A whose term won, or -1 in a row without entries.
    ///
    /// The array has Y's shape. Of equal terms the first wins, and so does the first NaN.
    pub fn with_argmax(self, argmax: &'a mut (impl AsDenseMut<i32, S> + ?Sized)) -> Self {
        let given = argmax.as_dense_mut();
        let held = if self.product.is_linear() { given.transposed() } else { given };
        Self { argmax: Some(held), ..self }
    }

    /// Checks the operands against A's shape and its number of entries. It is not API.
    #[doc(hidden)]
    pub fn check(&self, a: Shape, nnz: usize) -> Result<(), OperandError> {
        if self.product.is_transposed() {
            return Err(OperandError::TransposedAggregation {});
        }
        self.product.check(a)?;
        self.values.map_or(Ok(()), |values| check_vector("values", nnz, values.layout()))?;
        let Some(argmax) = &self.argmax else { return Ok(()) };
        if !matches!(self.reduction, Reduction::Max | Reduction::Min) {
            return Err(OperandError::NoArgmax {});
        }
        let [y, found] = [self.product.y().layout(), argmax.layout()]
            .map(|layout| self.product.as_given(layout.rows(), layout.cols()));
        if found == y { Ok(()) } else { Err(OperandError::ArgmaxShape { y, found }) }
    }
}
