//! Compiles a module's `.cu` file with g++, into a shared library that the driver loads.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use kernels_cuda::Fatbin;

use crate::{Architecture, fatbin};

const HOST_SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/host");

/// Warnings are nvcc's job. Cards wrap signed sums, and kernels reinterpret pointers freely.
const FLAGS: &[&str] = &[
    "-std=c++17",
    "-O1",
    "-w",
    "-fPIC",
    "-fvisibility=hidden",
    "-fno-exceptions",
    "-fno-strict-aliasing",
    "-fwrapv",
];

/// Plants a call to `host/runtime.cpp` before each load and store. The thread sanitizer's calls
/// serve best, as the address sanitizer leaves out those to a static at a constant index.
const CHECK_FLAGS: &[&str] = &[
    "-fsanitize=thread,alignment,integer-divide-by-zero",
    "--param=tsan-instrument-func-entry-exit=0",
    "--param=tsan-distinguish-volatile=1",
];

/// Builds kernels for the emulator, through a cache keyed by their preprocessed text.
pub struct HostCompiler {
    architecture: Architecture,
    cache: PathBuf,
    include_flags: Vec<String>,
}

impl HostCompiler {
    /// Uses the headers that come with `nvcc`.
    ///
    /// # Errors
    /// If `nvcc` cannot be run or `cache` cannot be created.
    pub fn new(nvcc: &Path, cache: &Path, architecture: Architecture) -> Result<Self> {
        fs::create_dir_all(cache)?;
        let settings = run(Command::new(nvcc).args(["--dryrun", "-E", "-x", "cu", "/dev/null"]))?;
        let include_flags = (settings.lines().filter(|line| line.contains("INCLUDES=")))
            .flat_map(|line| line.split('"').skip(1).step_by(2))
            .map(String::from)
            .collect();
        Ok(Self { architecture, cache: cache.into(), include_flags })
    }

    /// Returns a library with every kernel that `fatbin` holds for the architecture.
    ///
    /// # Errors
    /// If g++ is missing or refuses the source, or the fatbin lacks the architecture.
    pub fn compile(&self, fatbin: &Fatbin) -> Result<PathBuf> {
        let scratch = tempfile::tempdir_in(&self.cache)?;
        let file = |name| scratch.path().join(name);
        fs::write(file("entries.cpp"), self.entries(fatbin)?)?;

        let mut preprocess = gxx();
        preprocess.args(["-E", "-x", "c++", "-"]).stdin(fs::File::open(file("entries.cpp"))?);
        preprocess.arg(format!("-DSPARSE_EMULATOR={}", self.architecture.version() * 10));
        preprocess.args(&self.include_flags).arg("-I").arg(kernels_cuda::source_dir());
        preprocess.args(["-I", HOST_SOURCES]);
        preprocess.arg("-include").arg(Path::new(HOST_SOURCES).join("prelude.h"));
        let kernels = run(preprocess.arg("-include").arg(fatbin.source()))?;
        let runtime = Path::new(HOST_SOURCES).join("runtime.cpp");

        let mut hasher = DefaultHasher::new();
        (&kernels, fs::read(&runtime)?, FLAGS, CHECK_FLAGS).hash(&mut hasher);
        let library = self.cache.join(format!("{}-{:016x}.so", fatbin.module(), hasher.finish()));
        if !library.exists() {
            fs::write(file("kernels.ii"), kernels)?;
            run(gxx().args(CHECK_FLAGS).args(["-c", "kernels.ii"]).current_dir(&scratch))?;
            let link = ["-O2", "-shared", "-Wl,--no-undefined", "-o", "kernels.so", "kernels.o"];
            run(gxx().args(link).arg(runtime).current_dir(&scratch))?;
            fs::rename(file("kernels.so"), &library)?;
        }
        Ok(library)
    }

    fn entries(&self, fatbin: &Fatbin) -> Result<String> {
        let kernels = fatbin::kernels(&fs::read(fatbin.path())?, self.architecture)
            .map_err(|failure| anyhow!(failure.message.unwrap_or_default()))
            .with_context(|| fatbin.path().display().to_string())?;
        Ok(kernels.iter().map(|kernel| format!("EMULATOR_ENTRY({})\n", kernel.name)).collect())
    }
}

fn gxx() -> Command {
    let mut command = Command::new("g++");
    command.args(FLAGS);
    command
}

/// Returns what `command` printed: its standard output, or its standard error if that is all.
fn run(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("the emulator needs {program}"))?;
    let log = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{program} failed on the emulator's build:\n{log}");
    Ok(if output.stdout.is_empty() { log.into() } else { String::from_utf8(output.stdout)? })
}
