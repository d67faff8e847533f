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
    assert_snapshot!(says(generated("poisson3d:40"), 4), @"");
    assert_snapshot!(says(generated("poisson3d:40"), 1), @"");
    assert_snapshot!(says(generated("poisson2d:10"), 4), @"");
    assert_snapshot!(says(Coo::from_triplets((50_000, 50_000), chain).unwrap().to_csr().unwrap(), 4), @"");
}

#[test]
fn a_matrix_that_cannot_be_solved_with_is_refused_and_changes_nothing() {
    let (cpu, lower) = (Cpu::new(), TriangularOptions::lower());
    let refusal = |a, options| TriangularPlan::new(&cpu, a, options).unwrap_err().to_string();
    assert_snapshot!(refusal(square([[1., 2.], [0., 3.]]), lower), @"");
    assert_snapshot!(refusal(square([[1., 0.], [2., 0.]]), lower), @"");
    assert_snapshot!(refusal(square([[1.; 2]; 2]).slice_rows(0..1).unwrap(), lower), @"");

    let listed = [(1, 1, 3.0), (0, 1, 0.0), (0, 0, 2.0), (1, 1, 1.0)];
    let mut plan =
        TriangularPlan::new(&cpu, Coo::from_triplets((2, 2), listed).unwrap(), lower).unwrap();
    assert!(matches!(plan.set_values(&[1.0, 0.0, 1.0, -1.0]), Err(Error::Singular { row: 1, .. })));
    assert!(matches!(plan.set_values(&[1.0; 4]), Err(Error::NotTriangular { row: 0, col: 1, .. })));
    let mut x = [7.0; 2];
    assert_snapshot!(plan.solve(&[1.0; 3], &mut x).unwrap_err(), @"");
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
    assert_snapshot!(refusal(square([[1., 2.], [2., 0.]]), false), @"");
    assert_snapshot!(refusal(square([[1., 2.], [2., 4.]]), false), @"");
    assert_snapshot!(refusal(square([[1., 2.], [2., 1.]]), true), @"");
    assert_snapshot!(refusal(square([[-5., 0.], [0., 1.]]), true), @"");
    assert_snapshot!(refusal(square([[1., 0.], [f64::NAN, 1.]]), false), @"");
    assert_snapshot!(refusal(square([[4., 1.], [2., 4.]]), true), @"");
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
