//! Time and memory per entry as matrices grow. Run it with `cargo xtask bench scaling`.

mod heap;
mod mapped;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use sparse_benches::inputs::{Operands, select};
use sparse_benches::limit::Gauge;
use sparse_benches::machine::Machine;
use sparse_benches::timing::{median, sample, settle, timed};
use sparse_dispatch::{Cpu, Csr, Element, MatrixLayout, Plan};
use sparse_io::{Generator, Source, write_matrix_market, write_npz};

/// About how many entries each generator gives. The largest take about 6 GB of memory and 4 GB of disk.
const CASES: [(&str, &str); 6] = [
    ("1M", "stencil27:34"),
    ("10M", "stencil27:72"),
    ("100M", "stencil27:155"),
    ("1M", "powerlaw:62500"),
    ("10M", "powerlaw:625000"),
    ("100M", "powerlaw:6250000"),
];
const WIDTH: usize = 32;
const CHECKED_ROWS: usize = 512;
/// From this many entries, reading and planning take long enough to be timed once.
const TIMED_ONCE: usize = 50_000_000;

#[derive(Parser)]
struct Arguments {
    /// Run only the cases whose names contain one of these, such as `scaling/10M`. In their place,
    /// `scaling/mapped` multiplies 2.2 billion entries in a file
    filters: Vec<String>,
    /// How many times each product is timed
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
}

fn main() -> Result<()> {
    let Arguments { filters, rounds } = Arguments::parse();
    if filters == ["scaling/mapped"] {
        return mapped::run(rounds.into());
    }
    let mut cases = CASES.to_vec();
    select(&mut cases, &filters, |(size, spec)| format!("scaling/{size}/{spec}"))?;
    let machine = Machine::detect();
    println!(
        "{machine}\n\n\
         Each step has its nanoseconds per entry, and in brackets the most bytes per entry that it \
         adds to the heap.\nFiles are read from the page cache. SpMV is in `f64`, and SpMM in `f32` \
         at width {WIDTH}.\n\n\
         | Matrix | Entries | Read .mtx | Read .npz | Plan SpMV | SpMV | Kernel | Share of limit \
         | Plan SpMM | SpMM | Kernel | Share of limit |\n{}|",
        "|---".repeat(12)
    );
    for (_, spec) in cases {
        let a = spec.parse::<Generator>()?.generate::<f64>()?;
        let mut cells = vec![spec.to_owned(), format!("{:.1} million", a.nnz() as f64 / 1e6)];
        cells.push(read(&a, "a.mtx", |path| write_matrix_market(path, &a))?);
        cells.push(read(&a, "a.npz", |path| write_npz(path, &a))?);
        let a = Arc::new(a);
        cells.extend(plan_and_run(&machine, rounds, &a, 1)?);
        let a = Arc::new(Arc::unwrap_or_clone(a).cast::<f32>()?);
        cells.extend(plan_and_run(&machine, rounds, &a, WIDTH)?);
        println!("| {} |", cells.join(" | "));
    }
    Ok(())
}

fn per_entry(nnz: usize, seconds: f64, bytes: usize) -> String {
    let [time, bytes] = [seconds * 1e9, bytes as f64].map(|amount| amount / nnz as f64);
    format!("{time:.*} ({bytes:.1})", if time < 10.0 { 2 } else { 1 })
}

/// The result of `step`, and its cell.
fn measure<R, E>(nnz: usize, step: impl FnMut() -> Result<R, E>) -> Result<(R, String), E> {
    let (made, bytes) = heap::peak_of(|| timed(if nnz < TIMED_ONCE { 5 } else { 1 }, step));
    made.map(|(made, seconds)| (made, per_entry(nnz, seconds, bytes)))
}

fn read(
    a: &Csr<f64>,
    name: &str,
    write: impl FnOnce(&Path) -> Result<(), sparse_io::Error>,
) -> Result<String> {
    let folder = tempfile::Builder::new().prefix("sparse-scaling-").tempdir()?;
    let path = folder.path().join(name);
    write(&path)?;
    let source = Source::new(&path)?;
    let (read, cell) = measure(a.nnz(), || source.read_csr::<f64>())?;
    ensure!(read == *a, "{name} read back as another matrix");
    Ok(cell)
}

fn plan_and_run<T: Element>(
    machine: &Machine,
    rounds: u16,
    a: &Arc<Csr<T>>,
    width: usize,
) -> Result<[String; 4]> {
    let operands = Operands::new(a.shape(), width, MatrixLayout::RowMajor);
    let plan = || Plan::new(&Cpu::new(), Arc::clone(a), operands.options());
    let (plan, planning) = measure(a.nnz(), plan)?;
    let (kernel, work) = operands.describe::<T>(&plan, a.nnz());

    let mut y = operands.blank_y();
    let ((), scratch_bytes) = heap::peak_of(|| operands.multiply(&plan, &mut y));
    operands.checker(a, CHECKED_ROWS)?(&y).with_context(|| format!("{kernel} is wrong"))?;

    let mut gauge = Gauge::new(machine, work.without_unused_x(a.pattern()))?;
    let round = |_| {
        gauge.round();
        settle();
        sample(|| operands.multiply(&plan, &mut y))
    };
    let seconds = median(&(0..rounds).map(round).collect::<Vec<_>>());
    let limit = gauge.limit(seconds);
    let share = format!("{:.0}% of {}", 100.0 * limit.share, limit.rate());
    Ok([planning, per_entry(a.nnz(), seconds, scratch_bytes), kernel, share])
}
