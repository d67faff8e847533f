//! Times what is not a planned real product. None has a peer, so each is compared with a copy of the bytes
//! that it must move. The operands are small integers, so each must give what the CPU does exactly.

use anyhow::{Result, ensure};
use gpu_kit::{Case, Entry, Family, Outcome, Record, Side};
use sparse_dispatch::{
    Aggregation, Aggregator, Backend, Complex, Cpu, Csr, CsrPattern, Cuda, DenseLayout, DenseMut,
    DenseRef, Dtype, Element, Matrix, Plan, PlanOptions, Product, Reduction, Sample, Sampler,
    SparsePlan, TriangularOptions, TriangularPlan, TwoFour, f16,
};

use crate::Worker;
use crate::cases::{Source, random_values};
use crate::driver::{self, Graph};

/// The calls in a graph, so that its launch does not count.
const CALLS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    Sample,
    /// A sum with the values of one call, or a maximum with its argmax.
    Aggregate(Reduction),
    NewValues,
    /// The values of the matrix times itself.
    Square,
    /// A solve with the part below the diagonal, and ones on it.
    Solve,
    /// SpMV on the matrix's pattern, with complex values.
    ComplexProduct,
    Prune,
}

/// A name, an operation, its matrix, its type and its width.
type Spec = (String, Operation, Source, Dtype, usize);

/// Those that the filter leaves.
pub fn cases(worker: &Worker) -> Vec<Spec> {
    use Dtype::{F16, F32};
    use Operation::{Aggregate, ComplexProduct, NewValues, Prune, Solve, Square};
    let is_tiny = worker.is_rehearsal();
    let (size, width) = if is_tiny { (64, 16) } else { (8192, 128) };
    let spec = if is_tiny { "powerlaw:40:4" } else { "powerlaw:200000:32" };
    let graph = || Source::Graph { spec };
    let even = |tiny, full| Source::Graph { spec: if is_tiny { tiny } else { full } };
    let blocks = |block| Source::Blocks { size, block, percent: 10 };
    let layer = || Source::TwoFour { rows: size, cols: size / 2 };
    let all = [
        ("sample/graph", Operation::Sample, graph(), F32, width),
        ("sample/16x16", Operation::Sample, blocks(16), F16, width),
        ("sample/16x16", Operation::Sample, blocks(16), F32, width),
        ("sample/64x64", Operation::Sample, blocks(64), F16, width),
        ("sum/graph", Aggregate(Reduction::Sum), graph(), F32, width),
        ("argmax/graph", Aggregate(Reduction::Max), graph(), F32, width),
        ("argmax/graph", Aggregate(Reduction::Max), graph(), F16, width),
        ("new-values/graph", NewValues, graph(), F32, 1),
        ("new-values/16x16", NewValues, blocks(16), F16, 1),
        ("new-values/2:4", NewValues, layer(), F16, 1),
        ("square/short-rows", Square, even("random:40:4", "random:1000000:6"), F32, 1),
        ("square/long-rows", Square, even("random:40:20", "random:20000:48"), F32, 1),
        ("solve/stencil", Solve, even("poisson3d:3", "poisson3d:160"), F32, 1),
        ("solve/graph", Solve, graph(), F32, 1),
        ("complex/stencil", ComplexProduct, even("stencil27:3", "stencil27:90"), F32, 1),
        ("complex/graph", ComplexProduct, graph(), F32, 1),
        ("prune/2:4", Prune, layer(), F16, 1),
    ];
    let named = all.into_iter().map(|(name, operation, source, dtype, width)| {
        let name = format!("{}/{dtype}/{name}/width-{width}", Family::Operations);
        (name, operation, source, dtype, width)
    });
    named.filter(|spec| spec.0.contains(&worker.arguments.filter)).collect()
}

pub fn run(worker: &Worker) -> Result<()> {
    for spec in cases(worker).into_iter().filter(|spec| !worker.skips(&spec.0)) {
        Record::Started(spec.0.clone(), Side::Planned).send();
        let case = if spec.3 == Dtype::F16 { case::<f16> } else { case::<f32> };
        Record::Timed(case(worker, spec)?).send();
    }
    Ok(())
}

fn case<T: Element>(worker: &Worker, (name, operation, source, _, width): Spec) -> Result<Case> {
    let a = source.matrix::<T>()?;
    let measured = match operation {
        Operation::Prune => prune(worker, &a),
        _ => replay(worker, operation, &a, width),
    };
    // After a fault, the process has to start again.
    worker.cuda.synchronize()?;
    let mut entry = Entry::new("planned", Side::Planned, "row-major");
    match measured {
        Ok((bytes, times)) => {
            entry.bytes = Some(bytes);
            entry.seconds = (!worker.is_rehearsal()).then(|| driver::median(times));
        }
        Err(error) => entry.outcome = Outcome::of(Err(error)),
    }
    Ok(Case::plain(name, a.nnz(), vec![entry]))
}

/// The bytes that must move, and the time of each round.
type Measured = (usize, Vec<f64>);

fn replay<T: Element>(
    worker: &Worker,
    operation: Operation,
    a: &Matrix<T>,
    width: usize,
) -> Result<Measured> {
    let (cuda, mut times) = (&worker.cuda, Vec::new());
    let calls = if worker.is_rehearsal() { 1 } else { CALLS };
    let found = perform(cuda, operation, a, width, &mut |call| {
        // The first call makes the workspace, which a capture does not allow.
        call()?;
        // SAFETY: `perform` keeps all that `call` uses until this returns, and the graph ends here.
        let graph = unsafe { Graph::capture(cuda, || (0..calls).try_for_each(|_| call())) }?;
        for _ in 0..worker.arguments.rounds {
            times.push(graph.seconds()? / calls as f64);
        }
        Ok(())
    })?;
    let expected = perform(&Cpu::new(), operation, a, width, &mut |call| call())?;
    ensure!(found == expected, "its result differs from the CPU's");

    let (values, shape) = (size_of_val(a.values()), a.shape());
    let dense = (shape.rows() + shape.cols()) * width * size_of::<T>();
    let indices = if a.format().is_structured() { 0 } else { a.nnz() * size_of::<u32>() };
    let bytes = match operation {
        Operation::NewValues => 2 * values,
        Operation::Square => 2 * (values + indices + size_of_val(&found.0[..])),
        Operation::Solve => (values + indices) / 2 + dense,
        Operation::ComplexProduct => 2 * (values + dense) + indices,
        _ => values + indices + dense + size_of_val(&found.1[..]),
    };
    Ok((bytes, times))
}

type Call<'a> = &'a mut dyn FnMut() -> Result<()>;

fn integers<T: Element>(len: usize, seed: u64) -> Vec<T> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| T::from_f64(random.i8(-2..=2).into())).collect()
}

/// B is made from a solution of small integers, so that every step is exact.
fn solve<B: Backend>(
    backend: &B,
    pattern: &CsrPattern,
    repeat: &mut dyn FnMut(Call<'_>) -> Result<()>,
) -> Result<Vec<f32>> {
    let a = Csr::from_pattern(pattern.clone(), integers::<f32>(pattern.nnz(), 1))?;
    let solution = integers::<f32>(a.shape().rows(), 2);
    let mut b = solution.clone();
    for (row, col, value) in a.triplets().filter(|&(row, col, _)| col < row) {
        b[row] += value * solution[col];
    }
    let options = TriangularOptions::lower().unit_diagonal(true).ignore_other_triangle(true);
    let plan = TriangularPlan::new(backend, a, options)?;
    let (b, mut x) = (backend.upload(&b)?, backend.zeros::<f32>(b.len())?);
    repeat(&mut || Ok(plan.solve(&b, &mut x)?))?;
    Ok(backend.download(&x)?)
}

/// Gives both parts of each element of y.
fn complex_product<B: Backend>(
    backend: &B,
    pattern: &CsrPattern,
    repeat: &mut dyn FnMut(Call<'_>) -> Result<()>,
) -> Result<Vec<f32>> {
    let numbers = |len: usize, seed| {
        Vec::from_iter(
            integers::<f32>(2 * len, seed).chunks(2).map(|own| Complex::new(own[0], own[1])),
        )
    };
    let (shape, a) =
        (pattern.shape(), Csr::from_pattern(pattern.clone(), numbers(pattern.nnz(), 1))?);
    let (plan, x) =
        (Plan::new(backend, a, PlanOptions::new())?, backend.upload(&numbers(shape.cols(), 2))?);
    let mut y = backend.zeros::<Complex<f32>>(shape.rows())?;
    repeat(&mut || Ok(plan.spmv(&x, &mut y)?))?;
    Ok(backend.download(&y)?.into_iter().flat_map(|own| [own.re, own.im]).collect())
}

/// Hands the operation to `repeat`, and returns what it wrote: values or Y, and the argmax.
fn perform<T: Element, B: Backend>(
    backend: &B,
    operation: Operation,
    a: &Matrix<T>,
    width: usize,
    repeat: &mut dyn FnMut(Call<'_>) -> Result<()>,
) -> Result<(Vec<T>, Vec<i32>)> {
    let integers = |len, seed| backend.upload(&integers::<T>(len, seed));
    let (rows, cols) = (a.shape().rows(), a.shape().cols());
    let (x, mut y) = (integers(cols * width, 1)?, integers(rows * width, 2)?);
    let (mut values, y_layout) =
        (integers(a.values().len(), 3)?, DenseLayout::row_major(rows, width));
    let x = DenseRef::new(&x, DenseLayout::row_major(cols, width))?;
    let has_argmax = operation == Operation::Aggregate(Reduction::Max);
    let mut argmax = backend.zeros::<i32>(if has_argmax { rows * width } else { 0 })?;
    match operation {
        Operation::Sample => {
            let (sampler, left) = (Sampler::new(backend, a.clone())?, DenseRef::new(&y, y_layout)?);
            repeat(&mut || Ok(sampler.sample(Sample::new(&left, &x, &mut values))?))?;
            return Ok((backend.download(&values)?, Vec::new()));
        }
        Operation::Square => {
            let a = Csr::clone(&*a.to_csr()?).cast::<f32>()?;
            let given = backend.download(&values)?.into_iter().map(|value| value.to_f64() as f32);
            let given = backend.upload(&Vec::from_iter(given))?;
            let plan = SparsePlan::new(backend, &a, &a)?;
            let mut square = backend.zeros(plan.pattern().nnz())?;
            repeat(&mut || Ok(plan.multiply(&given, &given, &mut square)?))?;
            let found = backend.download(&square)?.into_iter().map(|sum| T::from_f64(sum.into()));
            return Ok((found.collect(), Vec::new()));
        }
        Operation::Solve | Operation::ComplexProduct => {
            let run = if operation == Operation::Solve { solve } else { complex_product };
            let found = run(backend, a.to_csr()?.pattern(), repeat)?;
            return Ok((
                Vec::from_iter(found.into_iter().map(|own| T::from_f64(own.into()))),
                Vec::new(),
            ));
        }
        Operation::Aggregate(reduction) => {
            let aggregator = Aggregator::new(backend, a.clone())?;
            repeat(&mut || {
                let (mut y, mut winners) = (DenseMut::new(&mut y, y_layout)?, None);
                let mut all = Aggregation::new(reduction, Product::new::<T>(&x, &mut y));
                if has_argmax {
                    all = all.with_argmax(winners.insert(DenseMut::new(&mut argmax, y_layout)?));
                }
                Ok(aggregator.aggregate(all.with_values(&values))?)
            })?;
        }
        _ => {
            let mut plan = Plan::new(backend, a.clone(), PlanOptions::new().changing_values(true))?;
            repeat(&mut || Ok(plan.set_values(&values)?))?;
            plan.spmv::<T>(&x, &mut y)?;
        }
    }
    Ok((backend.download(&y)?, backend.download(&argmax)?))
}

/// Pruning allocates its result, so no graph can hold it, and its time includes that.
fn prune<T: Element>(worker: &Worker, like: &Matrix<T>) -> Result<Measured> {
    let (cuda, rows, cols): (&Cuda, _, _) =
        (&worker.cuda, like.shape().rows(), like.shape().cols());
    let (dense, layout) = (random_values::<T>(rows * cols, 1), DenseLayout::row_major(rows, cols));
    let (uploaded, mut results) = (cuda.upload(&dense)?, Vec::new());
    let view = DenseRef::new(&uploaded, layout)?;
    let mut call = || {
        results.push(cuda.prune_two_four(&view)?);
        Ok(())
    };
    let rounds = 0..worker.arguments.rounds;
    let times = rounds.map(|_| driver::time(cuda, &mut call)).collect::<Result<_>>()?;
    let expected = TwoFour::prune(&DenseRef::new(&dense, layout)?)?;
    ensure!(results[0].download()? == expected, "its result differs from the CPU's");
    Ok((size_of_val(&dense[..]) * 3 / 2 + rows * cols / 8, times))
}
