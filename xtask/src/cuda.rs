//! The environment in which anything with the `cuda` feature is built and run.

use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt, fs, io, thread};

use anyhow::Result;
use cuda_emulator::{ARCHITECTURE_VARIABLE, Architecture, HostCompiler, KERNELS_VARIABLE};
use kernels_cuda::Fatbin;

use crate::toolkit::Toolkit;
use crate::{mpi, shell, workspace};

/// What runs the kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Device {
    /// The machine's own driver.
    Card,
    Emulated(Architecture),
}

impl Device {
    /// A card if the machine has one, or else the emulator.
    pub fn best() -> Self {
        let cards = Command::new("nvidia-smi").arg("--list-gpus").output();
        if cards.is_ok_and(|cards| cards.status.success() && cards.stdout.starts_with(b"GPU")) {
            Self::Card
        } else {
            Self::Emulated(Architecture::default())
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Card => formatter.write_str("this machine's card"),
            Self::Emulated(architecture) => write!(formatter, "the emulated {architecture}"),
        }
    }
}

/// Enough to build with the `cuda` feature. [`Self::run_on`] adds what running needs.
pub struct Environment {
    pub toolkit: Toolkit,
    run_variables: Vec<(&'static str, OsString)>,
    common_kernels: Option<OsString>,
}

impl Environment {
    /// Finds or installs nvcc, and builds the emulator.
    ///
    /// cust's build wants a driver to link against, and gets the emulator. That has the real driver's
    /// soname, so one binary serves both, and only the library path differs.
    pub fn set_up() -> Result<Self> {
        let toolkit = Toolkit::set_up()?;
        let mut cargo = shell::cargo();
        cargo.args([
            "rustc",
            "--quiet",
            "--release",
            "--package=cuda-emulator",
            "--crate-type=cdylib",
        ]);
        cargo.arg("--target-dir").arg(emulator_dir()).current_dir(shell::root());
        shell::run(cargo.args(["--", "-Clink-arg=-Wl,-soname,libcuda.so.1"]))?;
        // Cargo puts link folders on the library path, so the soname lives in another.
        link_to_emulator("../../release", &emulator_dir().join("link/lib64"), "libcuda.so")?;
        link_to_emulator("../release", &emulator_dir().join("driver"), "libcuda.so.1")?;
        Ok(Self { toolkit, run_variables: Vec::new(), common_kernels: None })
    }

    /// Sends programs to `device`. For the emulator, this compiles the kernels for the host.
    pub fn run_on(&mut self, device: Device) -> Result<&Self> {
        self.run_with(device, &[])
    }

    /// [`Self::run_on`], for programs that also load kernels from outside the library.
    pub fn run_with(&mut self, device: Device, others: &[Fatbin]) -> Result<&Self> {
        self.run_variables.clear();
        self.common_kernels = None;
        let Device::Emulated(architecture) = device else { return Ok(self) };
        let Toolkit { nvcc, cache } = &self.toolkit;
        let compiler = HostCompiler::new(nvcc, cache, architecture)?;
        let fatbins = self.toolkit.recipe().build(&shell::target_dir().join("kernels"))?;
        let has_code = |fatbin: &Fatbin, card: Architecture| fatbin.has_code_for(&card.to_string());
        let fatbins: Vec<_> =
            fatbins.iter().chain(others).filter(|fatbin| has_code(fatbin, architecture)).collect();
        let kernels = thread::scope(|scope| {
            let builds: Vec<_> =
                fatbins.iter().map(|fatbin| scope.spawn(|| compiler.compile(fatbin))).collect();
            builds
                .into_iter()
                .map(|build| build.join().expect("g++ fails by its status"))
                .collect::<Result<Vec<_>>>()
        })?;

        let is_common = |fatbin| Architecture::ALL.into_iter().all(|card| has_code(fatbin, card));
        let common = fatbins.iter().zip(&kernels).filter(|(fatbin, _)| is_common(fatbin));
        self.common_kernels = Some(env::join_paths(common.map(|(_, kernels)| kernels))?);

        let mut libraries = vec![emulator_dir().join("driver")];
        libraries.extend(env::var_os("LD_LIBRARY_PATH").iter().flat_map(env::split_paths));
        self.run_variables = vec![
            (KERNELS_VARIABLE, env::join_paths(kernels)?),
            (ARCHITECTURE_VARIABLE, architecture.to_string().into()),
            ("LD_LIBRARY_PATH", env::join_paths(libraries)?),
        ];
        Ok(self)
    }

    /// The emulator's host builds of the modules that every architecture has. Their names follow
    /// their preprocessed source.
    pub fn emulated_kernels(&self) -> Option<OsString> {
        self.common_kernels.clone()
    }

    /// Where CUDA builds go, so that they never replace the CPU binaries.
    pub fn target_dir() -> PathBuf {
        shell::target_dir().join("cuda")
    }

    /// Makes a built program use the device given to [`Self::run_on`].
    pub fn apply_to<'a>(&self, program: &'a mut Command) -> &'a mut Command {
        program.envs(self.run_variables.iter().cloned())
    }

    /// A Cargo command in this environment.
    pub fn cargo(&self) -> Command {
        let mut cargo = shell::cargo();
        self.apply_to_build(&mut cargo);
        cargo
    }

    /// Puts Cargo, or a program that calls it, in this environment.
    pub fn apply_to_build<'a>(&self, builder: &'a mut Command) -> &'a mut Command {
        self.apply_to(builder)
            // Unlike `CARGO_TARGET_DIR`, this does not move the tools for a test of this package.
            .env("CARGO_BUILD_TARGET_DIR", Self::target_dir())
            .env_remove("CARGO_TARGET_DIR")
            .env("CUDA_LIBRARY_PATH", emulator_dir().join("link"))
            .env("NVCC", &self.toolkit.nvcc)
            .env("SPARSE_KERNEL_CACHE", &self.toolkit.cache)
    }

    /// A Cargo command on the whole workspace, with every `cuda` feature and with MPI.
    ///
    /// It shares its intermediate files with the CPU build, and so compiles again only the crates
    /// that the feature changes. Fewer packages would give their dependencies other features.
    pub fn cargo_on_workspace(&self, command: &str) -> Result<Command> {
        let mut cargo = self.cargo();
        cargo.env("CARGO_BUILD_BUILD_DIR", shell::target_dir()).current_dir(shell::root());
        cargo.args([command, "--workspace"]).args(workspace::cuda_features()?);
        mpi::apply_to(&mut cargo)?.arg(mpi::FEATURE);
        Ok(cargo)
    }
}

pub fn emulator_dir() -> PathBuf {
    shell::target_dir().join("emulator")
}

fn link_to_emulator(release_dir: &str, folder: &Path, name: &str) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    match symlink(Path::new(release_dir).join("libcuda_emulator.so"), folder.join(name)) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        result => result,
    }
}
