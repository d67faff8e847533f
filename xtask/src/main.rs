//! Development commands.

mod aarch64;
mod api;
mod bench;
mod checks;
mod cuda;
mod gpu_kit;
mod gpu_report;
mod install;
mod machine_code;
mod memcheck;
mod mpi;
mod pip;
mod python;
mod shell;
mod toolkit;
mod workspace;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use clap::Parser;
use cuda_emulator::Architecture;

use crate::cuda::{Device, Environment};
use crate::toolkit::Toolkit;

const DATA_VARIABLE: &str = "SPARSE_TEST_DATA";
/// Cargo commands that run nothing, and so need no device.
const BUILD_COMMANDS: [&str; 4] = ["build", "check", "clippy", "doc"];

/// Development commands. Whatever they install goes under target/.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run every test; CUDA ones use the emulator, and also a GPU if there is one
    Test,
    /// Check formatting, lint the Rust and the Python, and do what `api` does
    Lint,
    /// Check the doc comments, and compare the public API with its listings in api/
    Api {
        /// Rewrite the listings
        #[arg(long)]
        accept: bool,
    },
    /// Run the CPU conformance suite and the edge tests under AddressSanitizer
    Memcheck(memcheck::Arguments),
    /// Test and lint the CPU kernels for 64-bit Arm, under QEMU
    Aarch64(aarch64::Arguments),
    /// Install the last commit from a git URL and from packages, for Rust and Python, and use it as a user would
    CheckInstall,
    /// Build the Python package's wheel with the CUDA kernels; it also runs where there is no GPU
    Wheel {
        /// Where to write it [default: target/wheels]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// Time our products beside other libraries'
    Bench(bench::Arguments),
    /// Compile the CUDA kernels, print what each uses, and check their machine code
    BuildKernels {
        /// Where to write the fatbins [default: target/kernels]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// Build a folder that checks and times the kernels on a machine with a card but no Rust
    GpuKit(gpu_kit::Arguments),
    /// Take the GPU kit's report into the cost model, the list of proven kernels and docs/gpu.md
    GpuReport {
        /// The kit's report.json
        report: PathBuf,
    },
    /// Run `sparse` with the emulator as its CUDA device
    Emulate {
        /// The card to emulate: sm_80 or sm_90a
        #[arg(long, default_value_t)]
        arch: Architecture,
        /// The arguments of `sparse`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Run a Cargo command that uses the `cuda` feature, on a GPU or else the emulator
    Cuda {
        /// Emulate this card even if there is a GPU: sm_80 or sm_90a
        #[arg(long)]
        arch: Option<Architecture>,
        /// The arguments of `cargo`, such as: test -p sparse-kernels --features cuda
        #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Test => checks::test(),
        Task::Lint => checks::lint(),
        Task::Api { accept } => api::run(accept),
        Task::Memcheck(arguments) => memcheck::run(arguments),
        Task::Aarch64(arguments) => aarch64::run(arguments),
        Task::CheckInstall => install::check(),
        Task::Wheel { out } => python::build_wheel(
            python::maturin(&Environment::set_up()?, shell::root())?,
            &out.unwrap_or_else(|| shell::target_dir().join("wheels")),
        ),
        Task::Bench(arguments) => bench::run(arguments),
        Task::BuildKernels { out } => {
            let out = out.unwrap_or_else(|| shell::target_dir().join("kernels"));
            machine_code::build_and_check(&Toolkit::set_up()?, &out)
        }
        Task::GpuKit(arguments) => gpu_kit::run(arguments),
        Task::GpuReport { report } => gpu_report::run(&report, shell::root()),
        Task::Emulate { arch, arguments } => {
            let mut cargo = Environment::set_up()?.run_on(Device::Emulated(arch))?.cargo();
            cargo.args(["run", "--package=sparse-cli", "--bin=sparse", "--features=cuda", "--"]);
            hand_over(cargo.args(arguments))
        }
        Task::Cuda { arch, arguments } => {
            let mut environment = Environment::set_up()?;
            if !BUILD_COMMANDS.iter().any(|command| arguments[0] == *command) {
                environment.run_on(arch.map_or_else(Device::best, Device::Emulated))?;
            }
            hand_over(environment.cargo().args(arguments))
        }
    }
}

/// Replaces this process, so that the caller sees the command's own exit status.
fn hand_over(cargo: &mut Command) -> Result<()> {
    Err(cargo.exec()).context("cannot start Cargo")
}
