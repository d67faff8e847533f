//! The jobs. Each checks our result, and then times the contenders in turns.

use std::cell::RefCell;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use sparse_benches::inputs::{Operands, random};
use sparse_benches::timing::{median, sample, settle, timed};
use sparse_dispatch::{
    Aggregation, Aggregator, Backend, Coo, Cpu, Csc, Csr, CsrRef, DenseLayout, DenseMut, Element, Error,
    Format, FormatError, IntoMatrix, MatrixLayout, Plan, PlanOptions, Product, Reduction, multiply,
};

use crate::scipy::SciPy;

const WIDTH: usize = 32;
const CHECKED_ROWS: usize = 512;
static CPU: LazyLock<Cpu> = LazyLock::new(Cpu::new);

pub struct Job {
    pub name: &'static str,
    pub title: &'static str,
    pub columns: &'static [&'static str],
    pub takes_small: bool,
    /// It gives a figure for each column.
    pub measure: fn(&mut Bench, Csr<f64>) -> Result<Vec<f64>>,
}

const SINGLE: &[&str] =
    &["SciPy, ns an entry", "i32 indices", "Into an old Y", "usize indices", "As CSC, over SciPy's CSC"];

pub static JOBS: [Job; 7] = [
    Job {
        name: "once",
        title: "one f64 product with its checks and a new y, over SciPy's A @ x",
        columns: SINGLE,
        takes_small: true,
        measure: |bench, a| once(bench, &a, 1),
    },
    Job {
        name: "once-32",
        title: "the same in f32 at width 32",
        columns: SINGLE,
        takes_small: true,
        measure: |bench, a| once(bench, &a.cast::<f32>()?, WIDTH),
    },
    Job {
        name: "transposed",
        title: "a plan's f64 product with the transpose and a new y, over SciPy's A.T @ x",
        columns: &["SciPy, ns an entry", "Without a copy", "With one", "Runs that repay it"],
        takes_small: false,
        measure: transposed,
    },
    Job {
        name: "values",
        title: "new f64 values, in SpMVs of the same plan",
        columns: &["As CSR", "As CSC", "Each entry listed twice", "Without changing_values"],
        takes_small: false,
        measure: values,
    },
    Job {
        name: "forced",
        title: "the time of formats for vectors in f32 at width 32, over that of csr-wide",
        columns: &["sell", "ell, or hyb if that is refused", "hyb", "csr5"],
        takes_small: false,
        measure: |bench, a| forced(bench, &a.cast()?),
    },
    Job {
        name: "aggregate",
        title: "the time of aggregations in f32 at width 32, over that of a planned product",
        columns: &["Sum, with the call's values", "Mean", "Max", "Max and argmax"],
        takes_small: false,
        measure: |bench, a| aggregate(bench, &a.cast()?),
    },
    Job {
        name: "bytes",
        title: "all that an f64 plan for vectors holds, over the CSR",
        columns: &["As planned", "With random values", "With changing_values"],
        takes_small: false,
        measure: bytes,
    },
];

pub struct Bench {
    pub scipy: SciPy,
    pub rounds: u16,
}

type Call<'a> = &'a mut dyn FnMut();

impl Bench {
    /// Each call's median time, and then SciPy's if that is asked for.
    fn race(&mut self, calls: &mut [Call<'_>], with_scipy: bool) -> Result<Vec<f64>> {
        let mut samples = vec![Vec::new(); calls.len() + usize::from(with_scipy)];
        for _ in 0..self.rounds {
            for (index, samples) in samples.iter_mut().enumerate() {
                settle();
                samples.push(
                    calls
                        .get_mut(index)
                        .map_or_else(|| self.scipy.sample(), |call| Ok(sample(call)))?,
                );
            }
        }
        Ok(samples.iter().map(|samples| median(samples)).collect())
    }
}

/// A new Y of zeros, in huge pages if it is large, as SciPy has NumPy make one for each product.
fn fresh<T: Element>(
    operands: &Operands<T>,
    run: impl FnOnce(Product<'_, T>) -> sparse_dispatch::Result<()>,
) -> Vec<T> {
    let mut y = CPU.zeros(operands.y_len()).expect("there is room for Y");
    operands.with_product(&mut y, run).expect("the operands fit");
    std::hint::black_box(y)
}

fn once<T: Element>(bench: &mut Bench, a: &Csr<T>, width: usize) -> Result<Vec<f64>> {
    let (cpu, shape, values) = (&Cpu::new(), a.shape(), a.values());
    let arrays = [a.pattern().offsets(), a.pattern().columns()];
    let [offsets, columns]: [&[i32]; 2] = arrays.map(bytemuck::cast_slice);
    let [wide_offsets, wide_columns] =
        arrays.map(|all| Vec::from_iter(all.iter().map(|&word| word as usize)));
    let [forward, backward] = [shape, shape.transposed()]
        .map(|shape| Operands::new(shape, width, MatrixLayout::RowMajor));
    let narrow = || {
        fresh(&forward, |product| {
            multiply(cpu, &CsrRef::new(shape, offsets, columns, values)?, product)
        })
    };
    let wide = || {
        fresh(&forward, |product| {
            multiply(cpu, &CsrRef::new(shape, &wide_offsets, &wide_columns, values)?, product)
        })
    };
    let by_columns = || {
        fresh(&backward, |product| {
            multiply(cpu, &CsrRef::new(shape, offsets, columns, values)?.transposed(), product)
        })
    };
    [narrow(), wide()].iter().try_for_each(|y| forward.checker(a, CHECKED_ROWS)?(y))?;
    backward.checker(&a.transposed()?, CHECKED_ROWS)?(&by_columns())?;

    bench.scipy.load(a, width, false)?;
    let mut y = forward.blank_y();
    let mut reusing = || {
        let view = CsrRef::new(shape, offsets, columns, values).expect("it was used above");
        forward.with_product::<T, _>(&mut y, |product| multiply(cpu, &view, product)).expect("the operands fit");
    };
    let rows = bench.race(&mut [&mut || drop(narrow()), &mut reusing, &mut || drop(wide())], true)?;
    bench.scipy.load(a, width, true)?;
    let columns = bench.race(&mut [&mut || drop(by_columns())], true)?;
    let over_scipy = rows[..3].iter().map(|seconds| rows[3] / seconds);
    Ok([1e9 * rows[3] / a.nnz() as f64].into_iter().chain(over_scipy).chain([columns[1] / columns[0]]).collect())
}

fn transposed(bench: &mut Bench, a: Csr<f64>) -> Result<Vec<f64>> {
    let operands = Operands::new(a.shape().transposed(), 1, MatrixLayout::RowMajor);
    let plan = |runs| {
        timed(3, || Plan::new(&Cpu::new(), &a, PlanOptions::new().expected_transposed_runs(runs)))
    };
    let ((rare, planning), (frequent, with_copy)) = (plan(0)?, plan(1 << 30)?);
    let run =
        |plan: &Plan<f64>| fresh(&operands, |product| plan.multiply(product.with_transposed_a()));
    let is_right = operands.checker(&a.transposed()?, CHECKED_ROWS)?;
    is_right(&run(&rare)).and_then(|()| is_right(&run(&frequent)))?;
    bench.scipy.load(&a, 1, true)?;
    let times = bench.race(&mut [&mut || drop(run(&rare)), &mut || drop(run(&frequent))], true)?;
    let runs = ((with_copy - planning) / (times[0] - times[1]).max(0.0)).clamp(1.0, 1e4);
    Ok(vec![1e9 * times[2] / a.nnz() as f64, times[2] / times[0], times[2] / times[1], runs])
}

/// The same pattern, with values that no layout can store shorter.
fn randomised(mut a: Csr<f64>) -> Csr<f64> {
    let values = random(a.nnz());
    a.values_mut().copy_from_slice(&values);
    a
}

fn values(bench: &mut Bench, a: Csr<f64>) -> Result<Vec<f64>> {
    let (a, options) = (randomised(a), PlanOptions::new().changing_values(true));
    let halves = a.triplets().flat_map(|(row, col, value)| [(row, col, value / 2.0); 2]);
    let (by_columns, twice) = (Csc::from_csr(&a)?, Coo::from_triplets(a.shape(), halves)?);
    Ok(vec![
        in_products(bench, &a, (&a, a.values()), &options)?,
        in_products(bench, &a, (&by_columns, by_columns.values()), &options)?,
        in_products(bench, &a, (&twice, twice.values()), &options)?,
        in_products(bench, &a, (&a, a.values()), &PlanOptions::new())?,
    ])
}

fn in_products(
    bench: &mut Bench,
    a: &Csr<f64>,
    (given, values): (impl IntoMatrix<f64>, &[f64]),
    options: &PlanOptions,
) -> Result<f64> {
    let operands = Operands::new(a.shape(), 1, MatrixLayout::RowMajor);
    let (plan, mut y) = (Plan::new(&Cpu::new(), given, options.clone())?, operands.blank_y());
    let plan = RefCell::new(plan);
    plan.borrow_mut().set_values(&vec![0.0; values.len()])?;
    let mut set = || plan.borrow_mut().set_values(values).expect("they made the plan");
    let times =
        bench.race(&mut [&mut set, &mut || operands.multiply(&plan.borrow(), &mut y)], false)?;
    operands.checker(a, CHECKED_ROWS)?(&y)?;
    Ok(times[0] / times[1])
}

fn forced(bench: &mut Bench, a: &Csr<f32>) -> Result<Vec<f64>> {
    let operands = Operands::new(a.shape(), WIDTH, MatrixLayout::RowMajor);
    let plan = |options| Plan::new(&Cpu::new(), a, options);
    let (wide, is_right) =
        (plan(operands.options().kernel("csr-wide"))?, operands.checker(a, CHECKED_ROWS)?);
    let (mut y, mut other) = (operands.blank_y(), operands.blank_y::<f32>());
    let ratio = |format| {
        let forced = match plan(operands.options().format(format)) {
            Err(Error::Format(FormatError::TooMuchPadding { .. })) => {
                plan(operands.options().format(Format::Hyb))
            }
            made => made,
        }?;
        let mut calls: [Call<'_>; 2] = [&mut || operands.multiply(&forced, &mut y), &mut || {
            operands.multiply(&wide, &mut other)
        }];
        let times = bench.race(&mut calls, false)?;
        is_right(&y).map(|()| times[0] / times[1])
    };
    [Format::Sell, Format::Ell, Format::Hyb, Format::Csr5].into_iter().map(ratio).collect()
}

fn aggregate(bench: &mut Bench, a: &Csr<f32>) -> Result<Vec<f64>> {
    let operands = Operands::new(a.shape(), WIDTH, MatrixLayout::RowMajor);
    let (plan, aggregator) =
        (Plan::new(&Cpu::new(), a, operands.options())?, Aggregator::new(&Cpu::new(), a)?);
    let (mut y, mut other, mut argmax) =
        (operands.blank_y(), operands.blank_y::<f32>(), vec![0; operands.y_len()]);
    let mut argmax = DenseMut::new(&mut argmax, DenseLayout::row_major(a.shape().rows(), WIDTH))?;
    let ratio = |(reduction, has_argmax)| {
        let mut run = || {
            let outcome = operands.with_product(&mut y, |product| match reduction {
                Reduction::Sum => aggregator.multiply(a.values(), product),
                _ if has_argmax => aggregator
                    .aggregate(Aggregation::new(reduction, product).with_argmax(&mut argmax)),
                _ => aggregator.aggregate(Aggregation::new(reduction, product)),
            });
            outcome.expect("the operands fit");
        };
        let times =
            bench.race(&mut [&mut run, &mut || operands.multiply(&plan, &mut other)], false)?;
        match reduction {
            Reduction::Sum => operands.checker(a, CHECKED_ROWS)?(&y)?,
            _ => ensure!(y.iter().all(|y| y.is_finite()), "part of Y was not written"),
        }
        Ok(times[0] / times[1])
    };
    let cases = [
        (Reduction::Sum, false),
        (Reduction::Mean, false),
        (Reduction::Max, false),
        (Reduction::Max, true),
    ];
    cases.into_iter().map(ratio).collect()
}

fn bytes(_: &mut Bench, a: Csr<f64>) -> Result<Vec<f64>> {
    let csr = 4 * (a.shape().rows() + 1) + 12 * a.nnz();
    let share = |a: &Csr<f64>, options| {
        Ok::<_, anyhow::Error>(Plan::new(&Cpu::new(), a, options)?.bytes() as f64 / csr as f64)
    };
    let own = share(&a, PlanOptions::new())?;
    let a = randomised(a);
    Ok(vec![
        own,
        share(&a, PlanOptions::new())?,
        share(&a, PlanOptions::new().changing_values(true))?,
    ])
}
