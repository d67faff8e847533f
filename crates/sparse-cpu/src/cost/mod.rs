//! What a kernel's product amounts to, for the planner to put its rates on. It is not API;
//! `docs/architecture.md` describes it.

mod work;

use sparse_format::backend::{Profile, miss_share};
use sparse_format::{Format, Kernel};

pub(crate) use self::work::{LANES, Work, index_bytes, sum_bytes};
pub use crate::kernels::csr::geometry::TILE;
pub use crate::kernels::sell::geometry::MAX_ROW;
use crate::kernels::variant_of;
use crate::runtime::memory::CACHE_LINE;
use crate::runtime::partition::MIN_THREAD_COST;
use crate::simd::{INSTRUCTION_SETS, InstructionSet};

/// What a count of work depends on.
#[derive(Clone, Copy, Debug)]
pub struct Processor {
    pub(crate) threads: usize,
    pub(crate) instruction_set: &'static InstructionSet,
}

impl Processor {
    /// Takes the figures that a [`Cpu`](crate::Cpu) gives.
    pub fn new(threads: usize, instruction_set: &str) -> Self {
        let known = INSTRUCTION_SETS.iter().find(|set| set.name == instruction_set);
        Self { threads, instruction_set: known.expect("the name came from a `Cpu`") }
    }
}

/// Whether two of the CPU's kernels read one copy of a matrix.
pub fn share_layout(kernels: [Kernel; 2]) -> bool {
    let [first, second] =
        kernels.map(|kernel| variant_of(kernel).map(|own| std::ptr::from_ref(own.packer)));
    first == second
}

/// Whether one of the CPU's kernels reads CSR as it was given.
pub fn reads_plain_csr(kernel: Kernel) -> bool {
    variant_of(kernel).is_some_and(crate::kernels::csr::is_plain)
}

/// An inner loop that has rates of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum RateKey {
    CsrSimd,
    CsrRows,
    CsrTiled,
    Sell,
    Ell,
    Hyb,
    Csr5,
    TwoFourNarrow,
    TwoFourWide,
    TwoFourBytes,
    TwoFourPairs,
    Blocks,
    BlocksNarrow,
    GeneralBlocks,
    GeneralBlocksNarrow,
    BlockSpmv2,
    BlockSpmv3,
    BlockSpmv4,
    BlockSpmv6,
    TileFloats,
    TileBytes,
    TilePairs,
    BitmapFloats,
    BitmapBytes,
    BitmapPairs,
}

/// How much of each thing making a plan takes, or the nanoseconds that one of each takes.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Planning {
    pub plan: f64,
    pub entry: f64,
    pub byte: f64,
    pub row: f64,
}

/// The same for one product, as its slowest thread meets it.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Running {
    /// Starting a pass over the matrix.
    pub pass: f64,
    /// Inner steps, of up to three kinds.
    pub steps: [f64; 3],
    /// Finishing a vector or an element of Y.
    pub store: f64,
    /// A mispredicted branch.
    pub branch: f64,
    /// A read of X that misses L1, L2 or L3.
    pub misses: [f64; 3],
    /// A byte that is streamed from beyond L2.
    pub l3_byte: f64,
    /// One from memory.
    pub memory_byte: f64,
    /// Copying an element of X or Y.
    pub copy: f64,
}

/// What a kernel would hold and do.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Amounts {
    pub key: RateKey,
    /// The positions that its layout holds, and their size.
    pub stored: f64,
    pub bytes: f64,
    /// Whether it lays out anew even a matrix that comes in its format.
    pub repacks: bool,
    pub planning: Planning,
    pub running: Running,
}

/// Sizes that most cores of the last ten years have, or pass.
const CACHES: [f64; 3] = [32e3, 512e3, 16e6];
/// How many steps of a loop a core learns by heart, exits and all, over repeated products.
const LEARNT_STEPS: f64 = 15e3;
/// What starting a pass costs on one thread, as a share of handing it to several.
const LONE_CALL: f64 = 0.15;
/// Memory gains little from more threads than this.
const THREADS_TO_SATURATE: f64 = 8.0;

/// Counts one of the CPU's kernels. With fill, X is scanned first.
pub fn amounts(
    kernel: Kernel,
    profile: &Profile<'_>,
    has_fill: bool,
    processor: Processor,
) -> Amounts {
    let profile = &as_packed(profile);
    let mut work = (variant_of(kernel).expect("the kernel is the CPU's").work)(profile, processor);
    if matches!(
        work.key,
        RateKey::CsrSimd | RateKey::Sell | RateKey::Ell | RateKey::Hyb | RateKey::Csr5
    ) {
        work = work.or_scattered(profile);
    }
    let Profile { rows, cols, nnz, width, input, scattered, reach, .. } = *profile;
    let per_pass = (work.stored + 2.0 * rows) * (width / work.passes / 4.0).max(1.0);
    let deserved = (per_pass / MIN_THREAD_COST as f64).floor().clamp(1.0, processor.threads as f64);
    let threads = deserved.min(work.parallelism.max(1.0));

    let reach = work.panel.map_or(reach, |panel| reach.min(panel));
    let (gathers, gather_bytes) = work.gathers;
    let gather_lines = gather_bytes / CACHE_LINE as f64;
    let lines = work.passes * gathers * scattered * gather_lines.ceil();
    // The other entries find X where the row above left it, unless one row's X outgrows the cache.
    let near_lines = work.passes * gathers * (1.0 - scattered) * gather_lines;
    let row_bytes = gathers / rows.max(1.0) * gather_bytes;
    let misses = CACHES.map(|cache| {
        lines * miss_share(reach * gather_bytes, cache)
            + near_lines * sweep_miss_share(row_bytes, cache)
    });
    let operands = (rows + cols) * width * input.size() as f64;
    let (moved, held) =
        (work.passes * work.bytes + operands + work.refetched, work.bytes + operands);
    let unlearnt = miss_share((gathers + rows) / threads, LEARNT_STEPS);
    let running = Running {
        pass: work.passes * if threads > 1.0 { 1.0 } else { LONE_CALL },
        steps: work.steps.map(|steps| steps / threads),
        store: work.stores / threads,
        branch: work.passes * work.surprises * unlearnt / threads,
        misses: misses.map(|misses| misses / threads),
        l3_byte: moved * sweep_miss_share(held / threads, CACHES[1]) / threads,
        memory_byte: moved * miss_share(held, CACHES[2]) / threads.min(THREADS_TO_SATURATE),
        copy: work.staged + if has_fill { cols * width / LANES } else { 0.0 },
    };
    let Work { key, stored, bytes, repacks, .. } = work;
    let planning = Planning { plan: 1.0, entry: nnz, byte: bytes, row: rows };
    Amounts { key, stored, bytes, repacks, planning, running }
}

/// The unstructured kernels convert narrower values to the type of X.
fn as_packed<'a>(profile: &Profile<'a>) -> Profile<'a> {
    let keeps_type = profile.format.takes_new_values() || profile.format == Format::Dense;
    if keeps_type || profile.input.is_complex() {
        return *profile;
    }
    let element = profile.input.size() as f64;
    let bytes = profile.bytes + profile.stored * (element - profile.element);
    Profile { dtype: profile.input, element, bytes, ..*profile }
}

/// Unlike random reads, a sweep evicts what it is about to need, and soon misses altogether.
fn sweep_miss_share(bytes: f64, cache_bytes: f64) -> f64 {
    (bytes / cache_bytes - 0.5).clamp(0.0, 1.0)
}
