//! The options of `sparse multiply`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use sparse_dispatch::{DenseLayout, Format, PlanOptions};
use sparse_io::Generator;

use crate::subject::Subject;

const EXAMPLES: &str = "\
Examples:
  sparse multiply poisson3d:64 --repeat 1000 --check
  sparse multiply A.mtx.gz --x X.npy --out Y.npy
  sparse multiply graph.npz --width 32 --dtype f32 --repeat 100 --tune
  sparse multiply MODEL --tensor model.layers.0.mlp.up_proj.weight --width 16
  sparse multiply A.mtx --width 32 --dtype f32 --device cuda --json";

#[derive(clap::Args)]
#[command(after_help = format!("Generators: {}\n\n{EXAMPLES}", Generator::SYNTAX))]
pub struct Arguments {
    #[command(flatten)]
    pub subject: Subject,
    /// The vector or matrix to multiply by, as .npy or Matrix Market [default: X[i, j] = 1 +
    /// ((i + j) mod 7) / 8, and 8 times that for i8]
    #[arg(long, value_name = "X.npy")]
    pub x: Option<PathBuf>,
    /// Give the default X this many columns, rather than making it a vector
    #[arg(long, value_name = "N", conflicts_with = "x")]
    pub width: Option<usize>,
    /// Write the result here
    #[arg(long, value_name = "Y.npy", value_parser = crate::output::named("npy"))]
    pub out: Option<PathBuf>,
    /// Multiply by the transpose of A
    #[arg(long)]
    pub transpose: bool,
    /// auto, csr, ell, sell, hyb, csr5, bsr:B, 2:4, bitmap or dense
    #[arg(long, default_value = "auto", value_parser = parse_format)]
    format: FormatChoice,
    /// Use the kernel with this name, or part of a name; `sparse doctor` lists them
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// Plan for this many products, and time them
    #[arg(long, value_name = "R", default_value = "1")]
    pub repeat: NonZeroUsize,
    /// Time the few best candidates on the device, and keep the fastest
    #[arg(long)]
    tune: bool,
    /// Compare with a plain f64 product of the inputs as they were read, and
    /// fail past the type's error bound
    #[arg(long)]
    pub check: bool,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Clone, Copy)]
struct FormatChoice(Option<Format>);

fn parse_format(name: &str) -> Result<FormatChoice, String> {
    let is_forced = !name.eq_ignore_ascii_case("auto");
    is_forced
        .then(|| name.parse())
        .transpose()
        .map(FormatChoice)
        .map_err(|error| format!("{error}, and auto"))
}

impl Arguments {
    pub fn plan_options(&self, x: DenseLayout) -> PlanOptions {
        let mut options = PlanOptions::new().expected_runs(self.repeat.get());
        options =
            options.expected_width(x.cols()).expected_layout(x.matrix_layout().unwrap_or_default());
        options = options.transpose(self.transpose).tune(self.tune);
        if let Some(format) = self.format.0 {
            options = options.format(format);
        }
        if let Some(kernel) = &self.kernel {
            options = options.kernel(kernel);
        }
        options
    }
}
