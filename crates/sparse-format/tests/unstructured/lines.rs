//! The small jobs on rows, columns and the diagonal.

use sparse_format::{Coo, Csr, FormatError, bf16};

/// ```text
/// 1 0 2 0
/// 0 0 0 0
/// 0 3 4 5
/// ```
fn example() -> Csr<f64> {
    let mut list = Coo::empty((3, 4)).unwrap();
    for (row, col, value) in [(2, 3, 5.0), (0, 0, 1.0), (2, 2, 1.0), (0, 2, 2.0), (2, 1, 3.0), (2, 2, 3.0)] {
        list.push(row, col, value).unwrap();
    }
    assert!(matches!(list.push(3, 0, 1.0), Err(FormatError::EntryOutOfRange { row: 3, .. })));
    list.to_csr().unwrap()
}

#[test]
fn entries_the_diagonal_and_sums_are_read() {
    let a = example();
    assert_eq!([a.get(2, 1), a.get(1, 1), a.get(3, 0), a.get(0, 1 << 32)], [Some(3.0), None, None, None]);
    assert_eq!(a.diagonal().unwrap(), [1.0, 0.0, 4.0]);
    assert_eq!(a.transposed().unwrap().diagonal().unwrap(), [1.0, 0.0, 4.0]);
    assert_eq!(a.row_sums().unwrap(), [3.0, 0.0, 12.0]);
    assert_eq!(a.column_sums().unwrap(), [1.0, 3.0, 6.0, 5.0]);
}

#[test]
fn sums_of_a_narrow_type_are_kept_wide() {
    let ones = Coo::from_triplets((1, 1001), (0..1001).map(|col| (0, col, bf16::ONE))).unwrap();
    assert_eq!(ones.to_csr().unwrap().row_sums().unwrap(), [1001.0]);
}

#[test]
fn rows_and_columns_are_scaled_by_one_factor_each() {
    let mut a = example();
    assert!(a.scale_rows(&[1.0; 4]).is_err() && a.scale_columns(&[1.0; 3]).is_err());
    a.scale_rows(&[2.0, 9.0, -1.0]).unwrap();
    a.scale_columns(&[1.0, 10.0, 100.0, 1000.0]).unwrap();
    assert_eq!(a.values(), [2.0, 400.0, -30.0, -400.0, -5000.0]);
}

#[test]
fn any_range_of_rows_is_a_matrix() {
    let (a, dense) = (example(), example().to_dense().unwrap());
    for (start, end) in (0..=3).flat_map(|start| (start..=3).map(move |end| (start, end))) {
        assert_eq!(a.slice_rows(start..end).unwrap().to_dense().unwrap(), dense[4 * start..4 * end]);
    }
    let error = a.slice_rows(2..4).unwrap_err().to_string();
    assert_eq!(error, "rows 2 to 4 are not a range within the 3 x 4 matrix");
}
