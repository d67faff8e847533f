//! What the conformance suite's exact sums cannot show of sparse products.

use insta::assert_snapshot;
use sparse_dispatch::{
    Coo, Cpu, Csr, CsrRef, SparsePlan, add, gram, gram_dense, multiply_sparse, multiply_top,
};

use crate::two_threads;

fn generated(name: &str) -> Csr<f64> {
    let mut matrix = sparse_io::Source::new(name).unwrap().read_csr::<f64>().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    matrix.values_mut().fill_with(|| random.f64() - 0.5);
    matrix
}

fn banded(size: usize, reach: usize) -> Csr<f64> {
    let row = |row: usize| {
        (row.saturating_sub(reach)..size.min(row + reach))
            .map(move |col| (row, col, 0.1 * col as f64))
    };
    Coo::from_triplets((size, size), (0..size).flat_map(row)).unwrap().to_csr().unwrap()
}

fn dense_row(values: &[f64]) -> Csr<f64> {
    let entries = values.iter().enumerate().map(|(col, &value)| (0, col, value));
    Coo::from_triplets((1, values.len()), entries).unwrap().to_csr().unwrap()
}

#[test]
fn every_way_gives_the_same_bits_on_any_number_of_threads() {
    for a in [generated("powerlaw:600"), generated("poisson3d:9"), banded(300, 20)] {
        let transpose = a.transposed().unwrap();
        let expected =
            multiply_sparse(&Cpu::new().with_threads(1).unwrap(), &transpose, &a).unwrap();
        for cpu in [2, 7].map(|threads| Cpu::new().with_threads(threads).unwrap()) {
            assert!(multiply_sparse(&cpu, &a.view().transposed(), &a).unwrap() == expected);
            assert!(multiply_top(&cpu, &transpose, &a, usize::MAX, None).unwrap() == expected);
            assert!(gram(&cpu, &a).unwrap() == expected);
            assert!(gram_dense(&cpu, &a).unwrap() == expected.to_dense().unwrap());
            let plan = SparsePlan::new(&cpu, a.view().transposed(), &a).unwrap();
            let mut planned = plan.zeros().unwrap();
            plan.multiply(a.values(), a.values(), planned.values_mut()).unwrap();
            assert!(planned == expected);
        }
    }
}

#[test]
fn rows_past_the_last_stamp_and_chunks_past_the_first_are_right() {
    const ROWS: usize = 140_000;
    // Column 0 is met again only once the stamps have wrapped round.
    let entries = (0..ROWS).map(|row| (row, if row % 65_535 == 0 { 0 } else { 1 + row % 2 }, 1.0));
    let a = Coo::from_triplets((ROWS, 3), entries).unwrap().to_csr().unwrap();
    let identity = Csr::new((3, 3), vec![0, 1, 2, 3], vec![0, 1, 2], vec![1.0; 3]).unwrap();
    let cpu = Cpu::new().with_threads(1).unwrap();
    assert!(multiply_sparse(&cpu, &a, &identity).unwrap() == a);
    assert_eq!(
        gram_dense(&two_threads(), &a).unwrap(),
        [3.0, 0.0, 0.0, 0.0, 69_998.0, 0.0, 0.0, 0.0, 69_999.0]
    );
}

#[test]
fn a_plan_keeps_slots_only_for_many_runs_and_rows_that_they_can_number() {
    for (len, runs, has_slots) in [(65_536, 100, true), (65_537, 100, false), (9, 1, false)] {
        let (a, b) = (dense_row(&[2.0]), dense_row(&Vec::from_iter((0..len).map(f64::from))));
        let plan = SparsePlan::with_expected_runs(&two_threads(), &a, &b, runs).unwrap();
        assert_eq!(plan.decision().to_string().contains("the plan keeps"), has_slots);
        let mut values = vec![f64::NAN; b.nnz()];
        plan.multiply(a.values(), b.values(), &mut values).unwrap();
        assert!(values.iter().zip(b.values()).all(|(&found, given)| found == 2.0 * given));
    }
}

#[test]
fn a_nan_is_the_largest_and_the_zeros_tie() {
    let row = dense_row(&[-1.0, -0.0, f64::INFINITY, 0.0, -f64::NAN, f64::NEG_INFINITY]);
    let kept = |count, least| {
        let best = multiply_top(&two_threads(), &dense_row(&[1.0]), &row, count, least).unwrap();
        best.pattern().columns().to_vec()
    };
    assert_eq!(
        [kept(1, None), kept(3, None), kept(5, None)],
        [&[4][..], &[1, 2, 4], &[0, 1, 2, 3, 4]]
    );
    assert_eq!(kept(9, Some(0.0)), [1, 2, 3, 4]);
}

#[test]
fn an_entry_of_one_term_of_a_sum_never_meets_the_others_factor() {
    let (a, b) =
        (dense_row(&[2.0, 3.0]), Csr::new((1, 2), vec![0, 1], vec![1], vec![1.0]).unwrap());
    assert_eq!(
        add(&two_threads(), 1.0, &a, f64::INFINITY, &b).unwrap().values(),
        [2.0, f64::INFINITY]
    );
}

#[test]
fn the_decision_says_how_rows_are_gathered() {
    let why = |a: &Csr<f64>| SparsePlan::new(&two_threads(), a, a).unwrap().decision().to_string();
    assert_snapshot!(why(&generated("random:5000:5")), @"every row is short, so its columns go in a list, which is sorted by comparing; the plan keeps the entry that each term goes to");
    assert_snapshot!(why(&generated("powerlaw:5000")), @"the columns of short rows (2506) go in a list, which is sorted by comparing, and those of long rows (2494) in a bitmap, which comes out sorted; the plan keeps the entry that each term goes to");
    assert_snapshot!(why(&banded(300, 20)), @"B's columns lie close together, 25.4 to a word of 64, so every row's are marked by the word in a bitmap, which comes out sorted; rows that repeat the columns of the row above (177) copy them; the terms are summed in a dense row");
}

#[test]
fn errors_name_what_does_not_fit() {
    let (cpu, a) = (two_threads(), dense_row(&[1.0, 2.0]));
    assert_snapshot!(multiply_sparse(&cpu, &a, &a).unwrap_err(), @"A is 1 x 2 and B is 1 x 2, but A B needs a B with 2 rows");
    let wild = CsrRef::new((2, 2), &[0, 1, 1], &[-3], &[1.0]).unwrap();
    assert_snapshot!(multiply_sparse(&cpu, &a, &wild).unwrap_err(), @"the index at position 0 is -3, but must be from 0 to 2147483647");
    let plan = SparsePlan::new(&cpu, &a, a.view().transposed()).unwrap();
    assert_snapshot!(plan.multiply(&[1.0, 1.0], &[1.0], &mut [0.0]).unwrap_err(), @"the values of B must be a contiguous vector of 2 elements, not a 1 x 1 view with strides (1, 1)");

    let wide = dense_row(&vec![1.0; 100_000]);
    let refusal = multiply_sparse(&cpu, &wide.view().transposed(), &wide).unwrap_err().to_string();
    let size = refusal
        .strip_prefix("the result would have about ")
        .and_then(|rest| rest.split(' ').next());
    assert!(
        (0.95e10..1.05e10).contains(&size.expect(&refusal).parse::<f64>().unwrap()),
        "{refusal}"
    );
}
