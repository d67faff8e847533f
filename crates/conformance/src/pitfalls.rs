//! Small products that sparse libraries are known to get wrong, with their results written out.

use anyhow::{Context, Result, ensure};
use sparse_dispatch::{
    Activation, Backend, Bsr, Coo, Csc, Csr, DenseLayout, DenseMut, DenseRef, Dtype, Element,
    Error, Format, Gives, Plan, PlanOptions, Product, Sell, Shape, Target, TwoFour,
};

use crate::Scale;
use crate::operands::{Arrangement, Operand, Operands, elements};
use crate::subject::{Subject, same};

const NAN: f64 = f64::NAN;
const INF: f64 = f64::INFINITY;

/// `y = A x + beta * y`.
struct Pitfall<'a> {
    name: &'a str,
    entries: &'a [(usize, usize, f64)],
    x: &'a [f64],
    beta: f64,
    y: &'a [f64],
    expected: &'a [f64],
}

const IDENTITY: &[(usize, usize, f64)] = &[(0, 0, 1.0), (1, 1, 1.0)];

#[rustfmt::skip]
const PITFALLS: &[Pitfall<'_>] = &[
    Pitfall { name: "beta 0 never reads y", entries: IDENTITY, x: &[2.0, 3.0], beta: 0.0, y: &[NAN, INF], expected: &[2.0, 3.0] },
    Pitfall { name: "beta applies once", entries: &[(0, 0, 1.0)], x: &[1.0], beta: 3.0, y: &[1.0], expected: &[4.0] },
    Pitfall { name: "no columns, overwriting", entries: &[], x: &[], beta: 0.0, y: &[7.0; 2], expected: &[0.0; 2] },
    Pitfall { name: "no columns, scaling", entries: &[], x: &[], beta: 2.0, y: &[7.0; 2], expected: &[14.0; 2] },
    Pitfall { name: "no entries", entries: &[], x: &[1.0; 3], beta: 0.0, y: &[7.0; 3], expected: &[0.0; 3] },
    Pitfall { name: "padding never reads x", entries: &[(0, 1, 1.0), (0, 2, 1.0), (1, 1, 1.0)], x: &[INF, 1.0, 1.0], beta: 0.0, y: &[7.0; 3], expected: &[2.0, 1.0, 0.0] },
    Pitfall { name: "a NaN stays in its rows", entries: IDENTITY, x: &[NAN, 1.0], beta: 0.0, y: &[7.0; 2], expected: &[NAN, 1.0] },
    Pitfall { name: "entries in column order", entries: &[(0, 0, 1.0), (1, 0, 2.0), (0, 1, 3.0), (1, 1, 4.0)], x: &[1.0; 2], beta: 0.0, y: &[7.0; 2], expected: &[4.0, 6.0] },
    Pitfall { name: "duplicates apart", entries: &[(0, 0, 1.0), (0, 1, 5.0), (0, 0, 2.0)], x: &[1.0; 2], beta: 0.0, y: &[7.0], expected: &[8.0] },
    Pitfall { name: "a stored zero is an entry", entries: &[(0, 0, 0.0)], x: &[INF], beta: 0.0, y: &[7.0], expected: &[NAN] },
];

pub fn check<T: Element, B: Backend>(subject: &Subject<'_, T, B>) -> Result<()> {
    for pitfall in PITFALLS {
        pitfall.check(subject, PlanOptions::new()).context(pitfall.name)?;
    }
    match subject.format() {
        Format::TwoFour => two_four(subject).context("2:4 matrices")?,
        _ => transposed_product(subject).context("a transposed product overwrites y")?,
    }
    if subject.format() == Format::Bsr(4) {
        lower_left_block(subject).context("one block below an empty block row")?;
    }
    // On the CPU, the pages that it never touches cost nothing.
    if (subject.scale == Scale::Card || matches!(subject.backend.target(), Target::Cpu { .. }))
        && size_of::<T>() == 2
    {
        far_offsets(subject).context("offsets past 32 bits")?;
    }
    scales::<T, T, B>(subject).context("every option at once")?;
    precision(subject).context("the precision of sums")?;
    subnormals(subject).context("subnormals")?;
    overflow(subject).context("sums near the end of their range")?;
    activations(subject).context("activations")?;
    transposed_views(subject).context("transposed views")?;
    own_order(subject).context("new values in the caller's order")?;
    workspaces(subject).context("workspaces")?;
    wrong_shapes(subject).context("wrong shapes")
}

pub fn matrix<T: Element>(
    shape: (usize, usize),
    entries: &[(usize, usize, f64)],
) -> Result<Coo<T>> {
    let triplets = entries.iter().map(|&(row, col, value)| (row, col, T::from_f64(value)));
    Ok(Coo::from_triplets(shape, triplets)?)
}

pub fn expect<T: Element>(found: &[T], expected: &[f64]) -> Result<()> {
    let matches = found.iter().zip(expected).all(|(found, &wanted)| same(found.to_f64(), wanted));
    ensure!(matches && found.len() == expected.len(), "got {found:?}, not {expected:?}");
    Ok(())
}

impl Pitfall<'_> {
    fn check<T: Element, B: Backend>(
        &self,
        subject: &Subject<'_, T, B>,
        options: PlanOptions,
    ) -> Result<()> {
        // Using every other column makes any matrix 2:4.
        let (step, multiple) = if subject.format() == Format::TwoFour { (2, 4) } else { (1, 1) };
        let mut x = vec![5.0; (step * self.x.len()).next_multiple_of(multiple)];
        x.iter_mut().step_by(step).zip(self.x).for_each(|(place, &value)| *place = value);
        let entries: Vec<_> =
            self.entries.iter().map(|&(row, col, a)| (row, step * col, a)).collect();
        let plan = subject.plan_with(matrix((self.y.len(), x.len()), &entries)?, options)?;
        let operands =
            Operands::<T>::plain(Operand::vector(&x), Operand::vector(self.y), self.beta);
        let y = subject.run(&plan, &operands)?;
        expect(&y[..self.y.len()], self.expected)
    }
}

fn transposed_product<T: Element, B: Backend>(subject: &Subject<'_, T, B>) -> Result<()> {
    let entries = &[(0, 0, 1.0), (0, 1, 2.0), (1, 1, 3.0)];
    let pitfall =
        Pitfall { name: "", entries, x: &[1.0; 2], beta: 0.0, y: &[9.0; 2], expected: &[1.0, 5.0] };
    pitfall.check(subject, PlanOptions::new().transpose(true))
}

/// Each scale must meet its own row or column, in each way of storing Y.
pub fn scales<T: Gives<Y>, Y: Element, B: Backend>(subject: &Subject<'_, T, B>) -> Result<()> {
    let entries: Vec<_> = (0..12).map(|row| (row, row % 8, 1.0)).collect();
    let a = matrix((12, 8), &entries)?.to_csr()?;
    let plan = subject.plan(a.clone())?;
    let cycle = |len, values: &[f64]| values.iter().copied().cycle().take(len).collect::<Vec<_>>();
    for (width, y) in [
        (1, Arrangement::RowMajor),
        (20, Arrangement::AlignedRows),
        (20, Arrangement::AlignedColumns),
        (3, Arrangement::Scattered),
    ] {
        let x = Operand::new(Shape::new(8, width), Arrangement::AlignedColumns, || 2.0);
        let plain =
            Operands::<T, Y>::plain(x, Operand::new(Shape::new(12, width), y, || 1.0), -1.0);
        let scales = [cycle(12, &[1.0, -1.0, 2.0]), cycle(width, &[2.0, 1.0, 3.0, -1.0, 4.0])];
        let scales = scales.map(|scales| Some(elements(&scales)));
        let bias = Some(elements(&cycle(12, &[0.0, 1.0, 2.0, 3.0, 4.0])));
        subject.expect_exact(&plan, &a, &Operands { alpha: 0.5, scales, bias, ..plain })?;
    }
    Ok(())
}

/// Some instructions take a subnormal operand or sum for zero.
fn subnormals<T: Element, B: Backend>(subject: &Subject<'_, T, B>) -> Result<()> {
    let power = |exponent| 2_f64.powi(exponent);
    let least = match T::DTYPE {
        Dtype::F64 => -1022,
        Dtype::F16 => -14,
        _ => -126,
    };
    let (tiny, half) = (power(least) / 4.0, power(least / 2 - 1));
    for (a, x) in [(tiny, 1024.0), (1024.0, tiny), (half, half)] {
        let (entries, x, expected) = (&[(0, 0, a)], &[x], &[a * x]);
        let pitfall = Pitfall { name: "", entries, x, beta: 0.0, y: &[7.0], expected };
        pitfall.check(subject, PlanOptions::new())?;
    }
    Ok(())
}

/// 16-bit sums must not stall or round on the way, and f32 must not lose bits as tf32 would.
fn precision<T: Element, B: Backend>(subject: &Subject<'_, T, B>) -> Result<()> {
    let row = |x: &[f64], y: f64, expected: f64| {
        let entries = &(0..x.len()).map(|col| (0, col, 1.0)).collect::<Vec<_>>();
        let pitfall = Pitfall { name: "", entries, x, beta: 1.0, y: &[y], expected: &[expected] };
        pitfall.check(subject, PlanOptions::new())
    };
    row(&[1.0; 4096], 0.0, 4096.0)?;
    row(&[4096.0, 1.0], -4096.0, 1.0)?;
    let last_bit = match T::DTYPE {
        Dtype::F64 => f64::EPSILON,
        Dtype::F32 => f32::EPSILON.into(),
        _ => return Ok(()),
    };
    row(&[1.0 + last_bit], -1.0, last_bit)
}

/// Rows that overflow in some orders lie among rows that cannot, though two of those together would.
fn overflow<T: Element, B: Backend>(subject: &Subject<'_, T, B>) -> Result<()> {
    const ROWS: usize = 24;
    let large = match T::DTYPE {
        Dtype::F64 => 2_f64.powi(1023),
        Dtype::F16 => return Ok(()),
        _ => 2_f64.powi(127),
    };
    let may_overflow = |row: usize| row % 3 == 2;
    let row = |row| {
        let terms = if may_overflow(row) { [1.0, 1.0, -1.0, -1.0] } else { [0.25; 4] };
        (0..4).map(move |term| (row, 2 * term, large * terms[term]))
    };
    let a: Csr<T> = matrix((ROWS, 8), &(0..ROWS).flat_map(row).collect::<Vec<_>>())?.to_csr()?;
    let (x, y) = (Operand::vector(&[1.0; 8]), Operand::vector(&[NAN; ROWS]));
    let operands = Operands::<T>::plain(x, y, 0.0);
    let y = subject.run(&subject.plan(a.clone())?, &operands)?;
    let is_right = |row: usize| match y[row].to_f64() {
        sum if may_overflow(row) => sum == 0.0 || !sum.is_finite(),
        sum => sum == large,
    };
    ensure!((0..ROWS).all(is_right), "got {y:?}");
    Ok(())
}

fn transposed_views<T: Element, B: Backend>(subject: &Subject<'_, T, B>) -> Result<()> {
    let backend = subject.backend;
    let a: Csr<T> = matrix((1, 4), &[(0, 0, 1.0), (0, 2, 2.0)])?.to_csr()?;
    let plan = subject.plan(Sell::from_csr(&a, 4, 1)?)?;
    let x = backend.upload(&elements::<T>(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]))?;
    let x = DenseRef::new(&x, DenseLayout::row_major(2, 4))?;
    let mut y = backend.zeros(2)?;
    plan.spmm(&x.transposed(), &mut DenseMut::new(&mut y, DenseLayout::row_major(1, 2))?)?;
    expect(&backend.download(&y)?, &[7.0, 19.0])?;
    let mut y = backend.zeros(2)?;
    plan.linear(&x, &mut y)?;
    expect(&backend.download(&y)?, &[7.0, 19.0])?;
    let first_row = x.block(0..1, 0..4)?.transposed();
    plan.linear(&DenseRef::new(&first_row, DenseLayout::strided(2, 4, 0, 1))?, &mut y)?;
    expect(&backend.download(&y)?, &[7.0, 7.0])
}

/// `[[1, 2], [3, 4]]` by columns, with its 4 given in two parts.
fn own_order<T: Element, B: Backend>(subject: &Subject<'_, T, B>) -> Result<()> {
    let a = Csc::new((2, 4), vec![0, 2, 5, 5, 5], vec![0, 1, 1, 0, 1], elements(&[9.0; 5]))?;
    let values = subject.backend.upload(&elements(&[1.0, 3.0, 5.0, 2.0, -1.0]))?;
    let refusal = subject.plan(a.clone())?.set_values(&values);
    ensure!(matches!(refusal, Err(Error::AmbiguousValueOrder { .. })), "it gave {refusal:?}");

    let check = |mut plan: Plan<T, B>, values: &B::Buffer<T>| {
        plan.set_values(values)?;
        let (x, y) = (Operand::vector(&[1.0, 10.0, 0.0, 0.0]), Operand::vector(&[NAN; 2]));
        expect(&subject.run(&plan, &Operands::<T>::plain(x, y, 0.0))?[..2], &[21.0, 43.0])
    };
    let options = PlanOptions::new().changing_values(true);
    check(subject.plan_with(a, options.clone())?, &values)?;

    // Blocks take their values in place. Here one block is given twice.
    let Format::Bsr(size) = subject.format() else { return Ok(()) };
    let mut blocks = vec![0.0; 2 * size * size];
    let a = Bsr::new((2, 4), size, vec![0, 2], vec![0, 0], elements(&blocks))?;
    blocks[..2].copy_from_slice(&[1.0, 2.0]);
    blocks[size * size + size..][..2].copy_from_slice(&[3.0, 4.0]);
    check(subject.plan_with(a, options)?, &subject.backend.upload(&elements(&blocks))?)
}

/// A workspace serves narrower products and other plans, and one that cannot be had is an error.
fn workspaces<T: Element, B: Backend>(subject: &Subject<'_, T, B>) -> Result<()> {
    let backend = subject.backend;
    let [plan, other] = [(); 2].map(|()| subject.plan(matrix((2, 4), IDENTITY)?));
    let (plan, mut workspace) = (plan?, other?.workspace(1000)?);
    let (x, mut y) = (backend.upload(&elements(&[2.0, 3.0, 0.0, 0.0]))?, backend.zeros(2)?);
    plan.multiply_with(Product::<T, _>::new::<T>(&x, &mut y), &mut workspace)?;
    expect(&backend.download(&y)?, &[2.0, 3.0])?;
    for width in [1 << 62, usize::MAX] {
        let result = plan.workspace(width);
        ensure!(matches!(result, Ok(_) | Err(Error::OutOfMemory { .. })), "{result:?} at {width}");
    }
    Ok(())
}

fn wrong_shapes<T: Element, B: Backend>(subject: &Subject<'_, T, B>) -> Result<()> {
    let backend = subject.backend;
    let plan = subject.plan(matrix((2, 4), IDENTITY)?)?;
    for (x_len, y_len) in [(3, 2), (5, 2), (4, 1), (4, 3)] {
        let mut y = backend.upload(&elements(&vec![7.0; y_len]))?;
        let result = plan.spmv(&backend.zeros(x_len)?, &mut y);
        ensure!(matches!(result, Err(Error::Operand(_))), "{x_len} by {y_len} gave {result:?}");
        expect(&backend.download(&y)?, &vec![7.0; y_len])?;
    }
    let (x, mut y, bias) = (backend.zeros(4)?, backend.zeros(2)?, backend.zeros(1)?);
    let result = plan.multiply(Product::new(&x, &mut y).with_bias(&bias));
    ensure!(matches!(result, Err(Error::Operand(_))), "a short bias gave {result:?}");
    Ok(())
}

fn activations<T: Element, B: Backend>(subject: &Subject<'_, T, B>) -> Result<()> {
    let inputs = [-INF, -1024.0, 0.0, 64.0, INF, NAN];
    let plan = subject.plan(matrix((inputs.len(), 4), &[])?)?;
    for activation in [Activation::Relu, Activation::Gelu, Activation::Silu] {
        let plain = Operands::<T>::plain(Operand::vector(&[1.0; 4]), Operand::vector(&inputs), 1.0);
        expect(
            &subject.run(&plan, &Operands { activation, ..plain })?,
            &[0.0, 0.0, 0.0, 64.0, INF, NAN],
        )?;
    }
    Ok(())
}

fn two_four<T: Element, B: Backend>(subject: &Subject<'_, T, B>) -> Result<()> {
    let row_times_ones = |row: &[f64], expected| {
        let row = elements::<T>(row);
        let a = TwoFour::compress(&DenseRef::new(&row, DenseLayout::row_major(1, row.len()))?)?;
        let operands = Operands::<T>::plain(
            Operand::vector(&vec![1.0; row.len()]),
            Operand::vector(&[NAN]),
            0.0,
        );
        expect(&subject.run(&subject.plan(a)?, &operands)?, &[expected])
    };
    row_times_ones(&[-0.0, -0.0, 3.0, 4.0], 7.0)?;
    row_times_ones(&[1.0, 0.0].repeat(66), 66.0)?;
    row_times_ones(&[1.0, 0.0].repeat(2), 2.0)?;
    row_times_ones(&[0.0, 0.0, 0.0, 5.0, 0.0, 0.0, 0.0, 0.0, 7.0, 0.0, 0.0, 0.0], 12.0)?;

    let backend = subject.backend;
    let zeros =
        TwoFour::compress(&DenseRef::new(&[T::default(); 8], DenseLayout::row_major(2, 4))?)?;
    let (x, mut y) = (backend.upload(&elements(&[3.0; 12]))?, backend.zeros(6)?);
    let bias = backend.upload(&elements(&[1.0, 2.0]))?;
    let x = DenseRef::new(&x, DenseLayout::row_major(3, 4))?;
    let mut y_view = DenseMut::new(&mut y, DenseLayout::row_major(3, 2))?;
    subject.plan(zeros)?.multiply(Product::linear(&x, &mut y_view).with_bias(&bias))?;
    expect(&backend.download(&y)?, &[1.0, 2.0].repeat(3))
}

fn lower_left_block<T: Element, B: Backend>(subject: &Subject<'_, T, B>) -> Result<()> {
    let values = (1..=16).map(|value| T::from_f64(value.into())).collect();
    let plan = subject.plan(Bsr::new((8, 8), 4, vec![0, 0, 1], vec![0], values)?)?;
    let operands =
        Operands::<T>::plain(Operand::vector(&[1.0; 8]), Operand::vector(&[NAN; 8]), 0.0);
    expect(&subject.run(&plan, &operands)?, &[0.0, 0.0, 0.0, 0.0, 10.0, 26.0, 42.0, 58.0])
}

/// Y's last row lies more than 2³¹ elements into its buffer, and a second product reads it as X.
fn far_offsets<T: Element, B: Backend>(subject: &Subject<'_, T, B>) -> Result<()> {
    let backend = subject.backend;
    let (near, far) = (DenseLayout::row_major(4, 8), DenseLayout::strided(4, 8, 3 << 28, 1));
    let plan =
        subject.plan(matrix((4, 4), &[(0, 0, 1.0), (1, 1, 1.0), (2, 2, 1.0), (3, 3, 1.0)])?)?;
    let values: Vec<_> = (0..32).map(f64::from).collect();
    let (x, mut y) = (backend.upload(&elements(&values))?, backend.zeros(32)?);
    let mut between = backend.zeros(3 * far.row_stride() + 8)?;
    plan.spmm(&DenseRef::new(&x, near)?, &mut DenseMut::new(&mut between, far)?)?;
    plan.spmm(&DenseRef::new(&between, far)?, &mut DenseMut::new(&mut y, near)?)?;
    expect(&backend.download(&y)?, &values)
}
