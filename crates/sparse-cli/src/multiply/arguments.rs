//! The options of `sparse multiply`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::builder::{PathBufValueParser, TypedValueParser};
use sparse_dispatch::{DenseLayout, Format, PlanOptions};
use sparse_io::{Generator, Source, command};

use crate::subject::Subject;

const EXAMPLES: &str = "\
Examples:
  sparse multiply poisson3d:64 --repeat 1000 --check
  sparse multiply A.mtx.gz --x X.npy --out Y.npy
  sparse multiply A.mtx --x B.npz --out C.npz
  sparse multiply A.npz --x A.npz --transpose-x --top 10 --out nearest.npz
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
    /// Which tensor of X to read, if it is a .safetensors file or a model's folder
    #[arg(long, value_name = "NAME", requires = "x")]
    x_tensor: Option<String>,
    /// Give the default X this many columns, rather than making it a vector
    #[arg(long, value_name = "N", conflicts_with = "x")]
    pub width: Option<usize>,
    /// Write the result here. A .npz, .mtx or .mtx.gz file asks for a sparse product
    #[arg(long, value_name = "Y.npy", value_parser = PathBufValueParser::new().try_map(check_output))]
    pub out: Option<PathBuf>,
    /// Keep X and the result sparse. X may then be anything that A may. The next three options imply it
    #[arg(long, requires = "x")]
    sparse: bool,
    /// Multiply by the transpose of a sparse X
    #[arg(long, requires = "x")]
    pub transpose_x: bool,
    /// Keep only the K largest entries of each row of a sparse product
    #[arg(long, value_name = "K", requires = "x", conflicts_with = "check")]
    pub top: Option<usize>,
    /// Keep only the entries of a sparse product that are at least this
    #[arg(
        long,
        value_name = "T",
        requires = "x",
        conflicts_with = "check",
        allow_hyphen_values = true
    )]
    pub threshold: Option<f64>,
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

fn check_output(path: PathBuf) -> Result<PathBuf, String> {
    if !super::sparse::is_output(&path) {
        crate::output::check_kind(&path, "npy")
            .map_err(|cause| format!("{cause}; a sparse product writes .npz, .mtx or .mtx.gz"))?;
    }
    Ok(path)
}

impl Arguments {
    /// Refuses what clap cannot: only a sparse X has a sparse result.
    pub fn check_usage(&self) -> Result<(), clap::Error> {
        let out = self.out.iter().find(|_| self.x.is_none());
        out.map_or(Ok(()), |path| crate::output::check_kind(path, "npy")).map_err(|cause| {
            let message = format!("without --x, {}\n", command::printable(cause));
            clap::Error::raw(clap::error::ErrorKind::ValueValidation, message)
        })
    }

    /// Where X comes from, unless it is made up or is a bare `.npy`.
    pub fn x_source(&self) -> anyhow::Result<Option<Source>> {
        let Some(path) = &self.x else { return Ok(None) };
        let source = match self.is_sparse() || self.x_tensor.is_some() {
            true => Some(Source::new(path)?),
            false => command::operand_source(path)?,
        };
        let named = |source| self.x_tensor.iter().fold(source, Source::with_tensor);
        Ok(source.map(|source| named(source).applying_scales(self.subject.applies_scales())))
    }

    pub fn is_sparse(&self) -> bool {
        let is_cut = self.top.is_some() || self.threshold.is_some();
        self.sparse
            || self.transpose_x
            || is_cut
            || self.out.as_deref().is_some_and(super::sparse::is_output)
    }

    pub fn check_for_sparse(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.format.0.is_none() && self.kernel.is_none() && !self.tune,
            "a sparse product has no choice of format or kernel, so it takes none of --format, --kernel and --tune"
        );
        Ok(())
    }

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
