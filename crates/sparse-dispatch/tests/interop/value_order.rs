//! New values and samples are in the order that the caller expects, or are refused.

use std::sync::Arc;

use faer::sparse::{SparseColMat, SparseRowMat, SymbolicSparseColMat, SymbolicSparseRowMat};
use insta::assert_snapshot;
use nalgebra_sparse::{CooMatrix, CscMatrix, CsrMatrix};
use sparse_dispatch::{
    Bsr, Coo, Cpu, Csc, Csr, Csr5, Ell, Error, Format, Hyb, IntoMatrix, Matrix, Plan, PlanOptions,
    Sample, Sampler, Sell, bf16,
};
use sprs::CsMat;

fn plan(a: impl IntoMatrix<f64>, options: PlanOptions) -> Plan<f64> {
    Plan::new(&Cpu::new(), a, options).unwrap()
}

fn changing() -> PlanOptions {
    PlanOptions::new().changing_values(true)
}

/// The bits of every element, read through the plan.
fn elements(plan: &Plan<f64>) -> Vec<u64> {
    let column = |col| {
        let (mut x, mut y) = (vec![0.0; plan.shape().cols()], vec![0.0; plan.shape().rows()]);
        x[col] = 1.0;
        plan.spmv(&x, &mut y).unwrap();
        y.into_iter().map(|y: f64| (y + 0.0).to_bits())
    };
    (0..plan.shape().cols()).flat_map(column).collect()
}

/// Sums of these round, so they depend on the order of their terms.
fn values(count: usize, seed: usize) -> Vec<f64> {
    (seed..seed + count).map(|index| (index as f64).sin() * 10_f64.powi(index as i32 % 5)).collect()
}

/// `make` makes a matrix of `count` values, which are sorted if `is_sorted`.
#[track_caller]
fn check<A: IntoMatrix<f64>>(count: usize, is_sorted: bool, make: impl Fn(Vec<f64>) -> A) {
    let (old, new) = (|| make(values(count, 1)), values(count, 100));
    let sorted = make(new.clone()).into_matrix().unwrap();
    let formats = [Format::Csr, Format::Sell, Format::Ell, Format::Hyb, Format::Csr5];
    for format in formats.into_iter().chain([Format::Dense, Format::Bsr(2)]) {
        for transpose in [false, true] {
            let options = changing().format(format).transpose(transpose);
            let mut changed = plan(old(), options.clone());
            changed.set_values(&new).unwrap();
            assert!(matches!(changed.set_values(&new[1..]), Err(Error::Operand(_))));
            assert_eq!(elements(&changed), elements(&plan(sorted.clone(), options)), "{format}");
        }
    }

    let mut unforced = plan(old(), changing());
    unforced.set_values(&new).unwrap();
    let expected = elements(&plan(sorted.clone(), PlanOptions::new()));
    assert_eq!(elements(&unforced), expected);
    let mut plain = plan(old(), PlanOptions::new());
    let before = elements(&plain);
    match plain.set_values(&new) {
        Ok(()) => assert!(is_sorted && elements(&plain) == expected),
        Err(Error::AmbiguousValueOrder { .. }) => assert!(!is_sorted && elements(&plain) == before),
        Err(other) => panic!("{other}"),
    }
    let is_in_doubt = !is_sorted && count == sorted.values().len();
    assert_eq!(plain.set_values(sorted.values()).is_err(), is_in_doubt);
    assert_eq!(elements(&plain), if is_in_doubt { before } else { expected.clone() });

    for options in [PlanOptions::new(), changing()] {
        let mut converted = plan(old().into_matrix().unwrap(), options);
        converted.set_values(sorted.values()).unwrap();
        assert_eq!(elements(&converted), expected);
    }

    let (left, right) = (vec![1.0; sorted.shape().rows()], vec![1.0; sorted.shape().cols()]);
    let sample = |len| {
        Sampler::new(&Cpu::new(), old())?.sample(Sample::new(&left, &right, &mut vec![0.0; len]))
    };
    assert_eq!(matches!(sample(count), Err(Error::AmbiguousSampleOrder { .. })), !is_sorted);
    assert_eq!(sample(sorted.values().len()).is_err(), is_in_doubt);
}

/// The lanes of a 4 x 4 matrix: sorted, unsorted after a sorted one, and with duplicates.
const LANES: [([u32; 5], [u32; 7]); 3] = [
    ([0, 2, 2, 6, 7], [0, 3, 0, 1, 2, 3, 1]),
    ([0, 2, 2, 6, 7], [0, 3, 2, 0, 3, 1, 1]),
    ([0, 2, 2, 6, 7], [3, 0, 2, 2, 1, 2, 1]),
];

fn outer_indices(offsets: [u32; 5]) -> Vec<u32> {
    (0..4).flat_map(|lane| (offsets[lane]..offsets[lane + 1]).map(move |_| lane as u32)).collect()
}

#[test]
fn our_own_formats() {
    for (case, (offsets, indices)) in LANES.into_iter().enumerate() {
        let is_sorted = case == 0;
        let csr = |values| Csr::new((4, 4), offsets.into(), indices.into(), values).unwrap();
        let csc = |values| Csc::new((4, 4), offsets.into(), indices.into(), values).unwrap();
        let bsr = |values| Bsr::new((7, 8), 2, offsets.into(), indices.into(), values).unwrap();
        let coo =
            |values| Coo::new((4, 4), outer_indices(offsets), indices.into(), values).unwrap();
        check(7, is_sorted, csr);
        check(7, is_sorted, |values| Matrix::from(csr(values)));
        check(7, is_sorted, |values| csr(values).cast().unwrap());
        check(7, is_sorted, |values| shared(csr(values)));
        check(7, is_sorted, coo);
        check(7, false, csc);
        check(7, is_sorted, |values| csc(values).into_transposed());
        check(28, is_sorted, bsr);
        check(28, is_sorted, |values| shared(bsr(values)));
        assert_eq!(csr(values(7, 1)), coo(values(7, 1)).to_csr().unwrap());
        assert_eq!(
            csr(values(7, 1)).into_parts(),
            coo(values(7, 1)).to_csr().unwrap().into_parts()
        );
    }
    check(2, true, |values| Csc::new((2, 2), vec![0, 1, 2], vec![0, 1], values).unwrap());
}

/// A matrix that its caller still holds.
fn shared<A: 'static>(matrix: A) -> Arc<A> {
    Arc::clone(kept(Arc::new(matrix)))
}

/// Lets a closure return a borrowed matrix.
fn kept<A>(matrix: A) -> &'static A {
    Box::leak(Box::new(matrix))
}

#[test]
fn other_crates_formats() {
    let wide = |indices: &[u32]| indices.iter().map(|&index| index as usize).collect::<Vec<_>>();
    let (offsets, indices) = (|| wide(&LANES[0].0), || wide(&LANES[0].1));
    check(7, true, |values| kept(CsMat::new((4, 4), offsets(), indices(), values)));
    check(7, false, |values| kept(CsMat::new_csc((4, 4), offsets(), indices(), values)));
    check(5, false, |values| {
        let values = [vec![9.0; 2], values].concat();
        kept(CsMat::new_csc((4, 4), offsets(), indices(), values)).slice_outer(1..4)
    });
    check(7, true, |v| kept(CsrMatrix::try_from_csr_data(4, 4, offsets(), indices(), v).unwrap()));
    check(7, false, |v| kept(CscMatrix::try_from_csc_data(4, 4, offsets(), indices(), v).unwrap()));
    for (case, (offsets, indices)) in LANES.into_iter().enumerate() {
        check(7, case == 0, |values| {
            let (rows, columns) = (wide(&outer_indices(offsets)), wide(&indices));
            kept(CooMatrix::try_from_triplets(4, 4, rows, columns, values).unwrap())
        });
        for lengths in [None, Some(vec![1, 0, 3, 0])] {
            let (starts, used) = (|| offsets.to_vec(), || lengths.clone());
            check(7, case == 0 && lengths.is_none(), |values| {
                let pattern = SymbolicSparseRowMat::new_unsorted_checked(
                    4,
                    4,
                    starts(),
                    used(),
                    indices.into(),
                );
                kept(SparseRowMat::new(pattern, values))
            });
            check(7, false, |values| {
                let pattern = SymbolicSparseColMat::new_unsorted_checked(
                    4,
                    4,
                    starts(),
                    used(),
                    indices.into(),
                );
                kept(SparseColMat::new(pattern, values))
            });
        }
    }
}

#[test]
fn explicit_conversions_have_the_sorted_order() {
    let (offsets, indices) = LANES[1];
    let csr = Csr::new((4, 4), offsets.into(), indices.into(), values(7, 1)).unwrap();
    let csc = Csc::new((4, 4), offsets.into(), indices.into(), values(7, 1)).unwrap();
    let bsr = Bsr::new((8, 8), 2, offsets.into(), indices.into(), values(28, 1)).unwrap();
    let coo = Coo::new((4, 4), outer_indices(offsets), indices.into(), values(7, 1)).unwrap();
    let converted = [coo.to_csr(), csc.to_csr(), csr.transposed(), bsr.to_csr()];
    let converted = converted.into_iter().map(|csr| Matrix::from(csr.unwrap()));
    for a in converted.chain([bsr.transposed().unwrap().into()]) {
        check(a.values().len(), true, |values| a.with_values(values).unwrap());
        assert_eq!(plan(a.clone(), PlanOptions::new()).set_values(a.values()), Ok(()));
    }
}

#[test]
fn duplicates_are_summed_with_one_rounding() {
    let values = [256.0, 1.0, 1.0].map(bf16::from_f32);
    let a = Coo::new((1, 1), vec![0; 3], vec![0; 3], vec![bf16::ZERO; 3]).unwrap();
    let (mut plan, mut y) = (Plan::new(&Cpu::new(), a, changing()).unwrap(), [bf16::ZERO]);
    plan.set_values(&values).unwrap();
    plan.spmv(&[bf16::ONE], &mut y).unwrap();
    assert_eq!(y[0].to_f32(), 258.0);
}

#[test]
fn a_packed_format_refuses_what_could_be_its_own_array() {
    fn check(a: impl IntoMatrix<f64> + Clone, own_count: usize) {
        let is_refused = |result| matches!(result, Err(Error::AmbiguousPackedOrder { .. }));
        assert!(is_refused(Plan::new(&Cpu::new(), a.clone(), changing()).map(drop)));
        let mut plain = plan(a.clone(), PlanOptions::new());
        assert!(is_refused(plain.set_values(&values(own_count, 1))));
        assert_eq!(is_refused(plain.set_values(&values(5, 1))), own_count == 5);
        assert_eq!(is_refused(Sampler::new(&Cpu::new(), a.clone()).map(drop)), own_count == 5);
        assert_eq!(plan(a.into_matrix().unwrap(), changing()).set_values(&values(5, 1)), Ok(()));
    }
    let a = crate::example();
    let (ell, sell) = (Ell::from_csr(&a, 1).unwrap(), Sell::from_csr(&a, 4, 1).unwrap());
    check(ell.clone(), ell.values().len());
    check(sell.clone(), sell.values().len());
    check(Hyb::from_csr(&a, Some(1), 1).unwrap(), 6);
    check(Csr5::from_csr(&a, 2, 2).unwrap(), 5);
}

#[test]
fn a_refusal_names_its_cures() {
    let values = [1.0, 3.0, 2.0, 4.0];
    let a = Csc::new((2, 2), vec![0, 2, 4], vec![0, 1, 0, 1], values.into()).unwrap();
    assert_snapshot!(plan(a.clone(), PlanOptions::new()).set_values(&values).unwrap_err(), @"the matrix's 4 values were given in another order than the sorted one, so new ones could be in either; plan with `changing_values(true)` for your own order, or plan `matrix.into_matrix()?` for values by row and then column");
    assert_snapshot!(Sampler::new(&Cpu::new(), a).unwrap_err(), @"the matrix's 4 values were given in another order than the sorted one, which is all that a sampler writes; make the sampler and its plans from `matrix.into_matrix()?`, and keep the values by row and then column");
}
