//! Other crates' dense types are read and written where they lie.

use faer::{Col, Mat, MatRef};
use insta::assert_snapshot;
use nalgebra_sparse::na::{DMatrix, DMatrixViewMut, Dyn, Vector3, Vector4};
use ndarray::{Array1, Array2, ArrayViewMut2, Axis, ShapeBuilder, s};
use sparse_dispatch::{AsDense, DenseMut, DenseRef, Result, ViewError};

use crate::{expected, numbered, plan};

const UNTOUCHED: f64 = -7.0;

#[test]
fn ndarray_in_any_order_with_steps() -> Result<()> {
    for (x_by_columns, y_by_columns) in [(false, false), (false, true), (true, false)] {
        let x = Array2::from_shape_fn((9, 6).set_f(x_by_columns), |(row, col)| numbered(row, col));
        let mut y = Array2::from_elem((5, 6).set_f(y_by_columns), UNTOUCHED);
        let x = x.slice(s![1..;2, 1..]);
        let view = DenseRef::try_from(x)?;
        assert_eq!(view.as_ptr(), x.as_ptr());
        plan().spmm(&view, &mut DenseMut::try_from(y.slice_mut(s![..;2, ..5]))?)?;
        for ((row, col), &found) in y.indexed_iter() {
            let product = || expected(row / 2, col, |row, col| x[(row, col)]);
            assert_eq!(found, if row % 2 == 0 && col < 5 { product() } else { UNTOUCHED });
        }
    }
    Ok(())
}

#[test]
fn ndarray_vectors_broadcasts_and_empty_arrays() -> Result<()> {
    let (x, mut y) = (Array1::from_elem(4, 1.0), Array1::zeros(3));
    plan().spmv(&DenseRef::try_from(&x)?, &mut DenseMut::try_from(&mut y)?)?;
    assert_eq!(y.to_vec(), [3.0, 0.0, 12.0]);

    let mut y = Array2::zeros((3, 4));
    let repeated = DenseRef::try_from(x.broadcast((4, 4)).unwrap())?;
    plan().spmm(&repeated, &mut DenseMut::try_from(&mut *y)?)?;
    assert!(y.columns().into_iter().all(|column| column.to_vec() == [3.0, 0.0, 12.0]));

    let (x, mut y) = (Array2::<f64>::zeros((4, 0)), Array2::<f64>::zeros((3, 0)));
    plan().spmm(&DenseRef::try_from(&*x)?, &mut DenseMut::try_from(&mut y)?)
}

#[test]
fn a_reversed_axis_is_refused_unless_it_has_one_element() {
    let mut owned = Array2::<f64>::zeros((4, 2));
    owned.invert_axis(Axis(0));
    assert_snapshot!(DenseRef::try_from(&owned).unwrap_err(), @"a 4 x 2 view with strides (-2, 1) runs backwards; copy it, or undo the reversal");
    assert!(matches!(DenseMut::try_from(&mut owned), Err(ViewError::NegativeStride { .. })));

    let mut faer = Mat::from_fn(4, 2, numbered);
    let refusals = [
        DenseRef::try_from(faer.reverse_cols()).err(),
        DenseRef::try_from(faer.col(0).reverse_rows()).err(),
        DenseMut::try_from(faer.reverse_rows_mut()).err(),
    ];
    assert!(refusals.iter().all(|error| matches!(error, Some(ViewError::NegativeStride { .. }))));
    let column = DenseRef::try_from(faer.subcols(1, 1).reverse_cols()).unwrap();
    assert_eq!(column.column_slice(0), Some([11.0, 12.0, 13.0, 14.0].as_slice()));
}

#[test]
fn faer_matrices_columns_and_views() -> Result<()> {
    let (x, mut y) = (Mat::from_fn(4, 5, numbered), Mat::full(3, 5, f64::NAN));
    assert_eq!(x.as_dense().as_ptr(), x.as_ptr());
    plan().spmm(&x, &mut y)?;
    assert_eq!(y, Mat::from_fn(3, 5, |row, col| expected(row, col, numbered)));

    let mut column = Col::<f64>::zeros(3);
    plan().spmv(&x.col(2).to_owned(), &mut column)?;
    assert_eq!(column, y.col(2));

    let mut rows = Mat::full(4, 3, UNTOUCHED);
    let ones = DenseRef::try_from(MatRef::from_repeated_ref(&1.0, 4, 2))?;
    plan().spmm(&ones, &mut DenseMut::try_from(rows.subrows_mut(0, 2).transpose_mut())?)?;
    let mut last = DenseMut::try_from(rows.row_mut(3).transpose_mut())?;
    plan().spmv(&DenseRef::try_from(x.col(0))?, &mut last)?;
    let sums = [3.0, 0.0, 12.0];
    assert_eq!(rows, Mat::from_fn(4, 3, |i, j| [sums[j], sums[j], UNTOUCHED, y[(j, 0)]][i]));

    plan().spmm(&Mat::<f64>::zeros(4, 0), &mut Mat::<f64>::zeros(3, 0))?;
    assert!(plan().spmm(&Mat::<f64>::zeros(0, 2), &mut Mat::<f64>::zeros(0, 2)).is_err());
    Ok(())
}

#[test]
fn nalgebra_matrices_vectors_and_views() -> Result<()> {
    let mut y = Vector3::zeros();
    plan().spmv(&Vector4::repeat(1.0), &mut y)?;
    assert_eq!(y, Vector3::new(3.0, 0.0, 12.0));

    let (x, mut y) = (DMatrix::from_fn(8, 3, numbered), DMatrix::repeat(4, 3, UNTOUCHED));
    assert_eq!(x.as_dense().as_ptr(), x.as_ptr());
    let x = x.view_with_steps((1, 1), (4, 2), (1, 0));
    plan().spmm(&x, &mut y.view_mut((0, 0), (3, 2)))?;
    let product = |row, col| expected(row, col, |row, col| x[(row, col)]);
    let is_inside = |row, col| row < 3 && col < 2;
    let wanted = |row, col| if is_inside(row, col) { product(row, col) } else { UNTOUCHED };
    assert_eq!(y, DMatrix::from_fn(4, 3, wanted));

    // Its columns interleave, but no element is named twice.
    let mut data = [UNTOUCHED; 8];
    let mut y = DMatrixViewMut::<_, Dyn, Dyn>::from_slice_with_strides_mut(&mut data, 3, 2, 2, 3);
    plan().spmm(&x, &mut y)?;
    assert_eq!(y, DMatrix::from_fn(3, 2, product));
    assert_eq!([data[1], data[6]], [UNTOUCHED; 2]);
    Ok(())
}

#[test]
fn an_output_with_a_single_row_may_have_any_row_stride() {
    let mut data = [0.0; 3];
    let row = ArrayViewMut2::from_shape((1, 3).strides((0, 1)), &mut data).unwrap();
    let x = DenseRef::try_from(MatRef::from_repeated_ref(&1.0, 1, 4)).unwrap();
    plan().linear(&x, &mut DenseMut::try_from(row).unwrap()).unwrap();
    assert_eq!(data, [3.0, 0.0, 12.0]);
}
