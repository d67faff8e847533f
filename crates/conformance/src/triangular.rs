//! Triangular solves and incomplete factorisations.
//!
//! X holds small integers and each diagonal entry is a power of two, turned by a multiple of a right
//! angle. So a solve with `A X` gives X exactly, however long its chains are.

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use sparse_dispatch::{
    Backend, Complex, Coo, Cpu, Csr, DenseMut, DenseRef, Field, Preconditioner, Product, Shift,
    Target, TriangularOptions, TriangularPlan, multiply, multiply_sparse,
};

use crate::Scale;
use crate::changing::listed;
use crate::complex::any_layout;
use crate::spgemm::{matrix, small};

/// Checks [`TriangularPlan`] and [`Preconditioner`] in each type.
///
/// # Errors
/// Names the first wrong result.
pub fn check_solves<B: Backend>(backend: &B, scale: Scale) -> Result<()> {
    check::<f64, B>(backend, scale)?;
    check::<f32, B>(backend, Scale::Short)?;
    check::<Complex<f64>, B>(backend, Scale::Short)?;
    check::<Complex<f32>, B>(backend, scale)
}

/// A name, a size, and how far before a row each of its entries may lie.
type Pattern = (&'static str, usize, fn(usize, &mut Rng) -> Vec<usize>);

fn check<T: Field, B: Backend>(backend: &B, scale: Scale) -> Result<()> {
    let many = match (scale, backend.target()) {
        (Scale::Short, _) => 1,
        (Scale::Full, Target::Cuda(_)) => 3,
        _ => 100,
    };
    let patterns: [Pattern; 7] = [
        ("nothing", 0, |_, _| vec![]),
        ("a diagonal", 9, |_, _| vec![]),
        ("a chain", 30 * many, |_, _| vec![1]),
        ("a band", 20 * many, |_, random| (1..random.usize(1..30)).collect()),
        ("a grid", 400 * many, |row, _| {
            [1, 200].into_iter().filter(|&on| on > 1 || row % 200 > 0).collect()
        }),
        ("few levels", 900 * many, |row, random| {
            (0..random.u8(..4)).map(|_| row / 2 + random.usize(..=row / 2)).collect()
        }),
        ("an arrow", 300, |row, _| if row == 299 { (1..300).collect() } else { vec![row] }),
    ];
    let random = &mut Rng::with_seed(T::DTYPE as u64);
    let mut was_shared = false;
    for (pattern, is_lower) in
        patterns.into_iter().flat_map(|pattern| [(pattern, true), (pattern, false)])
    {
        was_shared |=
            check_pattern::<T, B>(backend, pattern, is_lower, random).with_context(|| {
                format!("{:?} in {}, lower: {is_lower}, on {backend:?}", pattern.0, T::DTYPE)
            })?;
    }
    let has_threads = matches!(backend.target(), Target::Cpu { threads: 2.., .. });
    ensure!(was_shared || many < 100 || !has_threads, "no solve was shared among threads");
    [false, true].into_iter().try_for_each(|is_cholesky| {
        check_factors::<T, B>(backend, is_cholesky, random).with_context(|| {
            format!("factors in {}, Cholesky: {is_cholesky}, on {backend:?}", T::DTYPE)
        })
    })
}

/// Says whether threads shared the solve.
fn check_pattern<T: Field, B: Backend>(
    backend: &B,
    (_, size, reach): Pattern,
    is_lower: bool,
    random: &mut Rng,
) -> Result<bool> {
    let (is_unit, has_others) = (random.u8(..3) == 0, random.u8(..3) == 0);
    let mut list = Coo::empty((size, size))?;
    for row in 0..size {
        for col in
            reach(row, random).into_iter().filter(|on| (1..=row).contains(on)).map(|on| row - on)
        {
            let [row, col] = [row, col].map(|own| if is_lower { own } else { size - 1 - own });
            list.push(row, col, T::one())?;
            if has_others && random.bool() {
                list.push(col, row, T::one())?;
            }
        }
        list.push(row, row, T::one())?;
    }
    let list = listed(&list.to_csr()?.into(), random)?;
    let options = if is_lower { TriangularOptions::lower() } else { TriangularOptions::upper() };
    let mut plan = TriangularPlan::new(
        backend,
        &list,
        options.unit_diagonal(is_unit).ignore_other_triangle(has_others),
    )?;
    for widths in [[1, 9, 1, 0], [1, 2, 3, 1]] {
        let turn =
            if T::DTYPE.is_complex() { T::from_parts([0.0, -0.5]) } else { T::from_f64(-0.5) };
        let diagonal =
            Vec::from_iter((0..size).map(|_| if random.bool() { turn } else { T::from_f64(2.0) }));
        let values = list
            .triplets()
            .map(|(row, col, _)| if row == col { diagonal[row] } else { small(random) });
        let given =
            Coo::new(list.shape(), list.rows().into(), list.columns().into(), values.collect())?;
        plan.set_values(&backend.upload(given.values())?)?;
        let is_kept = |&(row, col, _): &(usize, usize, T)| {
            if row == col { !is_unit } else { (col < row) == is_lower }
        };
        let ones = (0..size).filter(|_| is_unit).map(|row| (row, row, T::one()));
        let a = Coo::from_triplets(list.shape(), given.triplets().filter(is_kept).chain(ones))?
            .to_csr()?;
        for (way, width) in widths.into_iter().enumerate() {
            check_solve(backend, &plan, &a, ((way + widths[3]) % 4, width), random).with_context(
                || format!("way {way} at width {width}, unit: {is_unit}, {}", plan.decision()),
            )?;
        }
    }
    Ok(plan.decision().threads() > Some(1))
}

/// The ways are plain, in place, transposed and adjoint.
fn check_solve<T: Field, B: Backend>(
    backend: &B,
    plan: &TriangularPlan<T, B>,
    a: &Csr<T>,
    (way, width): (usize, usize),
    random: &mut Rng,
) -> Result<()> {
    let [(x_layout, x_len), other] = [(); 2].map(|()| any_layout(a.shape().rows(), width, random));
    let (b_layout, b_len) = if way == 1 { (x_layout, x_len) } else { other };
    let (wanted, mut b) =
        (Vec::from_iter((0..x_len).map(|_| small::<T>(random))), vec![T::zero(); b_len]);
    let (x, mut view) = (DenseRef::new(&wanted, x_layout)?, DenseMut::new(&mut b, b_layout)?);
    let product = Product::new::<T>(&x, &mut view);
    let product = if way >= 2 { product.with_transposed_a() } else { product };
    multiply(&Cpu::new(), a, if way == 3 { product.with_conjugated_a() } else { product })?;

    let mut found =
        backend.upload(&if way == 1 { b.clone() } else { vec![T::from_f64(f64::NAN); x_len] })?;
    let (b, view) = (backend.upload(&b)?, &mut DenseMut::new(&mut found, x_layout)?);
    let b = &DenseRef::new(&b, b_layout)?;
    match way {
        0 => plan.solve(b, view),
        1 => plan.solve_in_place(view),
        2 => plan.solve_transposed(b, view),
        _ => plan.solve_adjoint(b, view),
    }?;
    let found = backend.download(&found)?;
    let found = DenseRef::new(&found, x_layout)?;
    let places = (0..x_layout.rows()).flat_map(|row| (0..width).map(move |col| (row, col)));
    let wrong = places.into_iter().find(|&(row, col)| found.get(row, col) != x.get(row, col));
    ensure!(wrong.is_none(), "X{wrong:?} is wrong");
    Ok(())
}

fn check_factors<T: Field, B: Backend>(
    backend: &B,
    is_cholesky: bool,
    random: &mut Rng,
) -> Result<()> {
    const SIZE: usize = 150;
    let (cpu, tolerance) = (Cpu::new(), if size_of::<T::Part>() == 4 { 2e-4 } else { 1e-12 });
    // The first row is a hub, which the short ones search.
    let off = matrix::<T>(random, (SIZE, SIZE).into(), 5, 2);
    let off = off
        .triplets()
        .chain((1..SIZE).map(|col| (0, col, T::one())))
        .chain((1..SIZE).map(|row| (row, 0, -T::one())));
    let mirrors =
        off.clone().filter(|_| is_cholesky).map(|(row, col, value)| (col, row, value.conjugate()));
    let diagonal = (0..SIZE).map(|row| (row, row, T::from_f64(60.0)));
    let list = Coo::from_triplets((SIZE, SIZE), off.chain(mirrors).chain(diagonal))?;
    let make = if is_cholesky { Preconditioner::ic0 } else { Preconditioner::ilu0 };
    let mut m = make(backend, &list, Shift::Absolute(5.0))?;
    m.refactor(list.values(), Shift::None)?;
    let [lower, upper] = m.factors()?;
    let whole = multiply_sparse(&cpu, &lower, &upper)?;
    for (row, col, value) in list.to_csr()?.triplets() {
        let error = whole.get(row, col).map_or(f64::INFINITY, |found| (found - value).magnitude());
        ensure!(error < tolerance, "the factors are off by {error:e} at ({row}, {col})");
    }
    for is_adjoint in [false, true] {
        let (wanted, mut b) =
            (Vec::from_iter((0..SIZE).map(|_| small::<T>(random))), vec![T::zero(); SIZE]);
        let product = Product::new::<T>(&wanted, &mut b);
        multiply(&cpu, &whole, if is_adjoint { product.with_adjoint_a() } else { product })?;
        let (b, mut x) = (backend.upload(&b)?, backend.zeros(SIZE)?);
        if is_adjoint { m.solve_adjoint(&b, &mut x) } else { m.solve(&b, &mut x) }?;
        let is_near = backend
            .download(&x)?
            .into_iter()
            .zip(wanted)
            .all(|(x, own)| (x - own).magnitude() < tolerance);
        ensure!(is_near, "applying them is wrong, adjoint: {is_adjoint}");
    }
    Ok(())
}
