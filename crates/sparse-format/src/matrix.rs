//! A matrix in whichever format it was given.

use std::sync::Arc;

use crate::error::check_length;
use crate::memory::check_padding;
use crate::{Bsr, Csr, Element, Format, FormatError, Shape, TwoFour};

/// A shared matrix in one of the formats that a caller can hand over. Cloning it copies nothing.
///
/// Conversions move values and never look at them. A position that a format adds holds +0.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Matrix<T> {
    /// Compressed sparse rows.
    Csr(Arc<Csr<T>>),
    /// Two entries in each group of four columns.
    TwoFour(Arc<TwoFour<T>>),
    /// Block sparse rows.
    Bsr(Arc<Bsr<T>>),
}

impl<T: Element> Matrix<T> {
    /// The dimensions.
    pub fn shape(&self) -> Shape {
        match self {
            Self::Csr(matrix) => matrix.shape(),
            Self::TwoFour(matrix) => matrix.shape(),
            Self::Bsr(matrix) => matrix.shape(),
        }
    }

    /// How it is stored.
    pub fn format(&self) -> Format {
        match self {
            Self::Csr(_) => Format::Csr,
            Self::TwoFour(_) => Format::TwoFour,
            Self::Bsr(matrix) => Format::Bsr(matrix.block_size()),
        }
    }

    /// The stored values, in the format's own order.
    pub fn values(&self) -> &[T] {
        match self {
            Self::Csr(matrix) => matrix.values(),
            Self::TwoFour(matrix) => matrix.values(),
            Self::Bsr(matrix) => matrix.values(),
        }
    }

    /// The number of stored positions inside the matrix, zeros included.
    pub fn nnz(&self) -> usize {
        match self {
            Self::Csr(_) | Self::TwoFour(_) => self.values().len(),
            Self::Bsr(matrix) => matrix.nnz(),
        }
    }

    /// Every stored position inside the matrix, as CSR. A CSR matrix is shared, not copied.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn to_csr(&self) -> Result<Arc<Csr<T>>, FormatError> {
        match self {
            Self::Csr(matrix) => Ok(Arc::clone(matrix)),
            Self::TwoFour(matrix) => matrix.to_csr().map(Arc::new),
            Self::Bsr(matrix) => matrix.to_csr().map(Arc::new),
        }
    }

    /// The matrix in `format`, shared if it is in that already. A format that is not
    /// [structured](Format::is_structured) gives the CSR that its kernels pack from.
    ///
    /// # Errors
    /// If it does not fit the format, or would be both mostly padding and large.
    pub fn convert(&self, format: Format) -> Result<Self, FormatError> {
        if format == self.format() {
            return Ok(self.clone());
        }
        let csr = self.to_csr()?;
        Ok(match format {
            Format::Csr | Format::Ell | Format::Sell | Format::Hyb | Format::Csr5 => csr.into(),
            Format::Dense => {
                let positions = csr.shape().rows().saturating_mul(csr.shape().cols());
                check_padding(format, csr.nnz(), positions, size_of::<T>())?;
                csr.into()
            }
            Format::Bitmap => {
                let positions = csr.shape().rows().saturating_mul(csr.shape().cols());
                check_padding(format, csr.nnz(), positions / 8, 1)?;
                csr.into()
            }
            Format::TwoFour => TwoFour::from_csr(&csr)?.into(),
            Format::Bsr(block_size) => Bsr::from_csr(&csr, block_size)?.into(),
        })
    }

    /// The transpose. BSR stays BSR, and the other formats give CSR.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn transposed(&self) -> Result<Self, FormatError> {
        match self {
            Self::Bsr(matrix) => matrix.transposed().map(Self::from),
            Self::Csr(_) | Self::TwoFour(_) => self.to_csr()?.transposed().map(Self::from),
        }
    }

    /// The same format and pattern with other values, in the order of [`values`](Self::values).
    ///
    /// # Errors
    /// If the number of values differs, or there is not enough memory.
    pub fn with_values<U: Element>(&self, values: Vec<U>) -> Result<Matrix<U>, FormatError> {
        check_length("values", self.values().len(), values.len())?;
        self.refilled(values)
    }
}

impl<T> Matrix<T> {
    /// [`with_values`](Self::with_values) for any types, such as `()` to keep just the pattern. It is not API.
    #[doc(hidden)]
    pub fn refilled<U>(&self, values: Vec<U>) -> Result<Matrix<U>, FormatError> {
        Ok(match self {
            Self::Csr(matrix) => matrix.with_values(values)?.into(),
            Self::TwoFour(matrix) => matrix.with_values(values)?.into(),
            Self::Bsr(matrix) => matrix.with_values(values)?.into(),
        })
    }

    /// The bytes that it has allocated. It is not API.
    #[doc(hidden)]
    pub fn held_bytes(&self) -> usize {
        match self {
            Self::Csr(matrix) => matrix.held_bytes(),
            Self::TwoFour(matrix) => matrix.held_bytes(),
            Self::Bsr(matrix) => matrix.held_bytes(),
        }
    }
}

macro_rules! matrix_from {
    ($($format:ident),*) => {$(
        impl<T> From<$format<T>> for Matrix<T> {
            fn from(matrix: $format<T>) -> Self {
                Self::$format(Arc::new(matrix))
            }
        }

        impl<T> From<Arc<$format<T>>> for Matrix<T> {
            fn from(matrix: Arc<$format<T>>) -> Self {
                Self::$format(matrix)
            }
        }
    )*};
}

matrix_from!(Csr, TwoFour, Bsr);
