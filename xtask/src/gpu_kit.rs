//! `gpu-kit`: a folder that checks and times the kernels on a machine with a card but no Rust.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use cuda_emulator::Architecture;

use crate::cuda::{Device, Environment, emulator_dir};
use crate::{pip, python, shell};

/// 64 MiB can travel to a borrowed machine, and the working tree goes too.
const MAX_BYTES: u64 = 45 << 20;
/// As `gpu_kit::ARCHIVE_FILE`.
const ARCHIVE: &str = "kit.tar.gz";
const WORKER: &str = "gpu-kit-worker";
/// Only their headers are used.
const VENDOR_WHEELS: &[&str] =
    &["--no-deps", "nvidia-cusparse==12.6.3.*", "nvidia-cublas==13.1.0.*"];

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder to build it in
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Also run it on the emulator at tiny sizes, and write DIR/rehearsal/report.json
    #[arg(long)]
    rehearse: bool,
    /// Reuse the build of `cargo xtask test`, whose host code is too slow to finish on a card
    #[arg(long, requires = "rehearse")]
    debug: bool,
}

pub fn run(Arguments { out, rehearse, debug }: Arguments) -> Result<()> {
    let out = std::path::absolute(out)?;
    let environment = build(&out, debug)?;
    if rehearse {
        let stand_ins = build_stand_ins(&environment)?;
        let mut run = Command::new(out.join("run"));
        run.arg(out.join("rehearsal")).args(["--seconds=1800", "--rounds=1", "--rehearse"]);
        run.env("PYTHONPATH", python::tools()?);
        shell::run(environment.apply_to(run.arg(stand_ins)))?;
    }
    Ok(())
}

/// Returns the environment in which the kit runs on the emulator.
pub fn build(out: &Path, debug: bool) -> Result<Environment> {
    fs::create_dir_all(out).with_context(|| format!("cannot create {}", out.display()))?;
    let mut environment = Environment::set_up()?;
    let (mut cargo, profile) = if debug {
        // Naming a test brings in the dev-dependencies, and so gives the features that tests have.
        let mut cargo = environment.cargo_on_workspace("build")?;
        cargo.arg("--test=supervisor");
        (cargo, "debug")
    } else {
        let mut cargo = environment.cargo();
        cargo.args(["build", "--release", "--package=gpu-kit", "--package=sparse-python"]);
        cargo.arg("--features=gpu-kit/cuda,sparse-python/cuda");
        (cargo, "release")
    };
    shell::run(cargo.args(["--lib", "--bin=gpu-kit", "--bin", WORKER]).current_dir(shell::root()))?;
    let folder = tempfile::tempdir_in(shell::target_dir())?;
    let parts = folder.path();
    for (built, shipped) in [("gpu-kit", out.join("run")), (WORKER, parts.join(WORKER))] {
        let built = Environment::target_dir().join(profile).join(built);
        shell::run(Command::new("strip").arg(built).arg("-o").arg(shipped))?;
    }
    fs::copy(source("torch_peers.py"), parts.join("torch_peers.py"))?;
    let library = Environment::target_dir().join(profile).join(python::NATIVE_LIBRARY);
    python::assemble(&library, &parts.join("python"))?;

    let probes = environment.toolkit.recipe().modules(source("probes")).build(parts)?;
    environment.run_with(Device::Emulated(Architecture::default()), &probes)?;
    let models = shell::read(environment.apply_to(Command::new(parts.join(WORKER)).arg("record")))?;
    fs::write(parts.join("models.json"), models)?;
    let mut tar = Command::new("tar");
    tar.args(["-I", if debug { "gzip -1" } else { "gzip" }, "-cf"]).arg(out.join(ARCHIVE));
    shell::run(tar.arg("-C").arg(parts).arg("."))?;

    let files = ["run", ARCHIVE];
    let bytes =
        files.iter().map(|file| Ok(fs::metadata(out.join(file))?.len())).sum::<Result<u64>>()?;
    ensure!(
        debug || bytes <= MAX_BYTES,
        "the kit takes {bytes} bytes, and its limit is {MAX_BYTES}"
    );
    eprintln!("The kit is in {}, and takes {} MiB", out.display(), bytes.div_ceil(1 << 20));
    Ok(environment)
}

fn source(name: &str) -> PathBuf {
    shell::root().join("crates/gpu-kit").join(name)
}

/// They stay out of the kit, so that a card can never meet them.
fn build_stand_ins(environment: &Environment) -> Result<PathBuf> {
    let folder = shell::target_dir().join("stand-ins");
    fs::create_dir_all(&folder)?;
    let mut gxx = Command::new("g++");
    gxx.args(["-std=c++17", "-shared", "-fPIC", "-Wall", "-Werror"]);
    let headers = fs::canonicalize(&environment.toolkit.nvcc)?.with_file_name("../include");
    gxx.arg("-isystem").arg(&headers);
    if !headers.join("cusparse.h").exists() {
        gxx.arg("-isystem").arg(pip::install("vendor", VENDOR_WHEELS)?.join("nvidia/cu13/include"));
    }
    // The worker loads the driver only for itself, so they link it, as the real libraries would find it.
    gxx.arg(source("stand-ins/vendor.cpp")).arg(emulator_dir().join("driver/libcuda.so.1"));
    shell::run(gxx.arg("-o").arg(folder.join("libcusparse.so.12")))?;
    fs::copy(folder.join("libcusparse.so.12"), folder.join("libcublas.so.13"))?;
    fs::copy(source("stand-ins/compute-sanitizer"), folder.join("compute-sanitizer"))?;
    Ok(folder)
}
