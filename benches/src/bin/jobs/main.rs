//! Times what surrounds a planned product: single products, the transpose, new values and
//! aggregations. Run it with `cargo xtask bench jobs`.

mod measure;
mod scipy;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use sparse_benches::inputs::{files, generated, select};
use sparse_benches::machine::Machine;
use sparse_benches::timing::{geometric_mean, least};

use crate::measure::{Bench, JOBS, Job};
use crate::scipy::SciPy;

/// From 1,000 entries up, since the files start at about 40,000.
const SMALL: [&str; 7] = [
    "poisson2d:15",
    "random:100:10",
    "powerlaw:100",
    "powerlaw:300",
    "poisson2d:45",
    "powerlaw:1000",
    "random:3000:10",
];

#[derive(Parser)]
struct Arguments {
    /// Run only the cases whose names contain one of these, such as `jobs/once/`
    filters: Vec<String>,
    /// A folder of matrix files
    #[arg(long, value_name = "DIR")]
    matrices: Option<PathBuf>,
    /// How many times each contender is timed on each case
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
}

fn main() -> Result<()> {
    let Arguments { filters, matrices, rounds } = Arguments::parse();
    let groups = [("files", files(matrices.as_deref())?), ("small", generated(&SMALL)?)];
    let mut cases = Vec::new();
    for job in &JOBS {
        for (group, sources) in &groups[..if job.takes_small { 2 } else { 1 }] {
            cases.extend(sources.iter().map(|(name, source)| (job, *group, name, source)));
        }
    }
    select(&mut cases, &filters, |(job, group, name, _)| {
        format!("jobs/{}/{group}/{name}", job.name)
    })?;
    let mut bench = Bench { scipy: SciPy::start()?, rounds };
    println!("{}\nSciPy {}", Machine::detect(), bench.scipy.version);
    for group in cases.chunk_by(|left, right| (left.0.name, left.1) == (right.0.name, right.1)) {
        let (Job { name, title, columns, measure, .. }, kind, ..) = group[0];
        println!("\njobs/{name}/{kind}: {title}\n\n| Matrix | Entries | {} |", columns.join(" | "));
        println!("{}|", "|---".repeat(2 + columns.len()));
        let mut table = Vec::new();
        for (.., name, source) in group {
            let a = source.read_csr()?;
            let (nnz, figures) = (a.nnz(), measure(&mut bench, a)?);
            print_row(&format!("{} | {nnz}", name.escape_debug()), figures.iter().copied());
            table.push(figures);
        }
        let column = |index: usize| table.iter().map(move |figures| figures[index]);
        let each = || 0..columns.len();
        print_row("Geometric mean | ", each().map(|index| geometric_mean(column(index))));
        print_row("Least | ", each().map(|index| least(column(index))));
        print_row("Most | ", each().map(|index| column(index).fold(0.0, f64::max)));
    }
    Ok(())
}

fn print_row(heading: &str, figures: impl Iterator<Item = f64>) {
    println!("| {heading} |{}", String::from_iter(figures.map(|figure| format!(" {figure:.2} |"))));
}
