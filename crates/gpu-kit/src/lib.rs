//! What the kit's two programs share.
//!
//! `gpu-kit`, which the kit calls `run`, never opens the driver. It starts `gpu-kit-worker` for
//! each task, under a time limit, and gathers the [`Record`]s that the worker prints.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fmt, io};

use serde::{Deserialize, Serialize};

/// All of the kit but `run`, compressed, since the kernels are in it twice and mostly air.
pub const ARCHIVE_FILE: &str = "kit.tar.gz";
/// The probe kernels, in the kit's folder.
pub const PROBES_FILE: &str = "probes.fatbin";
/// What the emulator's models gave for them when the kit was built.
pub const MODELS_FILE: &str = "models.json";
/// The peers that run through PyTorch.
pub const SCRIPT_FILE: &str = "torch_peers.py";

/// The folder of the running program.
pub fn kit_dir() -> io::Result<PathBuf> {
    Ok(env::current_exe()?.parent().unwrap_or(Path::new("/")).to_owned())
}

/// One line of a worker's output.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    /// The device, and what the filter leaves to do on it.
    Survey(Survey),
    /// The bytes read and written per second by a copy.
    Bandwidth(f64),
    /// A peer's library, and its version or why it is missing.
    Library(String, String),
    /// What is about to run, and so is to blame if the worker dies or falls silent.
    Started(String, Side),
    /// A probe or a conformance check is over.
    Checked(String, Outcome),
    /// A case has been timed.
    Timed(Case),
}

impl Record {
    /// Sends it to the supervisor.
    pub fn send(&self) {
        println!("{}", serde_json::to_string(self).expect("a record has only text keys"));
    }
}

/// See [`Record::Survey`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Survey {
    /// The first device.
    pub device: Device,
    /// The kernels to check.
    pub kernels: Vec<(String, Family)>,
    /// The families that have cases to time.
    pub timed: Vec<Family>,
}

/// A card, or the emulator.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Device {
    pub name: String,
    pub compute_capability: (u32, u32),
    pub multiprocessors: usize,
    pub l2_bytes: usize,
    pub driver_cuda_version: i32,
    pub is_emulated: bool,
}

/// Kernels that take the same matrices, and meet the same peers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[allow(missing_docs)]
pub enum Family {
    #[serde(rename = "spmv")]
    Spmv,
    #[serde(rename = "spmm")]
    Spmm,
    #[serde(rename = "2:4")]
    #[value(name = "2:4")]
    TwoFour,
    #[serde(rename = "blocks")]
    Blocks,
    /// What is not a planned product: sampling, pruning, aggregations and new values.
    #[serde(rename = "operations")]
    Operations,
    /// The CPU's products, on the machine that holds the card.
    #[serde(rename = "host")]
    Host,
    /// The kernels that might hang a card, for 2:4 and for blocks.
    #[serde(rename = "wgmma")]
    Wgmma,
}

impl Family {
    /// In the order that they are run.
    pub const ALL: [Self; 7] = [
        Self::Spmv,
        Self::Spmm,
        Self::TwoFour,
        Self::Blocks,
        Self::Operations,
        Self::Host,
        Self::Wgmma,
    ];
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Spmv => "spmv",
            Self::Spmm => "spmm",
            Self::TwoFour => "2:4",
            Self::Blocks => "blocks",
            Self::Operations => "operations",
            Self::Host => "host",
            Self::Wgmma => "wgmma",
        })
    }
}

/// How something ended, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It ran, and its results are right.
    Passed,
    /// It could not run, or it is a peer and failed.
    Skipped,
    /// It hung, or time ran out.
    Unfinished,
    /// It crashed, or a result is wrong.
    Failed,
}

/// A verdict and its reason.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Outcome {
    pub verdict: Verdict,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
}

impl Outcome {
    /// Keeps only the start of a long `detail`.
    pub fn new(verdict: Verdict, detail: impl fmt::Display) -> Self {
        Self { verdict, detail: format!("{detail:#}").chars().take(1000).collect() }
    }

    /// Passed, or failed with the error as its detail.
    pub fn of(result: anyhow::Result<()>) -> Self {
        result.map_or_else(
            |error| Self::new(Verdict::Failed, error),
            |()| Self::new(Verdict::Passed, ""),
        )
    }
}

/// Whose work something is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    /// Our planner's choice, which the targets are about.
    Planned,
    /// One of our kernels, forced.
    Kernel,
    /// Our planner's choice on the CPU, with some number of threads.
    Host,
    /// A peer that multiplies the matrix as a dense one.
    DensePeer,
    /// A peer that uses a sparse format.
    SparsePeer,
    /// The kit's own work, such as making a matrix.
    Kit,
}

/// What a speed is divided by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Baseline {
    /// The fastest [`Side::DensePeer`].
    Dense,
    /// The fastest [`Side::SparsePeer`].
    Sparse,
    /// A copy of as many bytes as our product must move.
    Copy,
}

/// One matrix, element type and width.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Case {
    pub name: String,
    pub nnz: usize,
    /// The ratios that we aim for on an H100.
    pub targets: Vec<(Baseline, f64)>,
    /// Whether it counts toward the target for SpMV's geometric mean.
    pub is_in_mean: bool,
    /// Whether the planner had formats to choose among, and so has a regret.
    pub is_unstructured: bool,
    pub entries: Vec<Entry>,
}

impl Case {
    /// One without a target or a regret.
    pub fn plain(name: String, nnz: usize, entries: Vec<Entry>) -> Self {
        Self { name, nnz, targets: Vec::new(), is_in_mean: false, is_unstructured: false, entries }
    }
}

/// One contender's result on a case, with X and Y in one layout.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// A kernel, a peer's path, or `planned`.
    pub name: String,
    /// Whose it is.
    pub side: Side,
    /// `row-major` or `col-major`.
    pub layout: String,
    /// If it passed, the detail is what the planner or the peer's search chose.
    #[serde(flatten)]
    pub outcome: Outcome,
    /// The median for one product. The emulator gives none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds: Option<f64>,
    /// The least that one of our products must move.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<usize>,
    /// What the planner predicts for one of our kernels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<Model>,
}

impl Entry {
    /// One that has passed, and has no figures yet.
    pub fn new(name: &str, side: Side, layout: &str) -> Self {
        let (name, layout, outcome) = (name.into(), layout.into(), Outcome::of(Ok(())));
        Self { name, side, layout, outcome, seconds: None, bytes: None, model: None }
    }
}

/// The parts of a predicted time, in seconds at the published rates. `cargo xtask gpu-report` fits a
/// factor to each.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Model {
    /// These add up.
    pub in_turn: BTreeMap<String, f64>,
    /// The slowest of these counts in full.
    pub at_once: BTreeMap<String, f64>,
    /// The share of the others that counts.
    pub exposed: f64,
}
