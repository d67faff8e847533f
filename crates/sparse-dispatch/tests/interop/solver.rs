//! A plan as the operator of faer's solvers.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::matrix_free::LinOp;
use faer::matrix_free::conjugate_gradient::{
    CgParams, conjugate_gradient, conjugate_gradient_scratch,
};
use faer::{Mat, Par};
use sparse_dispatch::{Coo, Cpu, Plan, PlanOptions, Preconditioner, Shift};

use crate::{expected, numbered, plan};

#[test]
fn faers_conjugate_gradients_run_on_plans() {
    let size = 40;
    let plan = |entries: Vec<_>| {
        let matrix = Coo::from_triplets((size, size), entries).unwrap();
        Plan::new(&Cpu::new(), matrix, PlanOptions::new()).unwrap()
    };
    let diagonal = |i: usize| 3.0 + i as f64;
    let beside = (1..size).flat_map(|i| [(i, i - 1, -1.0), (i - 1, i, -1.0)]);
    let entries: Vec<_> = beside.chain((0..size).map(|i| (i, i, diagonal(i)))).collect();
    let wanted = Mat::from_fn(size, 2, |row, col| ((row * (col + 1)) as f64).cos());
    let mut b = Mat::<f64>::zeros(size, 2);
    for &(row, k, value) in &entries {
        (0..2).for_each(|col| b[(row, col)] += value * wanted[(k, col)]);
    }
    let matrix = Coo::from_triplets((size, size), entries.clone()).unwrap();
    let exact = Preconditioner::ic0(&Cpu::new(), matrix, Shift::None).unwrap();
    let (a, jacobi) = (plan(entries), plan((0..size).map(|i| (i, i, 1.0 / diagonal(i))).collect()));

    let mut x = Mat::zeros(size, 2);
    let params = CgParams { rel_tolerance: 1e-11, max_iters: size, ..CgParams::default() };
    let mut memory = MemBuffer::new(conjugate_gradient_scratch(&jacobi, &a, 2, Par::Seq));
    let stack = MemStack::new(&mut memory);
    conjugate_gradient(x.as_mut(), &jacobi, &a, b.as_ref(), params, |_| {}, Par::Seq, stack)
        .unwrap();
    assert!((x - &wanted).norm_l2() < 1e-8);

    // The factors of a tridiagonal matrix have no fill to drop.
    let (mut x, params) = (Mat::zeros(size, 2), CgParams { max_iters: 2, ..params });
    conjugate_gradient(x.as_mut(), &exact, &a, b.as_ref(), params, |_| {}, Par::Seq, stack)
        .unwrap();
    assert!((x - wanted).norm_l2() < 1e-8);
}

#[test]
fn the_operator_takes_reversed_views() {
    let (x, mut y) = (Mat::from_fn(4, 2, numbered), Mat::full(3, 2, f64::NAN));
    plan().apply(y.reverse_cols_mut(), x.reverse_rows(), Par::Seq, MemStack::new(&mut []));
    let upside_down = |row: usize, col| numbered(3 - row, col);
    assert_eq!(y, Mat::from_fn(3, 2, |row, col| expected(row, 1 - col, upside_down)));
}
