//! Telling row-major strides from column-major ones.

use std::fmt::{self, Debug};
use std::ops::Deref;

use crate::List;

/// Why strides and a [`MatrixLayout`] could not be converted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum MatrixMisfit {
    #[error("a matrix needs 2 or more extents and as many strides, not {extents} and {strides}")]
    #[non_exhaustive]
    Rank { extents: usize, strides: usize },
    #[error("the packing dim counts from the innermost and must be 0 or 1, not {dim}")]
    #[non_exhaustive]
    PackingDim { dim: usize },
    #[error("the shape {shape:?} with strides {strides:?} is neither row-major nor column-major")]
    #[non_exhaustive]
    NotContiguous { shape: Vec<usize>, strides: Vec<usize> },
    #[error("the shape {shape:?} spans more elements than can be addressed")]
    #[non_exhaustive]
    Overflow { shape: Vec<usize> },
}

/// Which of a matrix's two axes is contiguous. There may be gaps along the other.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize,
)]
pub enum MatrixLayout {
    /// The elements of a row are adjacent.
    #[default]
    RowMajor,
    /// The elements of a column are adjacent.
    ColMajor,
}

impl MatrixLayout {
    /// Classifies the last two dims, ignoring batch strides. Where both layouts fit, it is
    /// row-major.
    ///
    /// For quantised data, `packing_dim` says which dim shares words, counting from the innermost.
    /// It then decides the layout, and must have stride 1.
    ///
    /// # Errors
    /// `Rank`, `PackingDim` or `NotContiguous`.
    pub fn from_shape_and_strides(
        shape: &[usize],
        strides: &[usize],
        packing_dim: Option<usize>,
    ) -> Result<Self, MatrixMisfit> {
        let (&[.., rows, cols], &[.., row_stride, col_stride], true) =
            (shape, strides, shape.len() == strides.len())
        else {
            return Err(MatrixMisfit::Rank { extents: shape.len(), strides: strides.len() });
        };
        let layout = match packing_dim {
            None => Self::classify((rows, row_stride), (cols, col_stride)),
            Some(0) => (col_stride == 1).then_some(Self::RowMajor),
            Some(1) => (row_stride == 1).then_some(Self::ColMajor),
            Some(dim) => return Err(MatrixMisfit::PackingDim { dim }),
        };
        layout.ok_or_else(|| MatrixMisfit::NotContiguous {
            shape: shape.to_vec(),
            strides: strides.to_vec(),
        })
    }

    pub(crate) fn classify(
        (rows, row_stride): (usize, usize),
        (cols, col_stride): (usize, usize),
    ) -> Option<Self> {
        if rows == 0 || cols == 0 || col_stride == 1 && (rows == 1 || row_stride >= cols) {
            Some(Self::RowMajor)
        } else if row_stride == 1 && (cols == 1 || col_stride >= rows) {
            Some(Self::ColMajor)
        } else if cols == 1 && (rows == 1 || row_stride >= 1) {
            Some(Self::RowMajor)
        } else {
            (rows == 1 && col_stride >= 1).then_some(Self::ColMajor)
        }
    }

    /// The strides of a batch of matrices without gaps. Zero extents count as 1.
    ///
    /// # Errors
    /// `Rank` for fewer than two extents, or `Overflow`.
    pub fn to_strides(
        self,
        shape: &[usize],
    ) -> Result<impl Deref<Target = [usize]> + Debug + use<>, MatrixMisfit> {
        let rank = shape.len();
        if rank < 2 {
            return Err(MatrixMisfit::Rank { extents: rank, strides: rank });
        }
        let mut fastest_first: List<_> = (0..rank).rev().collect();
        if self == Self::ColMajor {
            fastest_first.swap(0, 1);
        }
        let mut strides = List::from_elem(1_usize, rank);
        for (&inner, &outer) in fastest_first.iter().zip(&fastest_first[1..]) {
            strides[outer] = strides[inner]
                .checked_mul(shape[inner].max(1))
                .ok_or_else(|| MatrixMisfit::Overflow { shape: shape.to_vec() })?;
        }
        Ok(strides)
    }
}

impl fmt::Display for MatrixLayout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::RowMajor => "row-major",
            Self::ColMajor => "column-major",
        })
    }
}
