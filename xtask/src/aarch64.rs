//! `aarch64`: the CPU kernels' tests, built for 64-bit Arm and run under QEMU.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io, iter};

use anyhow::{Context, Result, ensure};

use crate::checks::SHORT_SUITE_VARIABLE;
use crate::shell::{self, step};

const TARGET: &str = "aarch64-unknown-linux-gnu";
const LINKER: &str = "aarch64-linux-gnu-gcc";
const EMULATOR: &str = "qemu-aarch64";
/// Where Debian puts the target's C library.
const LIBRARIES: &str = "/usr/aarch64-linux-gnu";
/// Bounds the wait where rustup's server does not answer.
const RUSTUP_SECONDS: &str = "60";
/// Unpinned, micromamba pairs the newest compiler with an older library, which it cannot read.
const CONDA_VERSION: &str = "1.94.0";
/// What the workspace and its dependencies use that became stable after [`CONDA_VERSION`].
const CONDA_FLAGS: &str = "-Zcrate-attr=feature(cfg_select,cold_path,if_let_guard)";

#[derive(clap::Args)]
pub struct Arguments {
    /// The core to emulate; may be repeated. `max` has every extension, `cortex-a53` only NEON
    #[arg(long = "cpu", value_name = "MODEL", default_value = "max")]
    cpus: Vec<String>,
    /// Run the full conformance suite in place of the short one
    #[arg(long)]
    full: bool,
    /// The arguments of each test program, such as a part of the names of the tests to run
    #[arg(last = true, value_name = "FILTER")]
    filters: Vec<String>,
}

pub fn run(Arguments { cpus, full, filters }: Arguments) -> Result<()> {
    check_programs()?;
    cpus.iter().try_for_each(|cpu| check_cpu(cpu))?;
    let toolchain = Toolchain::set_up()?;

    for cpu in &cpus {
        step(&format!("Tests on {cpu}"));
        let mut cargo = toolchain.cargo("test")?;
        cargo.args(["--package=sparse-conformance", "--package=sparse-cpu"]);
        cargo.args(["--lib", "--test=cpu", "--test=edges"]);
        cargo.env("QEMU_CPU", cpu).env("QEMU_LD_PREFIX", LIBRARIES);
        if full {
            cargo.env_remove(SHORT_SUITE_VARIABLE);
        } else {
            cargo.env(SHORT_SUITE_VARIABLE, "1");
        }
        // Loom explores the same schedules on any processor, and is slow to emulate.
        cargo.args(["--no-fail-fast", "--", "--skip=pool::model::"]);
        // The emulator shares the test's process, so a limit on that one's memory tests the emulator.
        cargo.arg("--skip=under_a_memory_limit");
        shell::run(cargo.args(&filters))?;
    }

    step("clippy");
    let mut clippy = toolchain.cargo("clippy")?;
    shell::run(clippy.args(["--package=sparse-cpu", "--all-targets", "--", "--deny=warnings"]))
}

fn check_programs() -> Result<()> {
    let missing: Vec<_> = [LINKER, EMULATOR]
        .into_iter()
        .filter(|program| !succeeds(Command::new(program).arg("--version")))
        .chain(Some(LIBRARIES).filter(|folder| !Path::new(folder).join("lib/libc.so").exists()))
        .collect();
    ensure!(
        missing.is_empty(),
        "cannot find {}. On Debian or Ubuntu, run:\n    \
         apt-get install gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user",
        missing.join(" or ")
    );
    Ok(())
}

/// Refuses a misspelt model before the build rather than after it.
fn check_cpu(cpu: &str) -> Result<()> {
    let loader = Path::new(LIBRARIES).join("lib/ld-linux-aarch64.so.1");
    ensure!(
        succeeds(Command::new(EMULATOR).env("QEMU_CPU", cpu).arg(loader).arg("--version")),
        "QEMU has no 64-bit core named `{cpu}`; `{EMULATOR} -cpu help` lists its models"
    );
    Ok(())
}

fn succeeds(command: &mut Command) -> bool {
    let status = command.stdout(Stdio::null()).stderr(Stdio::null()).status();
    status.is_ok_and(|status| status.success())
}

/// A compiler that has the target's standard library.
enum Toolchain {
    Pinned,
    /// conda-forge's, installed in this folder.
    Conda(PathBuf),
}

impl Toolchain {
    fn set_up() -> Result<Self> {
        let mut rustc = Command::new("rustc");
        rustc.current_dir(shell::root()).args(["--print=target-libdir", "--target", TARGET]);
        if Path::new(shell::read(&mut rustc)?.trim()).is_dir() {
            return Ok(Self::Pinned);
        }

        let tools = shell::target_dir().join("tools");
        fs::create_dir_all(&tools)?;
        let lock = File::create(tools.join("rust-aarch64.lock"))?;
        lock.lock()?;
        let folder = tools.join("rust-aarch64");
        let receipt = folder.join("version.txt");
        if fs::read_to_string(&receipt).is_ok_and(|installed| installed == CONDA_VERSION) {
            return Ok(Self::Conda(folder));
        }

        eprintln!("Asking rustup for {TARGET}, for at most {RUSTUP_SECONDS} seconds");
        let mut rustup = Command::new("timeout");
        rustup.args(["--foreground", RUSTUP_SECONDS, "rustup", "target", "add", TARGET]);
        if shell::run(rustup.current_dir(shell::root())).is_ok() {
            return Ok(Self::Pinned);
        }
        install_from_conda(&folder).with_context(|| {
            format!("neither `rustup target add {TARGET}` nor micromamba could install the target")
        })?;
        fs::write(receipt, CONDA_VERSION)?;
        Ok(Self::Conda(folder))
    }

    fn cargo(&self, subcommand: &str) -> Result<Command> {
        let mut cargo = match self {
            Self::Pinned => shell::cargo(),
            Self::Conda(folder) => {
                let bin = folder.join("bin");
                let path = env::var_os("PATH").unwrap_or_default();
                let path = iter::once(bin.clone()).chain(env::split_paths(&path));
                // Cargo may prefer the clippy in its home folder, which is rustup's.
                let program = if subcommand == "clippy" { "cargo-clippy" } else { "cargo" };
                let mut cargo = Command::new(bin.join(program));
                cargo.env("PATH", env::join_paths(path)?);
                cargo.env("CARGO", bin.join("cargo")).env("RUSTC", bin.join("rustc"));
                cargo
            }
        };
        cargo.current_dir(shell::root()).args([subcommand, "--target", TARGET]);
        if matches!(self, Self::Conda(_)) {
            cargo.arg("--ignore-rust-version").env("RUSTC_BOOTSTRAP", "1");
            cargo.env("CARGO_ENCODED_RUSTFLAGS", CONDA_FLAGS);
        }
        // Another compiler would otherwise replace the host's build scripts and macros.
        cargo.arg("--target-dir").arg(shell::target_dir().join("aarch64"));
        cargo.env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", LINKER);
        cargo.env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER", EMULATOR);
        Ok(cargo)
    }
}

fn install_from_conda(folder: &Path) -> Result<()> {
    eprintln!("Installing Rust {CONDA_VERSION} from conda-forge in {}", folder.display());
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    let mut micromamba = Command::new("micromamba");
    micromamba.args(["create", "--yes", "--quiet", "--override-channels", "--channel=conda-forge"]);
    micromamba.arg("--root-prefix").arg(folder.with_file_name("micromamba"));
    micromamba.arg("--prefix").arg(folder).stdout(io::stderr());
    micromamba
        .args([format!("rust={CONDA_VERSION}"), format!("rust-std-{TARGET}={CONDA_VERSION}")]);
    shell::run(&mut micromamba)
}
