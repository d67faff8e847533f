//! `bench`: our products beside other libraries'.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Result, ensure};

use crate::cuda::Device;
use crate::{DATA_VARIABLE, gpu_kit, pip, shell};

const MKL_WHEELS: &[&str] = &["mkl==2026.2.*"];
const OPENBLAS_WHEELS: &[&str] = &["scipy-openblas32==0.3.*"];

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Processor {
    Cpu,
    Cuda,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// Run only the cases whose names contain this. `regret` judges the planner instead, and `fit`
    /// prints its rates
    #[arg(default_value = "")]
    filter: String,
    /// Where to multiply
    #[arg(long, value_enum, default_value = "cpu")]
    device: Processor,
    /// A folder of matrix files to add, on the CPU [default: $SPARSE_TEST_DATA/matrices]
    #[arg(long, value_name = "DIR")]
    matrices: Option<PathBuf>,
    /// How many times each contender is timed on each case
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    rounds: Option<u16>,
    /// Where to write every measurement [default: target/bench.json]
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { filter, device, matrices, rounds, json } = arguments;
    let json = json.unwrap_or_else(|| shell::target_dir().join("bench.json"));
    let rounds = rounds.map(|rounds| format!("--rounds={rounds}"));
    if device == Processor::Cuda {
        ensure!(matrices.is_none(), "--matrices is for the CPU; a card's matrices are generated");
        ensure!(
            Device::best() == Device::Card,
            "nvidia-smi lists no card, and the emulator has no speed"
        );
        let kit = shell::target_dir().join("gpu-kit");
        gpu_kit::build(&kit, false)?;
        let (mut run, folder) = (Command::new(kit.join("run")), kit.join("bench"));
        let result =
            shell::run(run.args(rounds).args(["--only-timing", "--"]).arg(&folder).arg(filter));
        return result
            .and(fs::copy(folder.join("report.json"), json).map(drop).map_err(Into::into));
    }
    let is_of_planner = filter == "fit" || filter.starts_with("regret");
    let mut compare = if is_of_planner { planner_bench() } else { build_comparison()? };
    if !is_of_planner {
        compare.arg("--json").arg(json);
    }
    if let Some(matrices) =
        matrices.or_else(|| Some(shell::path_variable(DATA_VARIABLE)?.join("matrices")))
    {
        compare.arg("--matrices").arg(matrices);
    }
    shell::run(compare.args(rounds).args(["--", &filter]))
}

/// It needs no peers.
fn planner_bench() -> Command {
    let mut cargo = shell::cargo();
    cargo.args([
        "run",
        "--release",
        "--package=sparse-benches",
        "--bin=planner",
        "--manifest-path",
    ]);
    cargo.arg(shell::root().join("Cargo.toml")).arg("--");
    cargo
}

fn build_comparison() -> Result<Command> {
    let mkl = pip::install_with_libraries("mkl", MKL_WHEELS)?;
    // Debian's pip puts `local` under any prefix.
    let mkl = mkl.join(if mkl.join("local").is_dir() { "local/lib" } else { "lib" });
    let openblas = pip::install("openblas", OPENBLAS_WHEELS)?.join("scipy_openblas32/lib");

    let target_dir = shell::target_dir().join("peers");
    let mut cargo = shell::cargo();
    cargo.args(["build", "--release", "--package=sparse-benches", "--features=peers"]);
    shell::run(cargo.arg("--target-dir").arg(&target_dir).current_dir(shell::root()))?;

    let mut compare = Command::new(target_dir.join("release/compare"));
    compare.arg("--mkl").arg(mkl.join("libmkl_rt.so.3"));
    compare.arg("--openblas").arg(openblas.join("libscipy_openblas.so"));
    // A peer's idle threads would otherwise go on spinning while the next contender is timed.
    compare.env("KMP_BLOCKTIME", "1").env("OPENBLAS_THREAD_TIMEOUT", "20");
    let mut libraries = vec![mkl];
    libraries.extend(env::var_os("LD_LIBRARY_PATH").iter().flat_map(env::split_paths));
    compare.env("LD_LIBRARY_PATH", env::join_paths(libraries)?);
    Ok(compare)
}
