//! `bench`: our products beside other libraries'.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};

use crate::cuda::Device;
use crate::{DATA_VARIABLE, gpu_kit, mpi, pip, python, shell};

const COMPARE: &str = "compare";
const PLANNER: &str = "planner";
const SCALING: &str = "scaling";
const JOBS: &str = "jobs";
const PYTHON: &str = "python";
const DISTRIBUTED: &str = "distributed";
const PETSC_PACKAGES: &[&str] = &["petsc=3.26.*=*real*", "mpich=5.0.*"];
/// AMD's data analytics wheel holds AOCL-Sparse, which needs none of its Python dependencies.
const AOCL_WHEELS: &[&str] = &["--no-deps", "aoclda==5.3.*"];
const MKL_WHEELS: &[&str] = &["mkl==2026.2.*"];
/// Intel's current wheel is built for SYCL and needs its run time, and its OpenMP wheel is from 2023.
const ONEDNN_PACKAGES: &[&str] = &["onednn=3.13.*=omp_*"];
const SPARSE_PRODUCT_WHEELS: &[&str] = &["python-graphblas", "sp_matmul_rs", "sparse_dot_topn"];
const OPENBLAS_WHEELS: &[&str] = &["scipy-openblas32==0.3.*"];

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Processor {
    Cpu,
    Cuda,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// Run only the cases whose names contain one of these, such as spmv/files or layers. In their
    /// place, `jobs` times what surrounds a product, `python` the Python package, and
    /// `distributed` two MPI ranks; `regret` judges the planner, `fit` prints its
    /// rates, and `scaling` shows the cost per entry as matrices grow;
    /// `regret/spmv` or `scaling/10M` runs a part
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
    /// Where to multiply
    #[arg(long, value_enum, default_value = "cpu")]
    device: Processor,
    /// A folder of matrix files to add, on the CPU [default: $SPARSE_TEST_DATA/matrices]
    #[arg(long, value_name = "DIR")]
    matrices: Option<PathBuf>,
    /// How many times each contender is timed on each case
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    rounds: Option<u16>,
    #[command(flatten)]
    comparison: Comparison,
}

/// What only the comparison with peers takes.
#[derive(clap::Args, Default, PartialEq)]
struct Comparison {
    /// How many times to go through all the cases; each then shows its middle run and its least
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    runs: Option<u16>,
    /// Where to write every measurement [default: target/bench.json]; the tables always go to
    /// target/bench.md
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Where to draw the chart, besides target/bench.svg
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { filters, device, matrices, rounds, comparison } = arguments;
    let binary = filters.first().map_or(COMPARE, |filter| binary_for(filter));
    if let Some(other) = filters.iter().find(|filter| binary_for(filter) != binary) {
        bail!("`{}` and `{other}` are different benchmarks: run one at a time", filters[0]);
    }
    ensure!(
        binary == COMPARE || (comparison == Comparison::default() && device == Processor::Cpu),
        "`{}` takes none of --runs, --json, --chart and --device",
        filters[0]
    );
    let Comparison { runs, json, chart } = comparison;
    let in_target = |name| shell::target_dir().join(name);
    let json = json.unwrap_or_else(|| in_target("bench.json"));
    let rounds = rounds.map(|rounds| format!("--rounds={rounds}"));
    if device == Processor::Cuda {
        ensure!(
            matrices.is_none() && runs.is_none() && chart.is_none() && filters.len() <= 1,
            "--matrices, --runs, --chart and several filters are for the CPU"
        );
        return run_on_card(filters.first().map_or("", String::as_str), rounds, &json);
    }

    ensure!(binary != SCALING || matrices.is_none(), "`scaling` generates its matrices");
    let mut bench = match binary {
        PYTHON => build_python()?,
        DISTRIBUTED => on_two_ranks(&build(binary)?)?,
        _ => build(binary)?,
    };
    if binary == COMPARE {
        add_peers(&mut bench)?.args(runs.map(|runs| format!("--runs={runs}")));
        bench.arg("--json").arg(json).arg("--tables").arg(in_target("bench.md"));
        for chart in [in_target("bench.svg")].into_iter().chain(chart) {
            bench.arg("--chart").arg(chart);
        }
    }
    if binary == JOBS {
        bench.env("PYTHONPATH", python::scipy()?);
    }
    let test_matrices = || Some(shell::path_variable(DATA_VARIABLE)?.join("matrices"));
    if binary == SCALING {
        // Its files take gigabytes, and the usual folder may be in memory.
        bench.env("TMPDIR", shell::target_dir());
    } else if let Some(matrices) = matrices.or_else(test_matrices) {
        bench.arg("--matrices").arg(matrices);
    }
    shell::run(bench.args(rounds).arg("--").args(filters))
}

fn binary_for(filter: &str) -> &'static str {
    match filter.split('/').next() {
        Some("fit" | "regret") => PLANNER,
        Some(SCALING) => SCALING,
        Some(JOBS) => JOBS,
        Some(PYTHON) => PYTHON,
        Some(DISTRIBUTED) => DISTRIBUTED,
        _ => COMPARE,
    }
}

fn run_on_card(filter: &str, rounds: Option<String>, json: &Path) -> Result<()> {
    ensure!(
        Device::best() == Device::Card,
        "nvidia-smi lists no card, and the emulator has no speed"
    );
    let kit = shell::target_dir().join("gpu-kit");
    gpu_kit::build(&kit, false)?;
    let (mut run, folder) = (Command::new(kit.join("run")), kit.join("bench"));
    let result =
        shell::run(run.args(rounds).args(["--only-timing", "--"]).arg(&folder).arg(filter));
    result.and(fs::copy(folder.join("report.json"), json).map(drop).map_err(Into::into))
}

/// All have the same features, so that they share one build of the kernels.
fn build(binary: &str) -> Result<Command> {
    let target_dir = shell::target_dir().join("peers");
    let mut cargo = shell::cargo();
    cargo.args(["build", "--release", "--package=sparse-benches", "--features=peers"]);
    cargo.args(["--bin", binary, "--target-dir"]).arg(&target_dir);
    if binary == DISTRIBUTED {
        mpi::apply_to(&mut cargo)?.arg("--features=mpi");
    }
    shell::run(cargo.current_dir(shell::root()))?;
    Ok(Command::new(target_dir.join("release").join(binary)))
}

/// Both contenders run on PETSc's copy of MPICH.
fn on_two_ranks(bench: &Command) -> Result<Command> {
    let petsc = pip::install_from_conda("petsc", PETSC_PACKAGES)?;
    let mut mpiexec = Command::new(petsc.join("bin/mpiexec"));
    mpiexec.args(["-n", "2"]).arg(bench.get_program());
    mpiexec.arg("--petsc").arg(petsc.join("lib/libpetsc.so"));
    mpi::prepend(&mut mpiexec, "LD_LIBRARY_PATH", petsc.join("lib"))?;
    Ok(mpiexec)
}

fn build_python() -> Result<Command> {
    let mut cargo = shell::cargo();
    cargo.args(["build", "--release", "--package=sparse-python"]).current_dir(shell::root());
    shell::run(&mut cargo)?;
    let folder = shell::target_dir().join("python");
    python::assemble(&shell::target_dir().join("release").join(python::NATIVE_LIBRARY), &folder)?;
    let peers = pip::install("sparse-products", SPARSE_PRODUCT_WHEELS)?;
    let mut python = python::interpreter(&[&folder, &peers])?;
    python.arg(shell::root().join("benches/python/main.py")).env("LD_LIBRARY_PATH", mkl_folder()?);
    Ok(python)
}

fn mkl_folder() -> Result<PathBuf> {
    Ok(pip::install_with_libraries("mkl", MKL_WHEELS)?.join("lib"))
}

fn add_peers(compare: &mut Command) -> Result<&mut Command> {
    let mkl = mkl_folder()?;
    let openblas = pip::install("openblas", OPENBLAS_WHEELS)?.join("scipy_openblas32/lib");
    let onednn = pip::install_from_conda("onednn", ONEDNN_PACKAGES)?.join("lib");
    let aocl = pip::install("aocl", AOCL_WHEELS)?.join("aoclda.libs");
    compare.arg("--aocl").arg(file_starting_with(&aocl, "libaoclsparse")?);
    compare.arg("--onednn").arg(onednn.join("libdnnl.so.3"));
    compare.arg("--mkl").arg(mkl.join("libmkl_rt.so.3"));
    compare.arg("--openblas").arg(openblas.join("libscipy_openblas.so"));
    // A peer's idle threads would otherwise go on spinning while the next contender is timed.
    compare.env("KMP_BLOCKTIME", "1").env("OPENBLAS_THREAD_TIMEOUT", "20");
    // oneDNN's OpenMP counts pauses instead. These outlast the gap between two calls. It never
    // yields, so more would stall it whenever two of its threads share a core.
    compare.env("GOMP_SPINCOUNT", "10000");
    // oneMKL and AOCL-Sparse each bring an OpenMP, and the second to start may abort.
    compare.env("KMP_DUPLICATE_LIB_OK", "TRUE");
    // oneDNN needs a newer C++ library than the system's, which another peer might load first.
    let mut libraries = vec![mkl, onednn, aocl];
    libraries.extend(env::var_os("LD_LIBRARY_PATH").iter().flat_map(env::split_paths));
    Ok(compare.env("LD_LIBRARY_PATH", env::join_paths(libraries)?))
}

/// A wheel's libraries have a hash in their names.
fn file_starting_with(folder: &Path, start: &str) -> Result<PathBuf> {
    let mut files = folder.read_dir()?.flatten();
    let file = files.find(|file| file.file_name().to_string_lossy().starts_with(start));
    Ok(file.with_context(|| format!("{} has no {start}", folder.display()))?.path())
}
