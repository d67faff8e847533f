//! `sparse convert`: rewrite a matrix in another file format.

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use sparse_io::Conversion;
use sparse_io::command::{files, printable, scales};

use crate::output::check_not_input;
use crate::progress::{self, Progress};
use crate::subject::{MATRIX_HELP, Weight};
use crate::units::count;

const EXAMPLES: &str = "\
Every bit of every value is kept, and so is the element type where OUT has it. A quantised
weight is written with its scales applied.

Examples:
  sparse convert A.mtx.gz A.npz
  sparse convert A.npz A.mtx
  sparse convert MODEL up.npz --tensor model.layers.0.mlp.up_proj.weight
  sparse convert poisson3d:64 poisson.mtx.gz";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[arg(value_name = "IN", help = MATRIX_HELP)]
    input: OsString,
    /// A .mtx, .mtx.gz or .npz file; it may be IN itself
    #[arg(value_name = "OUT")]
    pub output: PathBuf,
    #[command(flatten)]
    weight: Weight,
}

pub fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let source = arguments.weight.source(&arguments.input)?;
    // A file may be rewritten in its own format, but a link must not let that replace any other.
    let is_other = |input: &PathBuf| input.extension() != arguments.output.extension();
    check_not_input(&arguments.output, files(&source).into_iter().filter(is_other))?;
    let job = progress::during("reading", || Conversion::read(&source, &arguments.output))?;
    let (shape, entries) = (job.shape(), count(job.nnz(), "entry", "entries"));
    let scaled = scales(&source)?.map_or(String::new(), |it| format!(", scaled by {}", it.name()));
    let bar = Progress::bar("writing");
    job.write(move |done, total| bar.set(done, total))?;
    let wrote = format!("wrote {}: {shape}, {entries}{scaled}", arguments.output.display());
    writeln!(out, "{}", printable(wrote))?;
    Ok(())
}
