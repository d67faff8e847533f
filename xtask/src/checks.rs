//! `test` and `lint`, which CI runs.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use cuda_emulator::Architecture;

use crate::cuda::{Device, Environment};
use crate::shell::step;
use crate::{DATA_VARIABLE, api, machine_code, mpi, pip, python, shell, workspace};

pub const SHORT_SUITE_VARIABLE: &str = "SPARSE_SHORT_SUITE";
const LINTER_WHEELS: &[&str] = &["ruff==0.14.*", "mypy==1.18.*"];
const PYTHON_SOURCES: &[&str] = &[
    "examples/pruning",
    "crates/gpu-kit/torch_peers.py",
    "benches/src/bin/jobs/scipy_peer.py",
    "benches/python",
    "python/sparse_dispatch",
];
/// What a release build changes.
const RELEASE_SETTINGS: &[&str] =
    &["opt-level=3", "debug-assertions=false", "overflow-checks=false", "incremental=false"];

/// Every test build has the same packages and features, so that each dependency is built once.
fn cpu_tests() -> Result<Command> {
    let mut cargo = shell::cargo();
    cargo.current_dir(shell::root()).args(["test", "--workspace", workspace::INTEROP_FEATURES]);
    mpi::apply_to(&mut cargo)?.arg(mpi::FEATURE);
    Ok(cargo)
}

/// Some kernels are unrolled only without debug assertions, and this is the code that users run.
pub fn on_release_kernels(tests: &mut Command) -> &mut Command {
    let for_kernels = |setting| format!("--config=profile.dev.package.sparse-cpu.{setting}");
    tests.args(RELEASE_SETTINGS.iter().map(for_kernels)).args(["--test=cpu", "--test=edges"])
}

/// Runs every test: the CUDA ones on the emulator, and on a card if there is one.
pub fn test() -> Result<()> {
    let data = shell::path_variable(DATA_VARIABLE);
    match &data {
        Some(data) => ensure!(data.is_dir(), "{DATA_VARIABLE}: {} is no folder", data.display()),
        None => eprintln!("{DATA_VARIABLE} is not set, so the tests that need it are skipped."),
    }
    let run_some_tests = |cargo: &mut Command, filters: &[&str]| {
        cargo.args(["--no-fail-fast", "--"]).args(filters);
        if let Some(data) = &data {
            cargo.env(DATA_VARIABLE, data).arg("--include-ignored");
        }
        shell::run(cargo)
    };
    let run_tests = |cargo: &mut Command| run_some_tests(cargo, &[]);

    step("CPU tests and examples, with the short conformance suite");
    run_some_tests(cpu_tests()?.env(SHORT_SUITE_VARIABLE, "1"), &["--skip=_edges::"])?;

    step("The full conformance suite and the edge tests, on kernels built as for a release");
    run_tests(on_release_kernels(&mut cpu_tests()?))?;

    step("Machine code");
    let mut environment = Environment::set_up()?;
    machine_code::build_and_check(&environment.toolkit, &shell::target_dir().join("kernels"))?;

    let (mut tested, cuda_tests) = (Vec::new(), workspace::cuda_tests()?);
    let card = Some(Device::best()).filter(|device| *device == Device::Card);
    let newest_first = Architecture::ALL.into_iter().rev().map(Device::Emulated);
    for device in newest_first.chain(card) {
        let environment = environment.run_on(device)?;
        let (kernels, cargo) =
            (environment.emulated_kernels(), || environment.cargo_on_workspace("test"));
        if tested.contains(&kernels) {
            step(&format!("Unit tests and each kernel once on {device}, where only limits differ"));
            run_tests(cargo()?.arg("--lib"))?;
            let mut doctor = Command::new(Environment::target_dir().join("debug/sparse"));
            shell::run(environment.apply_to(doctor.arg("doctor")))?;
            continue;
        }
        step(&format!("CUDA tests on {device}"));
        run_tests(cargo()?.arg("--lib").args(&cuda_tests))?;
        run_tests(cargo()?.arg("--doc"))?;
        tested.push(kernels);
    }

    step("The Python package");
    let devices = [Device::Emulated(Architecture::default())].into_iter().chain(card);
    python::test(&mut environment, &devices.collect::<Vec<_>>())?;

    step("The CUDA build without a driver");
    starts_anywhere(&Environment::target_dir().join("debug/sparse"))
}

/// Checks that a program does not link the driver, and misses it only when asked for a GPU.
fn starts_anywhere(sparse: &Path) -> Result<()> {
    let needs = shell::read(Command::new("readelf").arg("-d").arg(sparse))?;
    ensure!(!needs.contains("libcuda"), "{} links the driver:\n{needs}", sparse.display());
    // The loader finds this broken file first, even on a machine that has a driver.
    let folder = shell::target_dir().join("no-driver");
    fs::create_dir_all(&folder)?;
    fs::write(folder.join("libcuda.so.1"), [])?;
    let multiply = |device| {
        let arguments = ["multiply", "poisson2d:8", "--device", device];
        Command::new(sparse).args(arguments).env("LD_LIBRARY_PATH", &folder).output()
    };
    ensure!(multiply("cpu")?.status.success(), "without a driver, the CPU's product failed");
    let said = String::from_utf8(multiply("cuda")?.stderr)?;
    ensure!(said.contains("the NVIDIA driver did not start"), "without a driver, it said: {said}");
    Ok(())
}

/// Checks the formatting and the Python, runs clippy with no features and with all, and checks the API.
pub fn lint() -> Result<()> {
    step("rustfmt");
    shell::run(shell::cargo().current_dir(shell::root()).args(["fmt", "--all", "--check"]))?;
    step("ruff and mypy");
    lint_python()?;
    let clippy =
        |cargo: &mut Command| shell::run(cargo.args(["--all-targets", "--", "--deny=warnings"]));
    step("clippy");
    clippy(shell::cargo().current_dir(shell::root()).args(["clippy", "--workspace"]))?;
    step("clippy with all features");
    clippy(Environment::set_up()?.cargo_on_workspace("clippy")?.arg("--all-features"))?;
    step("rustdoc and the public API");
    api::run(false)
}

fn lint_python() -> Result<()> {
    let linters = pip::install("linters", LINTER_WHEELS)?;
    let run = |linter: &str, options: &[&str]| {
        let mut linter = Command::new(linters.join("bin").join(linter));
        linter.env("PYTHONPATH", &linters).current_dir(shell::root());
        shell::run(linter.args(options).args(PYTHON_SOURCES))
    };
    run("ruff", &["format", "--no-cache", "--check", "python/tests"])?;
    run("ruff", &["check", "--no-cache", "--extend-select=B,I,UP", "python/tests"])?;
    // The linters do not wait for PyTorch's gigabytes, so no library's types are looked for.
    let unseen =
        ["--ignore-missing-imports", "--allow-subclassing-any", "--allow-untyped-decorators"];
    run(
        "mypy",
        &[&["--strict", "--no-site-packages", "--cache-dir=/dev/null"], &unseen[..]].concat(),
    )
}
