//! CSR and CSC arrays that stay their owner's.

use std::ops::Range;

use crate::error::check_length;
use crate::large::{rebased, small_limit};
use crate::{Csc, Csr, Element, FormatError, MAX_EXTENT, Shape};

/// A type of offsets and indices: `i32`, `u32`, `i64`, `u64`, `isize` or `usize`. The trait is sealed.
pub trait SparseIndex: private::Sealed {}

mod private {
    pub trait Sealed: bytemuck::Pod {
        const IS_SIGNED: bool;
    }
}

macro_rules! sparse_index {
    ($($type:ty),*) => {$(
        impl SparseIndex for $type {}

        impl private::Sealed for $type {
            const IS_SIGNED: bool = Self::MIN != 0;
        }
    )*};
}

sparse_index!(i32, u32, i64, u64, isize, usize);

/// Offsets or indices of any [`SparseIndex`] type. A negative one reads as too large.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Words<'a> {
    Narrow(&'a [u32]),
    Wide(&'a [u64]),
}

/// Evaluates an expression for the slice inside [`Words`], of either width.
#[doc(hidden)]
#[macro_export]
macro_rules! with_words {
    ($words:expr, $slice:ident => $body:expr) => {
        match $words {
            $crate::backend::Words::Narrow($slice) => $body,
            $crate::backend::Words::Wide($slice) => $body,
        }
    };
}

impl<'a> Words<'a> {
    fn new<I: SparseIndex>(words: &'a [I]) -> Self {
        match size_of::<I>() {
            4 => Self::Narrow(bytemuck::cast_slice(words)),
            _ => Self::Wide(bytemuck::cast_slice(words)),
        }
    }

    /// How many there are.
    #[inline]
    pub fn count(self) -> usize {
        with_words!(self, words => words.len())
    }

    /// The one at this place.
    #[inline]
    pub fn at(self, place: usize) -> usize {
        with_words!(self, words => words[place] as usize)
    }

    /// Some of them.
    #[inline]
    pub fn slice(self, places: Range<usize>) -> Self {
        match self {
            Self::Narrow(words) => Self::Narrow(&words[places]),
            Self::Wide(words) => Self::Wide(&words[places]),
        }
    }

    /// Whether each is below `limit`, which is at most 2³¹. Gathering signs vectorises everywhere.
    #[inline(always)]
    pub fn are_below(self, limit: usize) -> bool {
        let most = limit.wrapping_sub(1);
        with_words!(self, words => {
            let signs = words.iter().fold(0, |signs, &word| {
                signs | word | word.wrapping_neg().wrapping_add(most as _)
            });
            signs.leading_zeros() > 0
        })
    }

    /// Whether each is the one before, or up to the limit on a row's entries more. Between a first of 0
    /// and a last that is in range, none is then negative.
    #[inline(always)]
    pub fn rise(self) -> bool {
        match self {
            Self::Narrow(words) => {
                steps(words).fold(0, |faults, (last, word)| {
                    faults | u32::from(word < last) | word.wrapping_sub(last) >> 31
                }) == 0
            }
            Self::Wide(words) => {
                steps(words).fold(0, |all, (last, word)| all | word.wrapping_sub(last)) >> 31 == 0
            }
        }
    }

    /// One of them, with its sign.
    fn signed(self, place: usize, is_signed: bool) -> i128 {
        match (self, is_signed) {
            (Self::Narrow(words), true) => (words[place] as i32).into(),
            (Self::Wide(words), true) => (words[place] as i64).into(),
            _ => self.at(place) as i128,
        }
    }

    /// Names the first that is negative or past any matrix's limit.
    fn check_magnitudes(self, what: &'static str, is_signed: bool) -> Result<(), FormatError> {
        let Some(place) = (0..self.count()).find(|&place| self.at(place) > MAX_EXTENT) else {
            return Ok(());
        };
        Err(FormatError::IndexOutOfRange { what, place, value: self.signed(place, is_signed) })
    }
}

#[inline(always)]
fn steps<W: Copy>(words: &[W]) -> impl Iterator<Item = (W, W)> {
    words.iter().copied().zip(words.get(1..).unwrap_or_default().iter().copied())
}

/// A matrix's offsets and indices, by rows. Those of a CSC matrix are the rows of its transpose.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct RowsRef<'a> {
    pub shape: Shape,
    pub offsets: Words<'a>,
    pub columns: Words<'a>,
}

impl RowsRef<'_> {
    /// The number of entries.
    #[inline]
    pub fn nnz(self) -> usize {
        self.columns.count()
    }

    /// Where a row's entries lie.
    #[inline]
    pub fn row_range(self, row: usize) -> Range<usize> {
        self.offsets.at(row)..self.offsets.at(row + 1)
    }
}

/// A borrowed matrix of either orientation. Its lengths and its outer offsets have been checked.
#[derive(Clone, Copy, Debug)]
pub struct Compressed<'a, T> {
    rows: RowsRef<'a>,
    values: &'a [T],
    /// Whether the offsets, and the indices, are of signed types.
    are_signed: [bool; 2],
    is_by_columns: bool,
    is_checked: bool,
}

impl<'a, T: Element> Compressed<'a, T> {
    fn new<O: SparseIndex, I: SparseIndex>(
        shape: Shape,
        is_by_columns: bool,
        (offsets, indices, values): (&'a [O], &'a [I], &'a [T]),
    ) -> Result<Self, FormatError> {
        let shape = if is_by_columns { shape.check()?.transposed() } else { shape.check()? };
        let rows = RowsRef { shape, offsets: Words::new(offsets), columns: Words::new(indices) };
        let are_signed = [O::IS_SIGNED, I::IS_SIGNED];
        let matrix = Self { rows, values, are_signed, is_by_columns, is_checked: false };
        let what = if is_by_columns { "column offsets" } else { "row offsets" };
        check_length(what, shape.rows() + 1, offsets.len())?;
        check_length("values", indices.len(), values.len())?;
        if rows.offsets.at(0) != 0 || rows.offsets.at(shape.rows()) != indices.len() {
            matrix.check()?;
        }
        Ok(matrix)
    }

    /// The dimensions.
    pub fn shape(&self) -> Shape {
        if self.is_by_columns { self.rows.shape.transposed() } else { self.rows.shape }
    }

    /// The arrays of the pattern, which may be at fault unless it [is checked](Self::is_checked).
    pub fn rows(&self) -> RowsRef<'a> {
        self.rows
    }

    /// The entries.
    pub fn values(&self) -> &'a [T] {
        self.values
    }

    /// Whether its [`rows`](Self::rows) are those of its transpose.
    pub fn is_by_columns(&self) -> bool {
        self.is_by_columns
    }

    /// Whether it is known to pass [`check`](Self::check).
    pub fn is_checked(&self) -> bool {
        self.is_checked
    }

    /// Whether it has too many entries to be worked on whole.
    pub fn is_large(&self) -> bool {
        self.values.len() > small_limit()
    }

    /// Calls `visit` with some of its rows, or if it is by columns some of those. It has been checked.
    pub fn with_band<R>(
        &self,
        lanes: Range<usize>,
        visit: impl FnOnce(Compressed<'_, T>) -> R,
    ) -> Result<R, FormatError> {
        let RowsRef { shape, offsets, columns } = self.rows;
        let entries = offsets.at(lanes.start)..offsets.at(lanes.end);
        let offsets = Words::Narrow(&rebased(offsets.slice(lanes.start..lanes.end + 1))?);
        let (shape, columns) =
            (Shape::new(lanes.len(), shape.cols()), columns.slice(entries.clone()));
        let rows = RowsRef { shape, offsets, columns };
        Ok(visit(Compressed { rows, values: &self.values[entries], ..*self }))
    }

    fn transposed(self) -> Self {
        Self { is_by_columns: !self.is_by_columns, ..self }
    }

    /// Reads every offset and index.
    ///
    /// # Errors
    /// Names the first that does not fit the shape.
    pub fn check(&self) -> Result<(), FormatError> {
        let RowsRef { shape, offsets, columns } = self.rows;
        let has_ends = offsets.at(0) == 0 && offsets.at(shape.rows()) == columns.count();
        if self.is_checked || has_ends && offsets.rise() && columns.are_below(shape.cols()) {
            return Ok(());
        }
        if !self.is_large() {
            offsets.check_magnitudes("offset", self.are_signed[0])?;
        } else if !(has_ends && offsets.rise()) {
            let is_astray = |&place: &usize| match place {
                0 => offsets.at(0) != 0,
                _ => !offsets.slice(place - 1..place + 1).rise(),
            };
            let place = (0..shape.rows()).find(is_astray).unwrap_or(shape.rows());
            let value = offsets.signed(place, self.are_signed[0]);
            return Err(FormatError::LargeOffset { place, value, nnz: columns.count() });
        }
        columns.check_magnitudes("index", self.are_signed[1])?;
        let fault =
            if self.is_large() { self.rows.check_columns() } else { self.rows.check_bounds() };
        if self.is_by_columns { fault.map_err(crate::csc::swap_axes) } else { fault }
    }
}

macro_rules! view {
    ($view:ident, $transpose:ident, $is_by_columns:literal, $indices:ident) => {
        impl<'a, T: Element> $view<'a, T> {
            /// Borrows the arrays. Entries may be in any order and of any number, and duplicates add up.
            ///
            /// It takes no time: the offsets and indices are checked by whatever reads them.
            ///
            /// # Errors
            /// If a length does not fit `shape`, or the offsets do not run from 0 to the number of
            /// entries.
            pub fn new<O: SparseIndex, I: SparseIndex>(
                shape: impl Into<Shape>,
                offsets: &'a [O],
                $indices: &'a [I],
                values: &'a [T],
            ) -> Result<Self, FormatError> {
                Compressed::new(shape.into(), $is_by_columns, (offsets, $indices, values)).map(Self)
            }

            /// The dimensions.
            pub fn shape(&self) -> Shape {
                self.0.shape()
            }

            /// The number of entries, duplicates included.
            pub fn nnz(&self) -> usize {
                self.0.values.len()
            }

            /// The transpose, which has the same arrays.
            pub fn transposed(self) -> $transpose<'a, T> {
                $transpose(self.0.transposed())
            }
        }

        #[doc(hidden)]
        impl<'a, T> From<$view<'a, T>> for Compressed<'a, T> {
            fn from(view: $view<'a, T>) -> Self {
                view.0
            }
        }
    };
}

/// A matrix in compressed sparse rows, on arrays that you own.
///
/// ```
/// let (offsets, columns, values) = ([0_i64, 2, 3], [1_i32, 0, 1], [2.0, 1.0, 3.0]);
/// let a = sparse_format::CsrRef::new((2, 2), &offsets, &columns, &values)?;
/// assert_eq!(a.nnz(), 3);
/// # Ok::<(), sparse_format::FormatError>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct CsrRef<'a, T>(Compressed<'a, T>);

/// A matrix in compressed sparse columns, on arrays that you own.
#[derive(Clone, Copy, Debug)]
pub struct CscRef<'a, T>(Compressed<'a, T>);

view!(CsrRef, CscRef, false, columns);
view!(CscRef, CsrRef, true, rows);

impl<'a, T> CsrRef<'a, T> {
    pub(crate) fn of_checked(rows: RowsRef<'a>, values: &'a [T]) -> Self {
        Self(Compressed {
            rows,
            values,
            are_signed: [false; 2],
            is_by_columns: false,
            is_checked: true,
        })
    }
}

impl<T: Element> Csr<T> {
    /// Borrows it.
    pub fn view(&self) -> CsrRef<'_, T> {
        CsrRef::of_checked(self.pattern().as_rows(), self.values())
    }
}

impl<T: Element> Csc<T> {
    /// Borrows it.
    pub fn view(&self) -> CscRef<'_, T> {
        self.transpose.view().transposed()
    }
}
