//! Products with a complex X. The values are small integers, so every sum is exact.

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use sparse_dispatch::reference::Expected;
use sparse_dispatch::{
    AsDense, Backend, Complex, Coo, Cpu, Csr, DenseLayout, DenseMut, DenseRef, Field, Kernel, Plan,
    PlanOptions, Product, Shape, Space, Takes, Target, multiply,
};

use crate::Scale;
use crate::changing::listed;
use crate::spgemm::{matrix, small};

pub fn check<B: Backend>(backend: &B, kernel: Kernel, scale: Scale) -> Result<()> {
    check_pair::<Complex<f64>, Complex<f64>, B>(backend, kernel, scale)?;
    check_pair::<Complex<f32>, Complex<f32>, B>(backend, kernel, scale)?;
    check_pair::<f64, Complex<f64>, B>(backend, kernel, scale)?;
    check_pair::<f32, Complex<f32>, B>(backend, kernel, scale)
}

/// Row-major, column-major, or with gaps both ways, and the elements that it spans.
pub fn any_layout(rows: usize, cols: usize, random: &mut Rng) -> (DenseLayout, usize) {
    match random.u8(..4) {
        0 => (DenseLayout::col_major(rows, cols), rows * cols),
        1 => (DenseLayout::strided(rows, cols, 2 * cols + 1, 2), rows * (2 * cols + 1)),
        _ => (DenseLayout::row_major(rows, cols), rows * cols),
    }
}

/// Whether a product is transposed, conjugated, scaled, and has every other option.
type Choices = [bool; 4];

fn with_choices<'a, X: Field, S: Space>(
    mut product: Product<'a, X, S>,
    [is_transposed, is_conjugated, is_scaled, has_all]: Choices,
    [by_row, by_input, multiplier]: &'a [DenseRef<'a, X, S>; 3],
) -> Product<'a, X, S> {
    product = if is_transposed { product.with_transposed_a() } else { product };
    product = if is_conjugated { product.with_conjugated_a() } else { product };
    if is_scaled {
        product =
            product.with_alpha(X::from_parts([1.0, -2.0])).with_beta(X::from_parts([0.0, 1.0]));
    }
    if has_all {
        product = product
            .with_input_scales(by_input)
            .with_bias::<X>(by_row)
            .with_multiplier::<X>(multiplier);
    }
    if has_all && !is_transposed { product.with_row_scales(by_row) } else { product }
}

fn check_pair<T: Field + Takes<X>, X: Field, B: Backend>(
    backend: &B,
    kernel: Kernel,
    scale: Scale,
) -> Result<()> {
    let (random, is_on_cpu) =
        (&mut Rng::with_seed(T::DTYPE as u64), matches!(backend.target(), Target::Cpu { .. }));
    let many = match scale {
        Scale::Short => 1,
        Scale::Full if !is_on_cpu => 2,
        _ => 60,
    };
    // The shape, and the longest row.
    let cases = [
        (0, 3, 2),
        (3, 0, 2),
        (1, 1, 1),
        (70 * many, 90, 5),
        (9 * many, 300, 70),
        (5, 900, 2000),
        (21, 70_000, 6),
    ];
    for (rows, cols, longest) in cases {
        let list = listed(&matrix::<T>(random, Shape::new(rows, cols), longest, 2).into(), random)?;
        let has_copy = !is_on_cpu || random.bool();
        let options = PlanOptions::new().kernel(kernel.name()).changing_values(true);
        let options = options.expected_transposed_runs(if has_copy { 1 << 30 } else { 0 });
        let mut plan = Plan::<T, B, X>::mixed(backend, &list, options)?;
        let values = Vec::from_iter(list.triplets().map(|_| small::<T>(random)));
        plan.set_values(&backend.upload(&values)?)?;
        let a =
            Coo::new(list.shape(), list.rows().into(), list.columns().into(), values)?.to_csr()?;
        let widths = if cols > 1000 || scale == Scale::Short {
            &[1, 3][..]
        } else {
            &[0, 1, 1, 1, 2, 4, 7, 8, 12, 21]
        };
        for &width in widths {
            let mut choices = [(); 4].map(|()| random.bool());
            choices[0] &= is_on_cpu || cols < 1000;
            check_product(backend, &plan, &a, (width, choices), random).with_context(|| {
                format!(
                    "{} of {} by {width} columns of {}, with {choices:?}",
                    a.shape(),
                    T::DTYPE,
                    X::DTYPE
                )
            })?;
        }
    }
    check_infinities::<T, X, B>(backend, kernel)
}

fn check_product<T: Field + Takes<X>, X: Field, B: Backend>(
    backend: &B,
    plan: &Plan<T, B, X>,
    a: &Csr<T>,
    (width, choices): (usize, Choices),
    random: &mut Rng,
) -> Result<()> {
    let shape = if choices[0] { a.shape().transposed() } else { a.shape() };
    let [x_layout, y_layout, factors] =
        [shape.cols(), shape.rows(), shape.rows()].map(|rows| any_layout(rows, width, random));
    let vector = |len| (DenseLayout::vector(len), len);
    let layouts = [x_layout, vector(shape.rows()), vector(width), factors];
    let arrays = layouts.map(|(_, len)| Vec::from_iter((0..len).map(|_| small::<X>(random))));
    // Without a beta, Y must not be read.
    let old = Vec::from_iter(
        (0..y_layout.1).map(|_| if choices[2] { small(random) } else { X::from_f64(f64::NAN) }),
    );
    let judge = |expected: &Expected, y: &[X]| {
        let deviation = expected.deviation(DenseRef::new(y, y_layout.0)?);
        ensure!(deviation.relative() == 0.0, "Y{:?} is wrong", deviation.position());
        Ok(())
    };

    let [x, options @ ..] =
        [0, 1, 2, 3].map(|at| DenseRef::new(&arrays[at], layouts[at].0).expect("it fits"));
    let mut y = old.clone();
    let mut view = DenseMut::new(&mut y, y_layout.0)?;
    let expected =
        Expected::mixed(a, &with_choices(Product::new::<X>(&x, &mut view), choices, &options))?;
    if T::DTYPE == X::DTYPE {
        let by_columns = a.transposed()?.cast::<X>()?;
        let product = with_choices(Product::new::<X>(&x, &mut view), choices, &options);
        match random.bool() {
            true => multiply(&Cpu::new(), &by_columns.view().transposed(), product),
            false => multiply(&Cpu::new(), &a.clone().cast::<X>()?, product),
        }?;
        judge(&expected, &y).context("on borrowed arrays")?;
    }

    let buffers =
        arrays.iter().map(|array| backend.upload(array)).collect::<Result<Vec<_>, _>>()?;
    let [x, options @ ..] =
        [0, 1, 2, 3].map(|at| DenseRef::new(&buffers[at], layouts[at].0).expect("it fits"));
    let mut y = backend.upload(&old)?;
    let mut view = DenseMut::new(&mut y, y_layout.0)?;
    plan.multiply(with_choices(Product::new::<X>(&x, &mut view), choices, &options))?;
    judge(&expected, &backend.download(&y.as_dense())?)
}

/// An infinity reaches only the rows that have an entry there, and under a real matrix only its own part.
fn check_infinities<T: Field + Takes<X>, X: Field, B: Backend>(
    backend: &B,
    kernel: Kernel,
) -> Result<()> {
    let entries = (0..40).flat_map(|row| {
        (0..=row % 3).map(move |on| (row, (row + on) % 9, T::from_parts([2.0, 1.0])))
    });
    let a = Coo::from_triplets((40, 9), entries)?.to_csr()?;
    let mut x = vec![X::from_parts([1.0, 3.0]); 9];
    x[0] = X::from_parts([f64::INFINITY, 1.0]);
    let expected = Expected::mixed(&a, &Product::new::<X>(&x, &mut vec![X::zero(); 40]))?;
    let mut y = backend.zeros::<X>(40)?;
    Plan::<T, B, X>::mixed(backend, a, PlanOptions::new().kernel(kernel.name()))?
        .spmv(&backend.upload(&x)?, &mut y)?;
    let y = backend.download(&y)?;
    let has_no_nan = y.iter().flat_map(|y| y.to_parts()).all(|part| !part.is_nan());
    ensure!(
        has_no_nan && expected.deviation(y.as_dense()).relative() == 0.0,
        "an infinity spread in {}",
        T::DTYPE
    );
    Ok(())
}
