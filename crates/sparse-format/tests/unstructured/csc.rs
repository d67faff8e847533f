//! Compressed sparse columns.

use sparse_format::{Csc, Shape};

#[test]
fn columns_are_sorted_and_duplicates_summed() {
    let csc = Csc::new((2, 1), vec![0, 3], vec![1, 0, 1], vec![1.0, 5.0, 2.0]).unwrap();
    assert_eq!((csc.shape(), csc.nnz()), (Shape::new(2, 1), 2));
    assert_eq!((csc.offsets(), csc.rows()), (&[0, 2][..], &[0, 1][..]));
    assert_eq!(csc.values(), [5.0, 3.0]);
    assert!(csc.to_csr().unwrap().triplets().eq([(0, 0, 5.0), (1, 0, 3.0)]));
    assert!(csc.into_transposed().triplets().eq([(0, 0, 5.0), (0, 1, 3.0)]));
}

#[test]
fn errors_speak_of_the_matrix_and_not_its_transpose() {
    let message = |shape, offsets: &[u32], rows: &[u32]| {
        Csc::new(shape, offsets.to_vec(), rows.to_vec(), vec![1.0; 2]).unwrap_err().to_string()
    };
    for (found, expected) in [
        (message((3, 2), &[0, 2], &[0, 1]), "expected 3 column offsets, but got 2"),
        (message((3, 2), &[0, 2, 1], &[0, 1]), "column 1 starts at offset 2, after its end at 1"),
        (
            message((3, 2), &[1, 1, 2], &[0, 1]),
            "column offsets must run from 0 to the 2 entries, but run from 1 to 2",
        ),
        (
            message((3, 2), &[0, 1, 2], &[0, 3]),
            "there is an entry at (3, 1), outside the 3 x 2 matrix",
        ),
        (message((3, 2), &[0, 1, 1], &[0]), "expected 1 values, but got 2"),
        (
            message((1 << 31, 1), &[0, 2], &[0, 1]),
            "2147483648 rows are more than the limit of 2147483647",
        ),
    ] {
        assert_eq!(found, expected);
    }
}
