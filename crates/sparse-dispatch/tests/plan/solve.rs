//! What triangular solves and preconditioners decide, and what they refuse.

use insta::assert_snapshot;
use sparse_dispatch::{
    Coo, Cpu, Csr, DenseLayout, DenseRef, Error, Preconditioner, Shift, TriangularOptions,
    TriangularPlan,
};
use sparse_io::Source;

fn square<const N: usize>(rows: [[f64; N]; N]) -> Csr<f64> {
    Csr::from_dense(&DenseRef::new(rows.as_flattened(), DenseLayout::row_major(N, N)).unwrap())
        .unwrap()
}

#[test]
fn threads_are_chosen_by_the_graph() {
    let says = |a: Csr<f64>, threads| {
        let options = TriangularOptions::lower().ignore_other_triangle(true);
        let plan =
            TriangularPlan::new(&Cpu::new().with_threads(threads).unwrap(), a, options).unwrap();
        plan.decision().to_string()
    };
    let generated = |spec| Source::new(spec).unwrap().read_csr().unwrap();
    let chain =
        (0..50_000_usize).flat_map(|row| [(row, row.saturating_sub(1), 1.0), (row, row, 1.0)]);
    assert_snapshot!(says(generated("poisson3d:40"), 4), @"by levels on 4 threads: the rows form 118 levels, of 542.4 on average, which should give 1.93 times the speed of one");
    assert_snapshot!(says(generated("poisson3d:40"), 1), @"serial: the rows form 118 levels, of 542.4 on average, and one thread was offered");
    assert_snapshot!(says(generated("poisson2d:10"), 4), @"serial: the rows form 19 levels, of 5.3 on average, and there is too little work for two threads");
    assert_snapshot!(says(Coo::from_triplets((50_000, 50_000), chain).unwrap().to_csr().unwrap(), 4), @"serial: the rows form 50000 levels, of 1.0 on average, so threads would mostly wait, and give 0.90 times the speed");
}

#[test]
fn a_matrix_that_cannot_be_solved_with_is_refused_and_changes_nothing() {
    let (cpu, lower) = (Cpu::new(), TriangularOptions::lower());
    let refusal = |a, options| TriangularPlan::new(&cpu, a, options).unwrap_err().to_string();
    assert_snapshot!(refusal(square([[1., 2.], [0., 3.]]), lower), @"the matrix is not lower triangular: it has an entry at (0, 1); to leave those out, ask to ignore the other triangle");
    assert_snapshot!(refusal(square([[1., 0.], [2., 0.]]), lower), @"the matrix is singular: row 1 has no entry on the diagonal");
    assert_snapshot!(refusal(square([[1.; 2]; 2]).slice_rows(0..1).unwrap(), lower), @"the matrix must be square, but is 1 x 2");

    let listed = [(1, 1, 3.0), (0, 1, 0.0), (0, 0, 2.0), (1, 1, 1.0)];
    let mut plan =
        TriangularPlan::new(&cpu, Coo::from_triplets((2, 2), listed).unwrap(), lower).unwrap();
    assert!(matches!(plan.set_values(&[1.0, 0.0, 1.0, -1.0]), Err(Error::Singular { row: 1, .. })));
    assert!(matches!(plan.set_values(&[1.0; 4]), Err(Error::NotTriangular { row: 0, col: 1, .. })));
    let mut x = [7.0; 2];
    assert_snapshot!(plan.solve(&[1.0; 3], &mut x).unwrap_err(), @"A is 2 x 2, so a solve needs a B and an X of 2 rows and one width, not 3 x 1 and 2 x 1");
    plan.solve_in_place(&mut x).unwrap();
    assert_eq!(x, [3.5, 1.75]);
}

#[test]
fn a_bad_pivot_names_its_row_and_a_shift_that_works() {
    let refusal = |a: Csr<f64>, is_cholesky| {
        let make = if is_cholesky { Preconditioner::ic0 } else { Preconditioner::ilu0 };
        let error = make(&Cpu::new(), &a, Shift::None).unwrap_err();
        if let Error::Pivot { remedy: Some(shift), .. } = error {
            make(&Cpu::new(), &a, shift).unwrap();
        }
        error.to_string()
    };
    assert_snapshot!(refusal(square([[1., 2.], [2., 0.]]), false), @"the pivot of row 1 is missing; a shift of 0.001 gives factors, of A + 0.001 I");
    assert_snapshot!(refusal(square([[1., 2.], [2., 4.]]), false), @"the pivot of row 1 is zero; a relative shift of 0.001 gives factors, of A + 0.001 diag(A)");
    assert_snapshot!(refusal(square([[1., 2.], [2., 1.]]), true), @"the pivot of row 1 is negative, at -3.00e0; a relative shift of 3.0 gives factors, of A + 3.0 diag(A)");
    assert_snapshot!(refusal(square([[-5., 0.], [0., 1.]]), true), @"the pivot of row 0 is negative, at -5.00e0; a shift of 10.0 gives factors, of A + 10.0 I");
    assert_snapshot!(refusal(square([[1., 0.], [f64::NAN, 1.]]), false), @"the pivot of row 1 is not finite, or an entry beside it is not; no shift of the diagonal mends that");
    assert_snapshot!(refusal(square([[4., 1.], [2., 4.]]), true), @"IC(0) needs a symmetric or Hermitian matrix, but the entries at (1, 0) and (0, 1) do not match; use ILU(0), or give one triangle");
}

#[test]
fn cholesky_allows_for_single_precision_but_not_for_a_nan() {
    let factors =
        |upper| Preconditioner::ic0(&Cpu::new(), &square([[2., upper], [1., 2.]]), Shift::None);
    assert!(factors(1.0 + f64::from(f32::EPSILON)).is_ok());
    assert!(matches!(factors(f64::NAN), Err(Error::NotHermitian { .. })));
}

#[test]
fn cholesky_takes_either_triangle_and_keeps_its_factors_after_a_failure() {
    for a in
        [square([[4., 2.], [2., 5.]]), square([[4., 0.], [2., 5.]]), square([[4., 2.], [0., 5.]])]
    {
        let mut m = Preconditioner::ic0(&Cpu::new(), &a, Shift::None).unwrap();
        assert!(m.refactor(&vec![-1.0; a.nnz()], Shift::None).is_err());
        assert_eq!(
            m.factors().unwrap(),
            [square([[2., 0.], [1., 2.]]), square([[2., 1.], [0., 2.]])]
        );
    }
}
