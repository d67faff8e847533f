//! The forms in which a weight is stored: dense, or as 2:4 values with a bitmask.

use safetensors::Dtype as StoredType;
use sparse_format::{Element, Shape, TwoFour};
use tile_layout::DenseLayout;

use super::tensor::Tensor;
use crate::fit::Fit;
use crate::limits::{check_memory, extent, zeroed};
use crate::{DenseArray, Fault};

#[derive(Clone, Copy)]
pub(super) enum Stored<'a> {
    Dense(Tensor<'a>),
    Compressed(Compressed<'a>),
}

/// A 2:4 matrix of M x K. Our form has values `[M, K/4, 2]`, which no loader can take for a dense
/// weight. That of compressed-tensors has values `[M, K/2]` and a tensor that holds M and K.
#[derive(Clone, Copy)]
pub(super) struct Compressed<'a> {
    pub(super) values: Tensor<'a>,
    pub(super) bitmask: Tensor<'a>,
    pub(super) extents: Option<Tensor<'a>>,
    /// The weight is the transpose of this matrix.
    pub(super) is_transposed: bool,
}

impl<'a> Stored<'a> {
    pub(super) fn values(self) -> Tensor<'a> {
        match self {
            Self::Dense(values) | Self::Compressed(Compressed { values, .. }) => values,
        }
    }

    pub(super) fn rank(self) -> usize {
        match self {
            Self::Dense(tensor) => tensor.shape().len(),
            Self::Compressed(_) => 2,
        }
    }

    /// The weight's dimensions, if it is a matrix.
    pub(super) fn shape(self) -> Result<Shape, Fault> {
        match self {
            Self::Dense(tensor) => match *tensor.shape() {
                [rows, cols] => Ok(Shape::new(rows, cols)),
                _ => Err(tensor.wrong_rank("a 2-D")),
            },
            Self::Compressed(form) if form.is_transposed => Ok(form.shape()?.transposed()),
            Self::Compressed(form) => form.shape(),
        }
    }

    /// Every element, row-major.
    pub(super) fn read<T: Element>(self, fit: Fit) -> Result<DenseArray<T>, Fault> {
        let layout = match *self.values().shape() {
            [len] if self.rank() == 1 => DenseLayout::vector(len),
            _ if self.rank() != 2 => return Err(self.values().wrong_rank("a 1-D or 2-D")),
            _ => self.shape().map(|shape| DenseLayout::row_major(shape.rows(), shape.cols()))?,
        };
        let values = match self {
            Self::Dense(tensor) => tensor.to_vec(fit)?,
            Self::Compressed(form) => {
                let matrix = form.read::<T>(fit)?;
                check_memory(2 * size_of_val(matrix.values()) as u64)?;
                match form.is_transposed {
                    true => transposed(&matrix.to_dense()?, matrix.shape())?,
                    false => matrix.to_dense()?,
                }
            }
        };
        Ok(DenseArray { values, layout, is_vector: self.rank() == 1 })
    }
}

impl Compressed<'_> {
    fn shape(self) -> Result<Shape, Fault> {
        let (values, bitmask) = (self.values.shape(), self.bitmask.shape());
        let (rows, cols) = match (self.extents, values) {
            (Some(extents), _) => read_extents(extents)?,
            (None, &[rows, groups, ..]) => (rows as u128, 4 * groups as u128),
            (None, _) => return Err(self.values.wrong_rank("a 3-D")),
        };
        let (rows, cols) = (extent("rows", rows)?, extent("columns", cols)?);
        let kind = self.bitmask.info.dtype;
        let fits = values == [rows, cols / 4, 2] || values == [rows, cols / 2];
        if !fits || bitmask != [rows, cols.div_ceil(8)] || kind != StoredType::U8 {
            return Err(Fault::Unexpected {
                expected: "M x K/2 values of 2:4, and a U8 bitmask [M, K/8]",
                found: format!("{values:?} and {kind} {bitmask:?} for M = {rows} and K = {cols}"),
            });
        }
        Ok(Shape::new(rows, cols))
    }

    /// The 2:4 matrix, whether or not the weight is its transpose.
    pub(super) fn read<T: Element>(self, fit: Fit) -> Result<TwoFour<T>, Fault> {
        let (shape, bitmask) = (self.shape()?, self.bitmask.raw(0..self.bitmask.byte_len())?);
        Ok(TwoFour::from_bitmask(shape, &bitmask, self.values.to_vec(fit)?)?)
    }
}

fn read_extents(tensor: Tensor<'_>) -> Result<(u128, u128), Fault> {
    match tensor.to_vec::<f64>(Fit::of::<f64>())?[..] {
        [rows, cols] if [rows, cols].iter().all(|size| *size >= 0.0 && size.fract() == 0.0) => {
            Ok((rows as u128, cols as u128))
        }
        ref sizes => {
            let found = format!("{:?}", &sizes[..sizes.len().min(8)]);
            Err(Fault::Unexpected { expected: "a shape of rows and columns", found })
        }
    }
}

/// The transpose of a row-major matrix of this shape, row-major too.
pub(super) fn transposed<T: Element>(values: &[T], shape: Shape) -> Result<Vec<T>, Fault> {
    /// A band of this many rows is read across, so that both sides use whole cache lines.
    const BAND_ROWS: usize = 32;
    let (rows, cols) = (shape.rows(), shape.cols());
    let mut result = zeroed(values.len())?;
    for first in (0..rows).step_by(BAND_ROWS) {
        for (col, line) in result.chunks_exact_mut(rows).enumerate() {
            for row in first..rows.min(first + BAND_ROWS) {
                line[row] = values[row * cols + col];
            }
        }
    }
    Ok(result)
}
