//! `sparse convert`: rewrite a matrix in another file format.

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use sparse_io::{Conversion, Source};

use crate::progress::{self, Progress};
use crate::units::count;

const EXAMPLES: &str = "\
Every bit of every value is kept, and so is the element type where OUT has it.

Examples:
  sparse convert A.mtx.gz A.npz
  sparse convert A.npz A.mtx
  sparse convert model.safetensors up.npz --tensor layers.0.mlp.up_proj.weight
  sparse convert poisson3d:64 poisson.mtx.gz";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// A .mtx, .mtx.gz, .npz, .smtx, .safetensors or dense .npy file, or a generator
    #[arg(value_name = "IN")]
    input: OsString,
    /// A .mtx, .mtx.gz or .npz file; it may be IN itself
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// Which tensor of a .safetensors file to convert
    #[arg(long, value_name = "NAME")]
    tensor: Option<String>,
}

pub fn run(arguments: &Arguments, out: &mut impl Write) -> Result<()> {
    let source = arguments.tensor.iter().fold(Source::new(&arguments.input)?, Source::with_tensor);
    let job = progress::during("reading", || Conversion::read(&source, &arguments.output))?;
    let (shape, entries) = (job.shape(), count(job.nnz(), "entry", "entries"));
    let bar = Progress::bar("writing");
    job.write(move |done, total| bar.set(done, total))?;
    writeln!(out, "wrote {}: {shape}, {entries}", arguments.output.display())?;
    Ok(())
}
