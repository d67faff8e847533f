//! The two view types.
//!
//! They hold pointers rather than slices, because the gaps between a view's rows may belong to
//! someone else, and because device memory cannot be a slice.

use std::marker::PhantomData;
use std::ops::Range;

use super::{AsDense, AsDenseMut, DenseLayout, Host, Space, ViewError};

/// A shared view of a dense matrix.
///
/// ```
/// use tile_layout::{DenseLayout, DenseRef};
///
/// let data = [1, 2, 3, 4, 5, 6];
/// let view = DenseRef::new(&data, DenseLayout::row_major(2, 3))?;
/// assert_eq!(view.transposed().get(2, 0), Some(&3));
/// # Ok::<(), tile_layout::ViewError>(())
/// ```
#[derive(Debug)]
pub struct DenseRef<'a, T, S = Host> {
    first: *const T,
    layout: DenseLayout,
    space: S,
    borrow: PhantomData<&'a [T]>,
}

/// An exclusive view of a dense matrix. No two of its elements share an address.
#[derive(Debug)]
pub struct DenseMut<'a, T, S = Host> {
    view: DenseRef<'a, T, S>,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: a `DenseRef` grants what a `&[T]` does, and these are the bounds of `&[T]`.
unsafe impl<T: Sync, S: Space> Send for DenseRef<'_, T, S> {}
// SAFETY: as above.
unsafe impl<T: Sync, S: Space> Sync for DenseRef<'_, T, S> {}

impl<T, S: Space> Copy for DenseRef<'_, T, S> {}

impl<T, S: Space> Clone for DenseRef<'_, T, S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<'a, T, S: Space> DenseRef<'a, T, S> {
    /// Views a slice, `Vec` or device buffer as a matrix.
    ///
    /// # Errors
    /// If `layout` reaches past the end of `data`.
    pub fn new(
        data: &'a (impl AsDense<T, S> + ?Sized),
        layout: DenseLayout,
    ) -> Result<Self, ViewError> {
        let vector = data.as_dense();
        layout.check_within(vector.layout)?;
        Ok(Self { layout, ..vector })
    }

    /// Views memory that other code owns.
    ///
    /// # Safety
    /// Every element of `layout` must be an aligned, initialised `T` in one allocation in `space`,
    /// and must not be written for `'a`.
    pub unsafe fn from_raw_parts(first: *const T, layout: DenseLayout, space: S) -> Self {
        Self { first, layout, space, borrow: PhantomData }
    }

    /// The extents and strides.
    pub fn layout(&self) -> DenseLayout {
        self.layout
    }

    /// Where the elements live.
    pub fn space(&self) -> S {
        self.space
    }

    /// The address of element `(0, 0)` in [`space`](Self::space).
    pub fn as_ptr(&self) -> *const T {
        self.first
    }

    /// The transpose, without a copy.
    pub fn transposed(self) -> Self {
        Self { layout: self.layout.transposed(), ..self }
    }

    /// A rectangle of this view.
    ///
    /// # Errors
    /// If either range lies outside the view.
    pub fn block(self, rows: Range<usize>, cols: Range<usize>) -> Result<Self, ViewError> {
        let (offset, layout) = self.layout.block(rows, cols)?;
        Ok(Self { first: self.first.wrapping_add(offset), layout, ..self })
    }
}

impl<'a, T> DenseRef<'a, T> {
    /// An element, if it exists.
    #[inline]
    pub fn get(&self, row: usize, col: usize) -> Option<&'a T> {
        // SAFETY: the constructors vouch for every element of the layout, in host memory.
        self.layout.offset(row, col).map(|offset| unsafe { &*self.first.add(offset) })
    }

    /// A column as a slice, if it exists and its elements are adjacent.
    #[inline]
    pub fn column_slice(&self, col: usize) -> Option<&'a [T]> {
        // SAFETY: `column_parts` returns elements of the layout, which the constructors vouch for.
        self.column_parts(col).map(|(first, len)| unsafe { std::slice::from_raw_parts(first, len) })
    }

    #[inline]
    fn column_parts(&self, col: usize) -> Option<(*const T, usize)> {
        if col >= self.layout.cols() || !self.layout.has_contiguous_columns() {
            return None;
        }
        Some(match self.layout.offset(0, col) {
            Some(offset) => (self.first.wrapping_add(offset), self.layout.rows()),
            None => (std::ptr::dangling(), 0),
        })
    }
}

impl<'a, T, S: Space> DenseMut<'a, T, S> {
    /// Views a slice, `Vec` or device buffer as a matrix.
    ///
    /// # Errors
    /// If `layout` reaches past the end of `data`, or names an element twice.
    pub fn new(
        data: &'a mut (impl AsDenseMut<T, S> + ?Sized),
        layout: DenseLayout,
    ) -> Result<Self, ViewError> {
        let vector = data.as_dense_mut().view;
        layout.check_within(vector.layout)?;
        layout.check_disjoint()?;
        Ok(Self::exclusive(DenseRef { layout, ..vector }))
    }

    /// Views memory that other code owns.
    ///
    /// # Safety
    /// Every element of `layout` must be a distinct, aligned, initialised `T` in one allocation in
    /// `space`, and must not be read or written by anything else for `'a`.
    pub unsafe fn from_raw_parts(first: *mut T, layout: DenseLayout, space: S) -> Self {
        Self::exclusive(DenseRef { first, layout, space, borrow: PhantomData })
    }

    fn exclusive(view: DenseRef<'a, T, S>) -> Self {
        Self { view, borrow: PhantomData }
    }

    /// The extents and strides.
    pub fn layout(&self) -> DenseLayout {
        self.view.layout
    }

    /// Where the elements live.
    pub fn space(&self) -> S {
        self.view.space
    }

    /// The address of element `(0, 0)` in [`space`](Self::space).
    pub fn as_mut_ptr(&mut self) -> *mut T {
        self.view.first.cast_mut()
    }

    /// The transpose, without a copy.
    pub fn transposed(self) -> Self {
        Self::exclusive(self.view.transposed())
    }

    /// A rectangle of this view.
    ///
    /// # Errors
    /// If either range lies outside the view.
    pub fn block(self, rows: Range<usize>, cols: Range<usize>) -> Result<Self, ViewError> {
        self.view.block(rows, cols).map(Self::exclusive)
    }
}

impl<T> DenseMut<'_, T> {
    /// An element, if it exists.
    #[inline]
    pub fn get_mut(&mut self, row: usize, col: usize) -> Option<&mut T> {
        let offset = self.view.layout.offset(row, col)?;
        // SAFETY: the constructors vouch for sole access to every element, in host memory.
        Some(unsafe { &mut *self.as_mut_ptr().add(offset) })
    }

    /// A column as a slice, if it exists and its elements are adjacent.
    #[inline]
    pub fn column_slice_mut(&mut self, col: usize) -> Option<&mut [T]> {
        let (first, len) = self.view.column_parts(col)?;
        // SAFETY: these are elements of the layout, to which the constructors vouch for sole access.
        Some(unsafe { std::slice::from_raw_parts_mut(first.cast_mut(), len) })
    }
}

impl<T, S: Space> AsDense<T, S> for DenseRef<'_, T, S> {
    fn as_dense(&self) -> DenseRef<'_, T, S> {
        *self
    }
}

impl<T, S: Space> AsDense<T, S> for DenseMut<'_, T, S> {
    fn as_dense(&self) -> DenseRef<'_, T, S> {
        self.view
    }
}

impl<T, S: Space> AsDenseMut<T, S> for DenseMut<'_, T, S> {
    fn as_dense_mut(&mut self) -> DenseMut<'_, T, S> {
        DenseMut::exclusive(self.view)
    }
}

// SAFETY: a `DenseMut` grants what a `&mut [T]` does, and this is the bound of `&mut [T]`.
unsafe impl<T: Send, S: Space> Send for DenseMut<'_, T, S> {}
