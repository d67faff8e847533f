//! The options that name a matrix and a device, which `multiply` and `inspect` share.

use std::ffi::OsString;

use anyhow::Result;
use sparse_dispatch::{Cpu, Dtype};
use sparse_io::Source;

#[derive(clap::Args)]
pub struct Subject {
    /// A .mtx, .mtx.gz, .smtx, .npz, .safetensors or dense .npy file, or a generator such as
    /// poisson3d:64
    #[arg(value_name = "A")]
    matrix: OsString,
    /// Which tensor of a .safetensors file is A
    #[arg(long, value_name = "NAME")]
    tensor: Option<String>,
    /// f64, f32, f16 or bf16, or for 2:4 also i8 or e4m3 [default: the file's type, f64 for text]
    #[arg(long)]
    dtype: Option<Dtype>,
    /// Where to multiply
    #[arg(long, default_value = "cpu", ignore_case = true)]
    pub device: DeviceKind,
    /// The most CPU threads to use [default: one for each core]
    #[arg(long, value_name = "N", value_parser = parse_threads)]
    threads: Option<usize>,
}

fn parse_threads(text: &str) -> Result<usize> {
    let threads = text.parse()?;
    Cpu::new().with_threads(threads)?;
    Ok(threads)
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum DeviceKind {
    Cpu,
    Cuda,
}

impl Subject {
    /// Also limits the readers, which run on rayon's pool.
    pub fn start_cpu(&self) -> Result<Cpu> {
        let Some(threads) = self.threads else { return Ok(Cpu::new()) };
        let cpu = Cpu::new().with_threads(threads)?;
        rayon::ThreadPoolBuilder::new().num_threads(threads).build_global()?;
        Ok(cpu)
    }

    pub fn threads(&self) -> usize {
        self.threads.unwrap_or_else(|| Cpu::new().threads())
    }

    pub fn source(&self) -> Result<(Source, Dtype)> {
        let source = self.tensor.iter().fold(Source::new(&self.matrix)?, Source::with_tensor);
        let dtype = self.dtype.map_or_else(|| source.dtype(), Ok)?;
        Ok((source, dtype))
    }
}
