//! Builds and tests the Python package.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::cuda::{Device, Environment};
use crate::{pip, shell};

/// The oracles and the test tools. PyPI's PyTorch for Linux brings 5 GB of CUDA libraries.
const TOOL_WHEELS: &[&str] = &[
    "--no-compile",
    "hypothesis",
    "joblib",
    "pytest",
    "scipy>=1.15",
    "threadpoolctl",
    "torch>=2.8",
    "tqdm",
    "transformers>=5",
];
const MATURIN_WHEELS: &[&str] = &["maturin>=1.9.4,<2"];
pub const NATIVE_LIBRARY: &str = "lib_native.so";

/// A folder with only what the package itself needs.
pub fn scipy() -> Result<PathBuf> {
    pip::install("scipy", &["scipy>=1.15"])
}

pub fn tools() -> Result<PathBuf> {
    pip::install("python", TOOL_WHEELS)
}

/// Python, able to import the tools and what is in these folders.
pub fn interpreter(folders: &[&Path]) -> Result<Command> {
    let mut python = Command::new("python3");
    python.env("PYTHONPATH", std::env::join_paths([&[&*tools()?], folders].concat())?);
    Ok(python)
}

/// Makes `folder` hold the package, with this native library, and its tests.
pub fn assemble(library: &Path, folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    shell::run(Command::new("cp").arg("-R").arg(shell::root().join("python")).arg(folder))?;
    let module = folder.join("sparse_dispatch/_native.abi3.so");
    shell::run(Command::new("strip").arg(library).arg("-o").arg(module))
}

/// Builds the native library from what the CUDA tests have compiled.
pub fn build_for_tests(environment: &Environment) -> Result<PathBuf> {
    // Naming a test brings in the dev-dependencies, and so gives the features that tests have.
    shell::run(environment.cargo_on_workspace("build")?.args(["--lib", "--test=supervisor"]))?;
    Ok(Environment::target_dir().join("debug").join(NATIVE_LIBRARY))
}

/// Runs pytest on one build with CUDA: without the emulator, and then on each of these devices.
pub fn test(environment: &mut Environment, devices: &[Device]) -> Result<()> {
    let folder = shell::target_dir().join("python");
    assemble(&build_for_tests(environment)?, &folder)?;
    let pytest = |tests: &str| -> Result<Command> {
        let mut python = interpreter(&[&folder])?;
        python.args(["-m", "pytest", "--quiet", "-p", "no:cacheprovider"]).current_dir(&folder);
        python.arg(shell::root().join(tests));
        Ok(python)
    };
    shell::run(&mut pytest("python/tests")?)?;
    devices.iter().try_for_each(|&device| {
        let mut pytest = pytest("python/tests/test_cuda.py")?;
        pytest.env("SPARSE_TEST_CUDA", if device == Device::Card { "card" } else { "emulator" });
        shell::run(environment.run_on(device)?.apply_to(&mut pytest))
    })
}

/// maturin, set up to build with CUDA in the workspace at `root`.
pub fn maturin(environment: &Environment, root: &Path) -> Result<Command> {
    let mut maturin = Command::new(pip::install("maturin", MATURIN_WHEELS)?.join("bin/maturin"));
    environment.apply_to_build(&mut maturin).current_dir(root);
    Ok(maturin)
}

/// Has `maturin` write the wheel with the CUDA kernels into `out`.
pub fn build_wheel(mut maturin: Command, out: &Path) -> Result<()> {
    // Checking makes sure that it links nothing but the C library, and so not the driver.
    maturin.args(["build", "--release", "--strip", "--features=cuda", "--auditwheel=check"]);
    shell::run(maturin.arg("--out").arg(std::path::absolute(out)?)).context("no wheel was built")
}
