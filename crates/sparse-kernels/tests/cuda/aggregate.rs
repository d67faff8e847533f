//! Aggregations, on the edges of their groups, tiles and batches.
//!
//! The terms are a few small integers, so sums are exact and most maxima have ties.

use sparse_format::Reduction::{self, Max, Mean, Min, Sum};
use sparse_format::backend::PackedRows;
use sparse_format::{Aggregation, Csr, Element, Gives, Product, bf16, f16};
use sparse_kernels::Cuda;
use tile_layout::{AsDense, DenseLayout, DenseMut, DenseRef};

use crate::case::{cast, integers};
use crate::problem::{matrix, with_row_lengths};
use crate::wide::{COLUMNS, Layout, PADDED, ROWS, lay_out};

const STRIDED: Layout = |rows, cols| DenseLayout::strided(rows, cols, 2 * cols + 1, 2);

#[derive(Clone, Copy)]
struct Case {
    width: usize,
    /// Of X, Y and the argmax.
    layouts: [Layout; 3],
    /// How far into their buffer the call's own values start, if it has any.
    values: Option<usize>,
    x: fn(usize, usize) -> f64,
}

fn case(width: usize, layouts: [Layout; 3]) -> Case {
    Case { width, layouts, values: None, x: |row, col| ((row * 3 + col * 5) % 11) as f64 - 5.0 }
}

/// The reduced value, and the column that won.
fn reduce<T: Element>(reduction: Reduction, terms: impl Iterator<Item = (f64, u32)>) -> (f64, f64) {
    let terms: Vec<_> = terms.map(|(term, col)| (term, f64::from(col))).collect();
    let sum: f64 = terms.iter().map(|term| term.0).sum();
    let beats = |later: f64, best: f64| {
        !best.is_nan()
            && (later.is_nan() || if reduction == Max { later > best } else { later < best })
    };
    match reduction {
        Sum => (sum, 0.0),
        Mean => (T::Accumulator::from_f64(sum / terms.len().max(1) as f64).to_f64(), 0.0),
        _ => {
            let best = terms
                .into_iter()
                .reduce(|best, later| if beats(later.0, best.0) { later } else { best });
            best.unwrap_or((0.0, -1.0))
        }
    }
}

#[track_caller]
fn assert_holds<T: Element>(found: &[T], expected: &[T], what: &str) {
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        let (found, expected) = (found.to_f64(), expected.to_f64());
        let is_same = found == expected || (found.is_nan() && expected.is_nan());
        assert!(is_same, "{what}: element {index} is {found}, not {expected}");
    }
}

/// Runs every reduction, with `Y = -2 reduced + Y` at an odd width, and compares whole buffers.
#[track_caller]
fn check<T: Gives<Y>, Y: Element>(a: &Csr<f64>, case: Case) {
    let (cuda, Case { width, layouts, .. }) = (Cuda::new(0).unwrap(), case);
    let (rows, cols, adds) = (a.shape().rows(), a.shape().cols(), width % 2 == 1);
    let [x_layout, y_layout, argmax_layout] =
        [layouts[0](cols, width), layouts[1](rows, width), layouts[2](rows, width)];
    let there = PackedRows::new(&cuda, &a.clone().cast::<T>().unwrap().into()).unwrap();
    let x = cuda.upload(&lay_out::<T>(x_layout, case.x)).unwrap();
    let offset = case.values.unwrap_or(0);
    let given = integers(1, offset + a.nnz());
    let uploaded = cuda.upload(&cast::<T>(&given)).unwrap();
    let own = uploaded.as_dense().block(offset..given.len(), 0..1).unwrap();
    let values = if case.values.is_some() { &given[offset..] } else { a.values() };
    let mut scratch = there.scratch(width).unwrap();

    for (reduction, has_argmax) in
        [(Sum, false), (Mean, false), (Max, false), (Max, true), (Min, false), (Min, true)]
    {
        let reduced = |row, col| {
            let term = |entry: usize| {
                let k = a.pattern().columns()[entry];
                (values[entry] * (case.x)(k as usize, col), k)
            };
            reduce::<T>(reduction, a.pattern().row_range(row).map(term))
        };
        let old = |row, _| if adds { (row % 3) as f64 } else { f64::NAN };
        let mut y = cuda.upload(&lay_out::<Y>(y_layout, old)).unwrap();
        let mut argmax = cuda.upload(&lay_out::<i32>(argmax_layout, |_, _| -7.0)).unwrap();
        let (input, mut output) =
            (DenseRef::new(&x, x_layout).unwrap(), DenseMut::new(&mut y, y_layout).unwrap());
        let mut winners = DenseMut::new(&mut argmax, argmax_layout).unwrap();
        let mut product = Product::new(&input, &mut output);
        if adds {
            product = product.with_alpha(Element::from_f64(-2.0)).with_beta(Element::from_f64(1.0));
        }
        let mut aggregation = Aggregation::new(reduction, product);
        if case.values.is_some() {
            aggregation = aggregation.with_values(&own);
        }
        if has_argmax {
            aggregation = aggregation.with_argmax(&mut winners);
        }
        there.aggregate(aggregation, &mut scratch).unwrap();

        let what = format!("{reduction:?} in {}, X {x_layout}, Y {y_layout}", T::DTYPE);
        let expected = lay_out::<Y>(y_layout, |row, col| {
            let value = reduced(row, col).0;
            T::Accumulator::from_f64(if adds { old(row, col) - 2.0 * value } else { value })
                .to_f64()
        });
        assert_holds(&cuda.download(&y).unwrap(), &expected, &what);
        if has_argmax {
            let expected = lay_out::<i32>(argmax_layout, |row, col| reduced(row, col).1);
            assert_holds(
                &cuda.download(&argmax).unwrap(),
                &expected,
                &format!("the argmax of {what}"),
            );
        }
    }
}

fn skewed() -> Csr<f64> {
    let mut rng = fastrand::Rng::with_seed(4);
    let lengths: Vec<_> = (0..100).map(|_| rng.usize(..2048) >> rng.u32(..24)).collect();
    with_row_lengths(&[lengths, vec![1500, 1, 1, 1]].concat())
}

#[test]
fn every_type_takes_skewed_rows_in_groups_of_every_size() {
    let a = skewed();
    check::<f32, f32>(&a, case(1, [STRIDED, ROWS, STRIDED]));
    check::<f32, f32>(&a, case(4, [ROWS, ROWS, ROWS]));
    check::<f32, f32>(&a, case(7, [COLUMNS, PADDED, PADDED]));
    check::<f32, f32>(&a, case(132, [ROWS, COLUMNS, ROWS]));
    check::<f64, f64>(&a, case(1, [ROWS, STRIDED, ROWS]));
    check::<f64, f64>(&a, case(9, [STRIDED, ROWS, PADDED]));
    check::<f16, f16>(&a, case(1, [ROWS, ROWS, ROWS]));
    check::<f16, f32>(&a, case(16, [ROWS, ROWS, ROWS]));
    check::<bf16, f32>(&a, case(1, [PADDED, PADDED, PADDED]));
    check::<bf16, bf16>(&a, case(29, [PADDED, STRIDED, COLUMNS]));
}

#[test]
fn the_calls_own_values_need_no_alignment_or_padding() {
    for last_row in [1, 3, 8] {
        let a = with_row_lengths(&[5, 0, 1100, 7, last_row]);
        for offset in [0, 1, 8] {
            let with_values = |width| Case { values: Some(offset), ..case(width, [ROWS; 3]) };
            check::<f16, f16>(&a, with_values(8));
            check::<f64, f64>(&a, with_values(1));
        }
    }
}

#[test]
fn the_first_nan_wins_and_infinities_are_terms_like_any_other() {
    let mut a = skewed();
    a.values_mut().fill(1.0);
    let columns: [fn(usize, usize) -> f64; 4] = [
        |_, _| f64::NEG_INFINITY,
        |_, col| if col == 1 { f64::INFINITY } else { 2.0 },
        |row, col| if (row + col) % 300 == 9 { f64::NAN } else { row as f64 },
        |row, col| [-0.0, 0.0][(row + col) % 2],
    ];
    for x in columns {
        check::<f32, f32>(&a, Case { x, ..case(1, [ROWS; 3]) });
        check::<f32, f32>(&a, Case { x, ..case(4, [ROWS; 3]) });
    }
}

#[test]
fn the_parts_of_a_very_long_row_are_joined_in_order() {
    let a = matrix(3, 70_001, |row| (1..=[1100, 70_000, 2][row]).collect());
    // The best terms come again and again, but only from the middle of the row on.
    let x = |row, col| if row > 30_000 { ((row + col) % 7) as f64 - 3.0 } else { 0.0 };
    check::<f32, f32>(&a, Case { x, ..case(2, [ROWS; 3]) });
}

#[test]
fn a_matrix_without_entries_gives_zeros() {
    for width in [1, 6] {
        check::<f32, f32>(
            &matrix(300, 2, |_| vec![]),
            Case { values: Some(1), ..case(width, [ROWS; 3]) },
        );
    }
}

#[test]
fn the_argmax_follows_a_product_through_its_batches() {
    let a = matrix(3, 140_000, |row| vec![1 + row, 139_999]);
    // Rows that overlap, and agree where they do, keep X itself small.
    let repeating: Layout = |rows, cols| DenseLayout::strided(rows, cols, 5, 1);
    check::<f64, f64>(&a, case(33, [repeating, ROWS, PADDED]));
}
