//! Products and sums of two sparse matrices. Their values are small integers, so every sum is exact.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use sparse_dispatch::{
    Backend, Complex, Coo, Cpu, CscRef, Csr, CsrRef, Field, Real, Shape, SparsePlan, Target, add,
    gram, gram_dense, multiply_sparse, multiply_top,
};

use crate::Scale;
use crate::changing::listed;

/// A number whose parts are integers of up to 2.
pub fn small<T: Field>(random: &mut Rng) -> T {
    T::from_parts([(); 2].map(|()| random.i8(-2..=2).into()))
}

/// A matrix whose rows have up to `longest` entries, in runs of up to `run` adjacent columns.
pub fn matrix<T: Field>(random: &mut Rng, shape: Shape, longest: usize, run: usize) -> Csr<T> {
    let mut entries = Vec::new();
    for row in (0..shape.rows()).filter(|_| shape.cols() > 0) {
        for _ in 0..random.usize(..=longest).div_ceil(run) {
            let first = random.usize(..shape.cols());
            let columns = first..shape.cols().min(first + random.usize(run.div_ceil(2)..=run));
            entries.extend(columns.map(|col| (row, col, small(random))));
        }
    }
    Coo::from_triplets(shape, entries).and_then(|list| list.to_csr()).expect("it is valid")
}

/// Factors that reach each way of gathering and sorting a row.
fn factors<T: Field>(random: &mut Rng, scale: Scale) -> Vec<(&'static str, [Csr<T>; 2])> {
    let many = match scale {
        Scale::Short => 1,
        Scale::Full => 4,
        _ => 400,
    };
    // The three extents, the longest rows of A and of B, and the runs in B.
    let cases = [
        ("no rows", [0, 3, 4], [2, 2], 1),
        ("no inner extent", [3, 0, 4], [2, 2], 1),
        ("no columns", [3, 4, 0], [2, 2], 1),
        ("one column", [5, 9, 1], [4, 1], 1),
        ("short rows", [150 * many, 300, 500], [6, 6], 1),
        ("nearly full rows", [9 * many, 70, 300], [40, 30], 1),
        ("long rows among short", [8 * many, 90, 9000], [30, 40], 1),
        ("long rows of short ones", [3 * many, 400, 700], [300, 3], 1),
        ("a few runs", [60 * many, 40, 20_000], [12, 60], 20),
        ("many runs", [20 * many, 30, 60_000], [25, 200], 10),
        ("far more columns than entries", [9, 30, i32::MAX as usize], [9, 50], 5),
    ];
    let all = cases.map(|(name, [rows, inner, cols], [in_a, in_b], run)| {
        let a = matrix(random, Shape::new(rows, inner), in_a, 1);
        (name, [a, matrix(random, Shape::new(inner, cols), in_b, run)])
    });
    let stencil = |(size, step): (usize, usize), random: &mut Rng| {
        // Some rows lose an entry, so that the rows around them do not repeat.
        let near = |row: usize| [0, 1, 2, 9].map(|on| (row, row / step * step + on));
        let places = (0..size).flat_map(near).filter(|&(_, col)| col < size);
        let kept = Vec::from_iter(places.filter(|_| random.u8(..40) > 0));
        let entries = kept.into_iter().map(|(row, col)| (row, col, small(random)));
        Coo::from_triplets((size, size), entries)
            .and_then(|list| list.to_csr())
            .expect("it is valid")
    };
    let repeating = [("a stencil", 1), ("three unknowns to a node", 3)]
        .map(|(name, step)| (name, [step, 1].map(|step| stencil((250 * many, step), random))));
    all.into_iter().chain(repeating).collect()
}

fn expected<T: Field>(a: &Csr<T>, b: &Csr<T>) -> Result<Csr<T>> {
    let mut sums = BTreeMap::<_, T>::new();
    for (row, inner, factor) in a.triplets() {
        for (&col, &value) in b.row(inner).0.iter().zip(b.row(inner).1) {
            *sums.entry((row, col as usize)).or_default() += factor * value;
        }
    }
    let entries = sums.into_iter().map(|((row, col), sum)| (row, col, sum));
    Ok(Coo::from_triplets((a.shape().rows(), b.shape().cols()), entries)?.to_csr()?)
}

/// Checks [`SparsePlan`], with values that change and come in any order.
///
/// # Errors
/// Names the first wrong result.
pub fn check_sparse_plans<B: Backend>(backend: &B, scale: Scale) -> Result<()> {
    fn check<T: Field, B: Backend>(backend: &B, scale: Scale) -> Result<()> {
        let random = &mut Rng::with_seed(T::DTYPE as u64);
        let is_cpu = matches!(backend.target(), Target::Cpu { .. });
        // On the CPU, a plan for many runs may sum in another way.
        let all_runs = &[1, usize::MAX][..if is_cpu { 2 } else { 1 }];
        let cases = factors::<T>(random, scale);
        for ((name, [a, b]), &runs) in
            cases.iter().flat_map(|it| all_runs.iter().map(move |runs| (it, runs)))
        {
            let lists = [listed(&a.clone().into(), random)?, listed(&b.clone().into(), random)?];
            let plan = SparsePlan::with_expected_runs(backend, &lists[0], &lists[1], runs)?;
            // Values that are not finite must leave nothing behind for the next product.
            for is_finite in [false, true] {
                let [a, b] = lists.each_ref().map(|list| {
                    let mut value =
                        || if is_finite { small(random) } else { T::from_f64(f64::NAN) };
                    Vec::from_iter(list.triplets().map(|(row, col, _)| (row, col, value())))
                });
                let upload = |all: &[(usize, usize, T)]| {
                    backend.upload(&Vec::from_iter(all.iter().map(|entry| entry.2)))
                };
                let mut values = backend.upload(&vec![T::from_f64(7.5); plan.pattern().nnz()])?;
                plan.multiply(&upload(&a)?, &upload(&b)?, &mut values)?;
                let found = Csr::from_pattern(plan.pattern().clone(), backend.download(&values)?)?;
                let [a, b] = [(a, &lists[0]), (b, &lists[1])]
                    .map(|(all, list)| Coo::from_triplets(list.shape(), all)?.to_csr());
                let is_right = match is_finite {
                    true => found == expected(&a?, &b?)?,
                    false => found.values().iter().all(|value| value.to_f64().is_nan()),
                };
                ensure!(is_right, "a planned product of {name:?} in {} is wrong", T::DTYPE);
            }
        }
        Ok(())
    }
    check::<f64, B>(backend, scale)?;
    check::<f32, B>(backend, scale)?;
    check::<Complex<f64>, B>(backend, Scale::Short)?;
    check::<Complex<f32>, B>(backend, Scale::Short)
}

/// Offsets, columns, values, and the matrix that they make.
type Shuffled<T> = (Vec<usize>, Vec<i64>, Vec<T>, Csr<T>);

/// A matrix's arrays with wide indices, in rows that are shuffled and may have duplicates.
fn shuffled<T: Real>(a: &Csr<T>, random: &mut Rng) -> Result<Shuffled<T>> {
    let list = listed(&a.clone().into(), random)?;
    let mut entries = Vec::from_iter(list.triplets());
    entries.sort_by_key(|entry| entry.0);
    let offsets = (0..=a.shape().rows()).map(|row| entries.partition_point(|entry| entry.0 < row));
    let (columns, values) = entries.iter().map(|entry| (entry.1 as i64, entry.2)).unzip();
    Ok((offsets.collect(), columns, values, list.to_csr()?))
}

/// Checks the operations that take two borrowed sparse matrices.
///
/// # Errors
/// Names the first wrong result.
pub fn check_sparse_products(cpu: &Cpu, scale: Scale) -> Result<()> {
    fn check<T: Real>(cpu: &Cpu, scale: Scale) -> Result<()> {
        let random = &mut Rng::with_seed(T::DTYPE as u64);
        factors::<T>(random, scale).into_iter().try_for_each(|(name, [a, b])| {
            check_pair(cpu, &a, &b, random)
                .with_context(|| format!("{name:?} in {} on {cpu:?}", T::DTYPE))
        })
    }
    check::<f64>(cpu, scale).and_then(|()| check::<f32>(cpu, scale))?;
    for (name, [a, b]) in factors::<Complex<f64>>(&mut Rng::with_seed(1), scale) {
        ensure!(
            multiply_sparse(cpu, &a, &b)? == expected(&a, &b)?,
            "the complex product of {name:?} is wrong"
        );
    }
    Ok(())
}

fn check_pair<T: Real>(cpu: &Cpu, a: &Csr<T>, b: &Csr<T>, random: &mut Rng) -> Result<()> {
    let product = expected(a, b)?;
    ensure!(multiply_sparse(cpu, a, b)? == product, "the product is wrong");
    for (count, least) in
        [(0, None), (1, None), (10, None), (10, Some(1.0)), (60, None), (usize::MAX, Some(-1.0))]
    {
        let least = least.map(T::from_f64);
        let best = (0..product.shape().rows()).flat_map(|row| {
            let (columns, values) = product.row(row);
            let entries =
                columns.iter().zip(values).map(|(&col, &value)| (row, col as usize, value));
            let mut entries =
                Vec::from_iter(entries.filter(|entry| least.is_none_or(|it| entry.2 >= it)));
            entries.sort_by(|left, right| right.2.partial_cmp(&left.2).expect("none is NaN"));
            entries.into_iter().take(count)
        });
        let best = Coo::from_triplets(product.shape(), best)?.to_csr()?;
        ensure!(multiply_top(cpu, a, b, count, least)? == best, "the top {count} are wrong");
    }

    let (offsets, rows, values, transpose) = shuffled(&a.transposed()?, random)?;
    let (by_columns, a) =
        (CscRef::new(a.shape(), &offsets, &rows, &values)?, transpose.transposed()?);
    let (offsets, columns, values, b) = shuffled(b, random)?;
    let by_rows = CsrRef::new(b.shape(), &offsets, &columns, &values)?;
    ensure!(
        multiply_sparse(cpu, &by_columns, &by_rows)? == expected(&a, &b)?,
        "that of views is wrong"
    );

    let normal = expected(&transpose, &a)?;
    ensure!(gram(cpu, &by_columns)? == normal, "the Gram matrix is wrong");
    ensure!(gram_dense(cpu, &by_columns)? == normal.to_dense()?, "the dense Gram matrix is wrong");

    let (other, [alpha, beta]) =
        (matrix::<T>(random, b.shape(), 20, 3), [3.0, -2.0].map(T::from_f64));
    let scaled = |matrix: &Csr<T>, by: T| {
        Vec::from_iter(matrix.triplets().map(|(row, col, value)| (row, col, by * value)))
    };
    let sum = Coo::from_triplets(b.shape(), [scaled(&b, alpha), scaled(&other, beta)].concat())?;
    ensure!(add(cpu, alpha, &by_rows, beta, &other)? == sum.to_csr()?, "the sum is wrong");
    Ok(())
}
