//! The options of `sparse multiply`.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use sparse_dispatch::{Dtype, Format, FormatError, PlanOptions};
use sparse_io::Generator;

const EXAMPLES: &str = "\
Examples:
  sparse multiply poisson3d:64 --repeat 1000 --check
  sparse multiply A.mtx.gz --x X.npy --out Y.npy
  sparse multiply model.safetensors --tensor layers.0.mlp.up_proj.weight --width 16
  sparse multiply A.mtx --width 32 --dtype f32 --device cuda --json";

#[derive(clap::Args)]
#[command(after_help = format!("Generators: {}\n\n{EXAMPLES}", Generator::SYNTAX))]
pub struct Arguments {
    /// A .mtx, .mtx.gz, .smtx, .safetensors or dense .npy file, or a generator such as poisson3d:64
    #[arg(value_name = "A")]
    pub matrix: OsString,
    /// The vector or matrix to multiply by [default: X[i, j] = 1 + ((i + j) mod 7) / 8]
    #[arg(long, value_name = "X.npy")]
    pub x: Option<PathBuf>,
    /// Give the default X this many columns, rather than making it a vector
    #[arg(long, value_name = "N", conflicts_with = "x")]
    pub width: Option<usize>,
    /// Write the result here
    #[arg(long, value_name = "Y.npy")]
    pub out: Option<PathBuf>,
    /// Which tensor of a .safetensors file is A
    #[arg(long, value_name = "NAME")]
    pub tensor: Option<String>,
    /// Multiply by the transpose of A
    #[arg(long)]
    pub transpose: bool,
    /// f64, f32, f16 or bf16 [default: the file's type, f64 for text]
    #[arg(long)]
    pub dtype: Option<Dtype>,
    /// Where to multiply
    #[arg(long, default_value = "cpu", ignore_case = true)]
    pub device: DeviceKind,
    /// The most CPU threads to use [default: one for each core]
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZeroUsize>,
    /// auto, csr, sell, bsr:B or 2:4
    #[arg(long, default_value = "auto", value_parser = parse_format)]
    format: FormatChoice,
    /// Use the kernel with this name, or part of a name; `sparse doctor` lists them
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// Plan for this many products, and time them
    #[arg(long, value_name = "R", default_value = "1")]
    pub repeat: NonZeroUsize,
    /// Compare with a plain f64 product, and fail past the type's error bound
    #[arg(long)]
    pub check: bool,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum DeviceKind {
    Cpu,
    Cuda,
}

#[derive(Clone, Copy)]
struct FormatChoice(Option<Format>);

fn parse_format(name: &str) -> Result<FormatChoice, FormatError> {
    let is_forced = !name.eq_ignore_ascii_case("auto");
    is_forced.then(|| name.parse()).transpose().map(FormatChoice)
}

impl Arguments {
    pub fn plan_options(&self, width: usize) -> PlanOptions {
        let mut options = PlanOptions::new().expected_runs(self.repeat.get());
        options = options.expected_width(width).transpose(self.transpose);
        if let Some(format) = self.format.0 {
            options = options.format(format);
        }
        if let Some(kernel) = &self.kernel {
            options = options.kernel(kernel);
        }
        options
    }
}
