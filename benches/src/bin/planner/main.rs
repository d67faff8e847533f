//! Fits and judges the planner's CPU model. Run it with `cargo xtask bench fit` or `regret`.

mod fit;
mod patterns;
mod regret;
mod trial;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
struct Arguments {
    /// `fit`, or `regret`, or parts of its cases' names, such as `regret/spmv/files`
    #[arg(required = true)]
    filters: Vec<String>,
    /// A folder of matrix files to judge on. The fit never reads it
    #[arg(long, value_name = "DIR")]
    matrices: Option<PathBuf>,
    /// How many times each kernel is timed on each case
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
}

fn main() -> Result<()> {
    let Arguments { filters, matrices, rounds } = Arguments::parse();
    if filters == ["fit"] {
        fit::run(rounds)
    } else {
        regret::run(&filters, matrices.as_deref(), rounds)
    }
}
