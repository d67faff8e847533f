//! Every way of storing the example gives the same matrix.

use faer::sparse::{SparseColMat, SparseRowMat, SymbolicSparseColMat, SymbolicSparseRowMat};
use insta::assert_snapshot;
use nalgebra_sparse::{CooMatrix, CscMatrix, CsrMatrix};
use sparse_dispatch::{AsSparse, FromCsr, Product, multiply, Cpu, Csc, Csr5, Ell, Hyb, IntoMatrix, Plan, PlanOptions};
use sprs::{CsMat, CsMatI, CsMatView};

use crate::{ENTRIES, example};

#[track_caller]
fn assert_is_the_example(matrix: impl IntoMatrix<f64>) {
    assert_eq!(matrix.into_matrix().unwrap(), example().into());
}

fn values() -> Vec<f64> {
    ENTRIES.map(|entry| entry.2).into()
}

#[test]
fn our_own_formats() {
    let by_columns = vec![1.0, 3.0, 2.0, 4.0, 5.0];
    let csc = Csc::new((3, 4), vec![0, 1, 2, 4, 5], vec![0, 2, 0, 2, 2], by_columns);
    assert_is_the_example(csc.unwrap());
    assert_is_the_example(Ell::from_csr(&example(), 8).unwrap());
    assert_is_the_example(Hyb::from_csr(&example(), Some(1), 8).unwrap());
    assert_is_the_example(Csr5::from_csr(&example(), 2, 2).unwrap());
}

#[test]
fn sprs_in_either_order_and_any_index_type() {
    let by_rows = CsMat::new((3, 4), vec![0, 2, 2, 5], vec![0, 2, 1, 2, 3], values());
    assert_is_the_example(&by_rows);
    assert_is_the_example(by_rows.view());
    assert_is_the_example(&by_rows.to_csc());
    let narrow: CsMatI<f64, i16, u64> = by_rows.to_csc().to_other_types();
    assert_is_the_example(&narrow);

    let mut y = [f64::NAN; 3];
    let plan = Plan::new(&Cpu::new(), &by_rows, PlanOptions::new()).unwrap();
    plan.spmv(&[1.0; 4], &mut y).unwrap();
    assert_eq!(y, [3.0, 0.0, 12.0]);
}

#[test]
fn sprs_offsets_need_not_start_at_zero() {
    let values = vec![9.0, 1.0, 2.0, 3.0, 4.0, 5.0, 9.0];
    let tall = CsMat::new((5, 4), vec![0, 1, 3, 3, 6, 7], vec![3, 0, 2, 1, 2, 3, 0], values);
    let middle = tall.slice_outer(1..4);
    assert!(!middle.indptr().is_proper());
    assert_is_the_example(middle);
    assert_is_the_example(tall.transpose_view().to_csc().slice_outer(1..4).transpose_into());
}

#[test]
fn faer_with_unsorted_lanes_and_gaps() {
    const GAP: f64 = f64::NAN;
    let (starts, lengths) = (vec![1_u32, 4, 5, 9], Some(vec![2, 0, 3]));
    let columns = vec![0, 2, 0, 0, 0, 3, 1, 2, 0];
    let pattern = SymbolicSparseRowMat::new_unsorted_checked(3, 4, starts, lengths, columns);
    let by_rows = SparseRowMat::new(pattern, vec![GAP, 2.0, 1.0, GAP, GAP, 5.0, 3.0, 4.0, GAP]);
    assert_is_the_example(&by_rows);
    assert_is_the_example(by_rows.as_ref());

    // The third column lists its last row twice.
    let (starts, lengths) = (vec![0_usize, 2, 3, 6, 7], Some(vec![1, 1, 3, 1]));
    let rows = vec![0, 1, 2, 2, 0, 2, 2];
    let pattern = SymbolicSparseColMat::new_unsorted_checked(3, 4, starts, lengths, rows);
    let by_columns = SparseColMat::new(pattern, vec![1.0, GAP, 3.0, 1.5, 2.0, 2.5, 5.0]);
    assert_is_the_example(&by_columns);
    assert_is_the_example(by_columns.as_ref());
}

#[test]
fn nalgebra_in_each_format() {
    let mut list = CooMatrix::new(3, 4);
    for (row, col, value) in ENTRIES.into_iter().rev().chain(ENTRIES) {
        list.push(row, col, value / 2.0);
    }
    assert_is_the_example(&list);
    assert_is_the_example(&CsrMatrix::from(&list));
    assert_is_the_example(&CscMatrix::from(&list));
}

#[test]
fn empty_matrices_keep_their_shape() {
    for shape in [(0, 0), (0, 3), (3, 0)] {
        let faer = SparseColMat::<u32, f64>::try_new_from_triplets(shape.0, shape.1, &[]).unwrap();
        let (sprs, nalgebra) = (CsMat::zero(shape), CscMatrix::zeros(shape.0, shape.1));
        for matrix in [faer.as_ref().into_matrix(), sprs.into_matrix(), nalgebra.into_matrix()] {
            assert_eq!(matrix.unwrap().shape(), shape.into());
        }
    }
}

#[test]
fn an_extent_past_the_limit_is_refused_not_truncated() {
    let far = [1 << 32];
    let wide = CsMatView::new((1, far[0] + 1), &[0, 1], &far, &[1.0]);
    assert_snapshot!(wide.into_matrix().unwrap_err(), @"4294967297 columns are more than the limit of 2147483647");
    assert_snapshot!(wide.transpose_view().into_matrix().unwrap_err(), @"4294967297 rows are more than the limit of 2147483647");
}

#[track_caller]
fn assert_multiplies_as_the_example(matrix: &impl AsSparse<f64>) {
    let (mut y, mut transposed) = ([f64::NAN; 3], [f64::NAN; 4]);
    multiply(&Cpu::new(), matrix, Product::new(&[1.0, 10.0, 100.0, 1000.0], &mut y)).unwrap();
    multiply(&Cpu::new(), matrix, Product::new(&[1.0, 10.0, 100.0], &mut transposed).with_transposed_a()).unwrap();
    assert_eq!((y, transposed), ([201.0, 0.0, 5430.0], [1.0, 300.0, 402.0, 500.0]));
}

#[test]
fn each_crates_matrices_are_made_from_ours_and_multiplied_where_they_lie() {
    fn check<M: FromCsr<f64> + AsSparse<f64>>() -> M {
        let theirs = M::from_csr(&example()).unwrap();
        assert_multiplies_as_the_example(&theirs);
        theirs
    }
    assert_is_the_example(&check::<CsMat<f64>>());
    assert_multiplies_as_the_example(&check::<CsMatI<f64, i32, u64>>().to_csc());
    assert_is_the_example(&check::<SparseRowMat<u32, f64>>());
    assert_multiplies_as_the_example(&check::<SparseColMat<usize, f64>>().as_ref());
    assert_is_the_example(&check::<CsrMatrix<f64>>());
    assert_is_the_example(&check::<CscMatrix<f64>>());

    let values = vec![9.0, 1.0, 2.0, 3.0, 4.0, 5.0, 9.0];
    let tall = CsMat::new((5, 4), vec![0, 1, 3, 3, 6, 7], vec![3, 0, 2, 1, 2, 3, 0], values);
    assert_multiplies_as_the_example(&tall.slice_outer(1..4));
    let gapped = SymbolicSparseRowMat::<u32>::new_checked(3, 4, vec![0, 3, 3, 6], Some(vec![2, 0, 3]), vec![0, 2, 99, 1, 2, 3]);
    assert_multiplies_as_the_example(&SparseRowMat::new(gapped, vec![1.0, 2.0, f64::NAN, 3.0, 4.0, 5.0]));
}
