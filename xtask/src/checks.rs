//! `test` and `lint`: everything that CI runs.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use cuda_emulator::Architecture;
use serde_json::Value;

use crate::cuda::{Device, Environment};
use crate::{DATA_VARIABLE, machine_code, shell};

const CUDA_FEATURE: &str = "cuda";

/// Runs every test: the CUDA ones on each emulated architecture, and on a card if there is one.
pub fn test() -> Result<()> {
    let data = shell::path_variable(DATA_VARIABLE);
    match &data {
        Some(data) => ensure!(data.is_dir(), "{DATA_VARIABLE}: {} is no folder", data.display()),
        None => eprintln!("{DATA_VARIABLE} is not set, so the tests that need it are skipped."),
    }
    let run_tests = |mut cargo: Command, selection: &[String]| {
        cargo.current_dir(shell::root()).args(["test", "--no-fail-fast"]).args(selection);
        if let Some(data) = &data {
            cargo.env(DATA_VARIABLE, data).args(["--", "--include-ignored"]);
        }
        shell::run(&mut cargo)
    };

    step("CPU tests");
    run_tests(shell::cargo(), &["--workspace".into()])?;

    step("Machine code");
    let mut environment = Environment::set_up()?;
    machine_code::build_and_check(&environment.toolkit, &shell::target_dir().join("kernels"))?;

    let selection: Vec<_> = packages_with_cuda()?.iter().flat_map(|name| with_cuda(name)).collect();
    let card = Some(Device::best()).filter(|device| *device == Device::Card);
    for device in Architecture::ALL.map(Device::Emulated).into_iter().chain(card) {
        step(&format!("CUDA tests on {device}"));
        run_tests(environment.run_on(device)?.cargo(), &selection)?;
    }
    Ok(())
}

/// Checks the formatting, then runs clippy with no features and with all of them.
pub fn lint() -> Result<()> {
    step("rustfmt");
    shell::run(shell::cargo().current_dir(shell::root()).args(["fmt", "--all", "--check"]))?;
    let clippy = |mut cargo: Command, features: &[&str]| {
        cargo.current_dir(shell::root()).args(["clippy", "--workspace", "--all-targets"]);
        shell::run(cargo.args(features).args(["--", "--deny=warnings"]))
    };
    step("clippy");
    clippy(shell::cargo(), &[])?;
    step("clippy with all features");
    clippy(Environment::set_up()?.cargo(), &["--all-features"])
}

fn step(name: &str) {
    eprintln!("\n== {name}");
}

fn with_cuda(package: &str) -> [String; 2] {
    [format!("--package={package}"), format!("--features={package}/{CUDA_FEATURE}")]
}

fn packages_with_cuda() -> Result<Vec<String>> {
    let mut cargo = shell::cargo();
    cargo.current_dir(shell::root()).args(["metadata", "--no-deps", "--format-version=1"]);
    let metadata: Value = serde_json::from_str(&shell::read(&mut cargo)?)?;
    let packages = metadata["packages"].as_array().context("cargo metadata lists no packages")?;
    let packages = packages.iter().filter(|package| package["features"][CUDA_FEATURE].is_array());
    Ok(packages.filter_map(|package| package["name"].as_str().map(String::from)).collect())
}
