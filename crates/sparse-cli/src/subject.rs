//! The options that name a matrix and a device, which several commands share.

use std::ffi::{OsStr, OsString};

use anyhow::Result;
use sparse_dispatch::{Cpu, Dtype};
use sparse_io::Source;

pub const MATRIX_HELP: &str = "A Matrix Market file (.mtx, .mtx.gz, .mtx.bz2, .tar.gz), an edge \
    list (.txt, .csv, .tsv, .edges), a .npz, .smtx, .safetensors or dense .npy file, a model's \
    folder, or a generator such as poisson3d:64";

/// Which of a model's weights to read, and how.
#[derive(clap::Args)]
pub struct Weight {
    /// Which tensor of a .safetensors file or a model's folder to read
    #[arg(long, value_name = "NAME")]
    tensor: Option<String>,
    /// Read a quantised tensor as the numbers that are stored, without its scales
    #[arg(long)]
    unscaled: bool,
}

impl Weight {
    pub fn source(&self, matrix: &OsStr) -> Result<Source> {
        let source = Source::new(matrix)?.applying_scales(!self.unscaled);
        Ok(self.tensor.iter().fold(source, Source::with_tensor))
    }
}

#[derive(clap::Args)]
pub struct Subject {
    #[arg(value_name = "A", help = MATRIX_HELP)]
    matrix: OsString,
    #[command(flatten)]
    weight: Weight,
    /// Round the inputs to f64, f32, f16 or bf16, to the complex cf64 or cf32, or for a pruned layer also
    /// to i8 or e4m3 [default: a type that holds them]
    #[arg(long)]
    pub dtype: Option<Dtype>,
    /// Where to multiply
    #[arg(long, default_value = "cpu", ignore_case = true)]
    pub device: DeviceKind,
    /// The most CPU threads to use [default: one for each core, or OMP_NUM_THREADS or
    /// RAYON_NUM_THREADS if that is fewer]
    #[arg(long, value_name = "N", value_parser = parse_threads)]
    threads: Option<usize>,
    /// The best CPU instruction set to use, such as avx2; `sparse doctor` lists them [default: the
    /// best that the processor has]
    #[arg(long, value_name = "NAME", value_parser = parse_instruction_set)]
    max_instruction_set: Option<Cpu>,
}

fn parse_threads(text: &str) -> Result<usize> {
    let threads = text.parse()?;
    Cpu::new().with_threads(threads)?;
    Ok(threads)
}

fn parse_instruction_set(name: &str) -> Result<Cpu> {
    Ok(Cpu::new().with_max_instruction_set(name)?)
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum DeviceKind {
    Cpu,
    Cuda,
}

impl Subject {
    pub fn cpu(&self) -> Result<Cpu> {
        Ok(self.max_instruction_set.clone().unwrap_or_default().with_threads(self.threads())?)
    }

    pub fn threads(&self) -> usize {
        self.threads.unwrap_or_else(|| Cpu::new().threads())
    }

    pub fn source(&self) -> Result<Source> {
        self.weight.source(&self.matrix)
    }

    pub fn applies_scales(&self) -> bool {
        !self.weight.unscaled
    }
}
