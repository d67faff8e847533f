//! Borrowed arrays, both orientations and aggregations: their refusals, and what they promise of bits.

use insta::assert_snapshot;
use sparse_dispatch::{
    Aggregation, Aggregator, Bsr, Coo, Cpu, CscRef, CsrRef, DenseLayout, DenseMut, DenseRef, E4m3,
    Element, Format, IntoMatrix, Plan, PlanOptions, Product, Reduction, multiply,
};

use crate::{arrowhead, stencil, two_threads};

#[test]
fn faulty_arrays_are_named_before_anything_is_written() {
    let refusal = |offsets: &[i64], indices: &[i32]| {
        let (values, mut y) = (vec![1.0; indices.len()], [7.0; 2]);
        let by_rows = CsrRef::new((2, 2), offsets, indices, &values).map_err(Into::into);
        let error = by_rows
            .clone()
            .and_then(|a| multiply(&Cpu::new(), &a, Product::new(&[1.0; 2], &mut y)))
            .unwrap_err();
        assert_eq!(
            by_rows.and_then(|a| Plan::new(&Cpu::new(), a, PlanOptions::new())).unwrap_err(),
            error
        );
        let by_columns = CscRef::new((2, 2), offsets, indices, &values).map_err(Into::into);
        let other = by_columns
            .and_then(|a| multiply(&Cpu::new(), &a, Product::new(&[1.0; 2], &mut y)))
            .unwrap_err();
        assert_eq!(y, [7.0; 2]);
        format!("{error} | {other}\n")
    };
    let cases: [(&[i64], &[i32]); 8] = [
        (&[0, 1], &[0]),
        (&[1, 2, 3], &[0, 1]),
        (&[0, 3, 2], &[0, 1]),
        (&[0, -1, 2], &[0, 1]),
        (&[0, (1 << 32) + 1, 2], &[0, 1]),
        (&[0, 1, 2], &[2, 1]),
        (&[0, 1, 2], &[0, -1]),
        (&[0, 1, 2], &[0, i32::MIN]),
    ];
    assert_snapshot!(String::from_iter(cases.map(|(offsets, indices)| refusal(offsets, indices))), @r"
    expected 3 row offsets, but got 2 | expected 3 column offsets, but got 2
    row offsets must run from 0 to the 2 entries, but run from 1 to 3 | column offsets must run from 0 to the 2 entries, but run from 1 to 3
    row 1 starts at offset 3, after its end at 2 | column 1 starts at offset 3, after its end at 2
    the offset at position 1 is -1, but must be from 0 to 2147483647 | the offset at position 1 is -1, but must be from 0 to 2147483647
    the offset at position 1 is 4294967297, but must be from 0 to 2147483647 | the offset at position 1 is 4294967297, but must be from 0 to 2147483647
    there is an entry at (0, 2), outside the 2 x 2 matrix | there is an entry at (2, 0), outside the 2 x 2 matrix
    the index at position 1 is -1, but must be from 0 to 2147483647 | the index at position 1 is -1, but must be from 0 to 2147483647
    the index at position 1 is -2147483648, but must be from 0 to 2147483647 | the index at position 1 is -2147483648, but must be from 0 to 2147483647
    ");
}

#[test]
fn a_fault_is_found_wherever_it_lies_in_a_large_matrix() {
    let a = stencil(30_000);
    let (x, mut y) = (vec![1.0_f32; 30_000], vec![0.0_f32; 30_000]);
    let widened = |all: &[u32]| Vec::from_iter(all.iter().map(|&word| u64::from(word)));
    let arrays = [widened(a.pattern().offsets()), widened(a.pattern().columns())];
    for (array, place) in [
        (0, 1),
        (0, 14_999),
        (0, 15_000),
        (0, 15_001),
        (0, 29_999),
        (1, 0),
        (1, 45_000),
        (1, 89_999),
    ] {
        for change in [1 << 32, 100_000, 1 << 63] {
            let mut arrays = arrays.clone();
            arrays[array][place] += change;
            let view = CsrRef::new(a.shape(), &arrays[0], &arrays[1], a.values()).unwrap();
            assert!(
                multiply(&two_threads(), &view, Product::new(&x, &mut y)).is_err(),
                "{array}, {place}"
            );
        }
    }
}

#[test]
fn shapes_are_named_as_the_caller_has_them() {
    let a = Coo::from_triplets((2, 3), [(0, 0, 1.0_f32)]).unwrap();
    let options = [PlanOptions::new(), PlanOptions::new().expected_transposed_runs(1 << 30)];
    let refusals = options.map(|options| {
        let plan = Plan::new(&Cpu::new(), &a, options).unwrap();
        let refusal = |x: [usize; 2], y: [usize; 2], form: &str| {
            let (given, mut result) = (vec![0.0_f32; x[0] * x[1]], vec![0.0_f32; y[0] * y[1]]);
            let x = DenseRef::new(&given, DenseLayout::row_major(x[0], x[1])).unwrap();
            let mut y = DenseMut::new(&mut result, DenseLayout::row_major(y[0], y[1])).unwrap();
            let mut product = if form.contains("linear") {
                Product::linear(&x, &mut y)
            } else {
                Product::new(&x, &mut y)
            };
            product =
                if form.contains("transposed") { product.with_transposed_a() } else { product };
            product = if form.contains("inputs") {
                product.with_input_scales(&[1.0; 9])
            } else {
                product
            };
            product =
                if form.contains("rows") { product.with_row_scales(&[1.0; 3]) } else { product };
            format!("{}\n", plan.multiply(product).unwrap_err())
        };
        String::from_iter([
            refusal([4, 5], [2, 5], ""),
            refusal([5, 4], [5, 2], "linear"),
            refusal([5, 3], [2, 5], "linear"),
            refusal([5, 3], [5, 2], "linear, inputs"),
            refusal([5, 3], [5, 2], "linear, rows"),
            refusal([3, 5], [3, 5], "transposed"),
            refusal([5, 2], [5, 2], "linear, transposed"),
            refusal([2, 5], [3, 5], "transposed, rows"),
        ])
    });
    assert_eq!(refusals[0], refusals[1]);
    assert_snapshot!(refusals[0], @r"
    A is 2 x 3 and X is 4 x 5, but A X needs an X with 3 rows
    A is 2 x 3 and X is 5 x 4, but X Aᵀ needs an X with 3 columns
    A is 2 x 3 and X is 5 x 3, so Y = X Aᵀ must be 5 x 2, but it is 2 x 5
    the scales for the rows of X must be a contiguous vector of 5 elements, not a 9 x 1 view with strides (1, 1)
    the scales for the rows of A must be a contiguous vector of 2 elements, not a 3 x 1 view with strides (1, 1)
    A is 2 x 3 and X is 3 x 5, but Aᵀ X needs an X with 2 rows
    A is 2 x 3 and X is 5 x 2, so Y = X A must be 5 x 3, but it is 5 x 2
    a product with the transpose of A sums over A's rows, so it takes no row scales; scale X instead
    ");
}

#[test]
fn the_transpose_is_copied_only_where_that_repays_and_gives_the_same_bits_either_way() {
    let (a, size) = (arrowhead(60_000).transposed().unwrap(), 60_000);
    let x: Vec<_> = (0..size).map(|row| (row as f32).cos()).collect();
    for (runs, is_copied) in [(0, false), (2, false), (10_000, true)] {
        let plan = Plan::new(&two_threads(), &a, PlanOptions::new().expected_transposed_runs(runs))
            .unwrap();
        let mut results = vec![vec![f32::NAN; size]; 20];
        let kernel =
            plan.decision_for(&Product::new(&x, &mut results[0]).with_transposed_a()).kernel();
        assert_eq!(kernel != "scatter", is_copied, "{runs} runs");
        results.iter_mut().for_each(|y| plan.multiply_transposed(&x, y).unwrap());
        assert!(results.iter().all(|y| *y == results[0]));
    }
}

#[test]
fn new_values_reach_both_orientations_without_the_option_too() {
    let a = Coo::from_triplets((2, 3), [(0, 1, 0.0), (0, 2, 0.0), (1, 0, 0.0)]).unwrap();
    for (format, runs, transpose) in
        [(Format::Sell, 0, true), (Format::Sell, 1 << 30, false), (Format::Bsr(2), 1 << 30, true)]
    {
        let options =
            PlanOptions::new().format(format).expected_transposed_runs(runs).transpose(transpose);
        let mut plan = Plan::new(&Cpu::new(), &a, options).unwrap();
        plan.set_values(&[1.0, 2.0, 3.0]).unwrap();
        let (mut y, mut z) = ([0.0; 2], [0.0; 3]);
        let products =
            [Product::new(&[1.0, 10.0, 100.0], &mut y), Product::new(&[1.0, 10.0], &mut z)];
        for (product, is_transposed) in products.into_iter().zip([transpose, !transpose]) {
            plan.multiply(if is_transposed { product.with_transposed_a() } else { product })
                .unwrap();
        }
        assert_eq!((y, z), ([210.0, 3.0], [30.0, 1.0, 2.0]), "{plan:?}");
    }
}

#[test]
fn eight_bit_products_say_what_they_need() {
    let a = Coo::from_triplets((1, 2), [(0, 0, 2_i8), (0, 1, -3)]).unwrap().to_csr().unwrap();
    let mut y = [0_i32; 2];
    let plan = |runs| {
        Plan::new(&Cpu::new(), &a, PlanOptions::new().expected_transposed_runs(runs)).unwrap()
    };
    assert_snapshot!(plan(0).multiply_transposed(&[100], &mut y).unwrap_err(), @"an exact product of i8 multiplies by the transpose only through a copy; plan with `expected_transposed_runs`, or hand over the transpose");
    assert_snapshot!(multiply(&Cpu::new(), &a, Product::new(&[1, 1], &mut y[..1])).unwrap_err(), @"a single product takes floats of 16 bits or more; for i8, make a plan");
    plan(1).multiply_transposed(&[100], &mut y).unwrap();
    assert_eq!(y, [200, -300]);
}

#[test]
fn an_aggregator_names_what_does_not_fit() {
    let a = Coo::from_triplets((2, 2), [(1, 0, 1.0), (0, 0, 1.0), (0, 0, 1.0)]).unwrap();
    let blocks = Bsr::from_csr(&a.to_csr().unwrap(), 2).unwrap();
    let [listed, sorted, blocked] = [
        Aggregator::new(&Cpu::new(), &a),
        Aggregator::new(&Cpu::new(), (&a).into_matrix().unwrap()),
        Aggregator::new(&Cpu::new(), blocks),
    ]
    .map(Result::unwrap);
    let (x, mut y, mut argmax) = ([1.0; 2], [7.0; 2], [7; 3]);
    let refusals = [
        listed.multiply(&[1.0; 2], Product::new(&x, &mut y)),
        sorted.multiply(&[1.0; 3], Product::new(&x, &mut y)),
        blocked.multiply(&[1.0; 4], Product::new(&x, &mut y)),
        listed.multiply(&[1.0; 3], Product::new(&x, &mut y).with_transposed_a()),
        listed.aggregate(
            Aggregation::new(Reduction::Max, Product::new(&x, &mut y)).with_argmax(&mut argmax),
        ),
        listed.aggregate(
            Aggregation::new(Reduction::Mean, Product::new(&x, &mut y))
                .with_argmax(&mut argmax[..2]),
        ),
    ];
    assert_eq!((y, argmax), ([7.0; 2], [7; 3]));
    assert_snapshot!(String::from_iter(refusals.map(|refusal| format!("{}\n", refusal.unwrap_err()))), @r"
    the values must be a contiguous vector of 3 elements, not a 2 x 1 view with strides (1, 1)
    the values must be a contiguous vector of 2 elements, not a 3 x 1 view with strides (1, 1)
    values for a matrix given as bsr:2 could be in that format's order or in CSR's; use `matrix.to_csr()?` in its place, and keep the values by row and then column
    an aggregator reduces along the rows of its matrix; make one of the transpose
    Y is 2 x 1, so the argmax must be too, but it is 3 x 1
    only a maximum or a minimum has an argmax
    ");
}

#[test]
fn a_linear_aggregation_has_its_argmax_as_the_caller_has_y() {
    let a = Coo::from_triplets((3, 2), [(0, 0, 1.0), (0, 1, 1.0), (2, 0, -1.0)]).unwrap();
    let (mut y, mut argmax) = ([0.0; 6], [0; 6]);
    let x = DenseRef::new(&[1.0, 2.0, 4.0, 3.0], DenseLayout::row_major(2, 2)).unwrap();
    let mut y_view = DenseMut::new(&mut y, DenseLayout::row_major(2, 3)).unwrap();
    let mut argmax_view = DenseMut::new(&mut argmax, DenseLayout::row_major(2, 3)).unwrap();
    let least = Aggregation::new(Reduction::Min, Product::linear(&x, &mut y_view));
    Aggregator::new(&Cpu::new(), a)
        .unwrap()
        .aggregate(least.with_argmax(&mut argmax_view))
        .unwrap();
    assert_eq!((y, argmax), ([1.0, 0.0, -1.0, 3.0, 0.0, -4.0], [0, -1, 0, 1, -1, 0]));
}

/// So many values are stored in several streams.
#[test]
fn values_change_in_place_in_a_matrix_that_outgrows_the_cache() {
    let a = stencil(360_000).cast::<f64>().unwrap();
    let zeros = sparse_dispatch::Matrix::from(a.clone()).with_values(vec![0.0; a.nnz()]).unwrap();
    let options = PlanOptions::new().format(Format::Sell).changing_values(true);
    let mut plan = Plan::new(&two_threads(), zeros, options).unwrap();
    plan.set_values(a.values()).unwrap();
    assert!(plan.to_csr().unwrap() == a);
}

#[test]
fn a_transpose_that_no_format_takes_is_scattered() {
    let one = |value: f64| E4m3::from_f64(value);
    let a =
        Coo::from_triplets((4, 4), (0..4).flat_map(|row| [(row, 0, one(1.0)), (row, 3, one(2.0))]))
            .unwrap();
    let plan =
        Plan::new(&Cpu::new(), a, PlanOptions::new().expected_transposed_runs(1 << 30)).unwrap();
    let mut y = [f32::NAN; 4];
    plan.multiply_transposed(&[one(3.0); 4], &mut y).unwrap();
    assert_eq!(y, [12.0, 0.0, 0.0, 24.0]);
}
