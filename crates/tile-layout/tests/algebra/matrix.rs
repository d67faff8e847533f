//! Row-major and column-major strides.

use tile_layout::MatrixLayout::{self, ColMajor, RowMajor};
use tile_layout::{DenseLayout, MatrixMisfit};

use crate::notation::assert_fails;

#[test]
fn strides_are_classified() {
    assert_eq!(MatrixLayout::default(), RowMajor);
    for (shape, strides, expected) in [
        ([4, 8], [8, 1], Some(RowMajor)),
        ([4, 8], [16, 1], Some(RowMajor)),
        ([4, 8], [1, 4], Some(ColMajor)),
        ([1, 8], [1, 1], Some(RowMajor)),
        ([1, 8], [0, 1], Some(RowMajor)),
        ([8, 1], [1, 1], Some(RowMajor)),
        ([8, 1], [1, 4], Some(ColMajor)),
        ([4, 8], [2, 1], None),
        ([4, 8], [16, 2], None),
        ([4, 8], [0, 1], None),
        ([0, 8], [0, 5], Some(RowMajor)),
        ([8, 0], [1, 8], Some(RowMajor)),
        ([8, 1], [3, 7], Some(RowMajor)),
        ([1, 8], [7, 3], Some(ColMajor)),
        ([1, 1], [0, 0], Some(RowMajor)),
        ([8, 1], [0, 1], None),
        ([1, 8], [1, 0], None),
    ] {
        let found = MatrixLayout::from_shape_and_strides(&shape, &strides, None);
        match expected {
            Some(layout) => assert_eq!(found, Ok(layout), "{shape:?} {strides:?}"),
            None => assert_fails!(found, MatrixMisfit::NotContiguous { .. }),
        }
        let dense = DenseLayout::strided(shape[0], shape[1], strides[0], strides[1]);
        assert_eq!(dense.matrix_layout(), expected);
    }
}

#[test]
fn batch_strides_are_ignored() {
    assert_eq!(MatrixLayout::from_shape_and_strides(&[3, 4, 8], &[0, 1, 4], None), Ok(ColMajor));
}

#[test]
fn a_packing_dim_decides() {
    let packed = |strides: [usize; 2], dim| {
        MatrixLayout::from_shape_and_strides(&[4, 8], &strides, Some(dim))
    };
    assert_eq!(packed([2, 1], 0), Ok(RowMajor));
    assert_eq!(packed([1, 1], 1), Ok(ColMajor));
    assert_fails!(packed([1, 4], 0), MatrixMisfit::NotContiguous { .. });
    assert_fails!(packed([8, 1], 1), MatrixMisfit::NotContiguous { .. });
    assert_fails!(packed([8, 1], 2), MatrixMisfit::PackingDim { dim: 2, .. });
}

#[test]
fn a_matrix_needs_two_dims_and_a_stride_for_each() {
    let classify = |shape, strides| MatrixLayout::from_shape_and_strides(shape, strides, None);
    assert_fails!(classify(&[4], &[1]), MatrixMisfit::Rank { extents: 1, strides: 1, .. });
    assert_fails!(
        classify(&[4, 8], &[32, 8, 1]),
        MatrixMisfit::Rank { extents: 2, strides: 3, .. }
    );
    assert_fails!(RowMajor.to_strides(&[4]), MatrixMisfit::Rank { extents: 1, .. });
}

#[test]
fn layouts_give_strides() {
    for (layout, shape, strides) in [
        (RowMajor, &[3, 4][..], &[4, 1][..]),
        (ColMajor, &[3, 4], &[1, 3]),
        (RowMajor, &[2, 3, 4], &[12, 4, 1]),
        (ColMajor, &[2, 3, 4], &[12, 1, 3]),
        (ColMajor, &[5, 2, 3, 4], &[24, 12, 1, 3]),
        (RowMajor, &[2, 0, 3, 0], &[3, 3, 1, 1]),
        (ColMajor, &[2, 0, 4], &[4, 1, 1]),
    ] {
        assert_eq!(&*layout.to_strides(shape).unwrap(), strides);
    }
    assert_fails!(RowMajor.to_strides(&[2, usize::MAX, 2]), MatrixMisfit::Overflow { .. });
}
