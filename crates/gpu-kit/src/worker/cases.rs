//! The matrices and widths that are timed, and their targets.

use anyhow::Result;
use gpu_kit::{Baseline, Family};
use rayon::prelude::*;
use sparse_dispatch::{
    Bsr, DenseLayout, DenseRef, Dtype, Element, Format, Kernel, Matrix, TwoFour,
};
use sparse_io::Generator;

use crate::Worker;

/// 15 to 90 million entries: each generator, whether its rows are even, and its rehearsal size.
const SPMV: [(&str, bool, &str); 6] = [
    ("poisson3d:160", true, "poisson3d:4"),
    ("fem:56:3", true, "fem:3:3"),
    ("powerlaw:2000000", false, "powerlaw:90"),
    ("longrows:2000000", false, "longrows:90"),
    ("poisson2d:2000", true, "poisson2d:9"),
    ("stencil27:150", true, "stencil27:3"),
];
/// For the block sizes that `SPMV` lacks: each generator, its block size and its rehearsal size.
const MESHES: [(&str, usize, &str); 3] =
    [("fem:64:2", 2, "fem:2:2"), ("fem:40:4", 4, "fem:2:4"), ("fem:32:6", 6, "fem:2:6")];
const WEIGHTS: [(usize, usize); 3] = [(4096, 4096), (14336, 4096), (4096, 14336)];
const TINY: (usize, usize) = (32, 64);
const BLOCK_SIZES: [usize; 5] = [4, 8, 16, 32, 64];

pub enum Source {
    /// `block` is the size of its dense blocks, or 1.
    Generated {
        spec: &'static str,
        is_regular: bool,
        block: usize,
    },
    /// A graph, whose nodes' features are the rows of X.
    Graph {
        spec: &'static str,
    },
    /// A layer of a network, with equally many weights left at random in each row.
    Pruned {
        size: usize,
        percent: usize,
    },
    TwoFour {
        rows: usize,
        cols: usize,
    },
    /// Every block row has as many blocks, so Blocked-ELL needs no padding.
    Blocks {
        size: usize,
        block: usize,
        percent: usize,
    },
}

/// A matrix, which is made and uploaded once for all its widths.
pub struct Job {
    pub family: Family,
    pub source: Source,
    pub dtype: Dtype,
    pub widths: Vec<usize>,
    pub kernels: Vec<Kernel>,
}

/// The family's jobs that the filter leaves. Those with targets are first, as time may run out.
pub fn jobs(worker: &Worker, family: Family) -> Vec<Job> {
    let list = match family {
        Family::Spmv => spmv,
        Family::Spmm => spmm,
        Family::TwoFour => two_four,
        Family::Blocks => blocks,
        Family::Operations => return Vec::new(),
        Family::Host => host,
        Family::Wgmma => wgmma,
    };
    let job = |(source, dtype, widths): Spec| Job {
        family,
        source,
        dtype,
        widths: widths.into(),
        kernels: Vec::new(),
    };
    let mut jobs: Vec<_> = list(worker.is_rehearsal()).into_iter().map(job).collect();
    let filter = worker.arguments.filter.as_str();
    let names_kernel = |kernel: &Kernel| kernel.name().contains(filter);
    if family == Family::Host {
        let is_named =
            |job: &Job| job.widths.iter().any(|&own| job.case_name(own).contains(filter));
        jobs.retain(is_named);
        return jobs;
    }
    for job in &mut jobs {
        let suitable = worker.kernels().into_iter().filter(|&kernel| job.suits(kernel));
        let (suitable, mut widths) = (suitable.collect::<Vec<_>>(), job.widths.clone());
        widths.retain(|&width| job.case_name(width).contains(filter));
        if widths.is_empty() {
            job.kernels = suitable.into_iter().filter(names_kernel).collect();
        } else {
            (job.kernels, job.widths) = (suitable, widths);
        }
    }
    jobs.retain(|job| !job.kernels.is_empty());
    jobs
}

/// A matrix, its type and its widths.
type Spec = (Source, Dtype, &'static [usize]);

fn spmv(is_tiny: bool) -> Vec<Spec> {
    let generated = |(full, tiny), is_regular, block, dtype| -> Spec {
        let spec = if is_tiny { tiny } else { full };
        (Source::Generated { spec, is_regular, block }, dtype, &[1])
    };
    let listed = |dtype| {
        SPMV.map(|(full, is_regular, tiny)| {
            generated((full, tiny), is_regular, if full.starts_with("fem") { 3 } else { 1 }, dtype)
        })
    };
    let meshes = MESHES.map(|(full, block, tiny)| generated((full, tiny), true, block, Dtype::F32));
    let singles = listed(Dtype::F32).into_iter().take(3);
    listed(Dtype::F64).into_iter().chain(meshes).chain(singles).collect()
}

fn spmm(is_tiny: bool) -> Vec<Spec> {
    let widths: &[_] = if is_tiny { &[4] } else { &[4, 32, 256] };
    let graph = |spec, dtype| (Source::Graph { spec }, dtype, widths);
    let pruned = |size, percent, dtype| (Source::Pruned { size, percent }, dtype, widths);
    let half_empty = |size| (Source::Pruned { size, percent: 50 }, Dtype::F16, &[1, 16][..]);
    if is_tiny {
        return vec![graph("powerlaw:40:4", Dtype::F32), pruned(40, 10, Dtype::F16), half_empty(8)];
    }
    vec![
        half_empty(8192),
        graph("powerlaw:200000:32", Dtype::F32),
        pruned(4096, 10, Dtype::F32),
        graph("powerlaw:200000:6", Dtype::F32),
        pruned(4096, 2, Dtype::F32),
        graph("powerlaw:200000:32", Dtype::F16),
        pruned(4096, 10, Dtype::F16),
        pruned(2048, 30, Dtype::F32),
    ]
}

fn weights((rows, cols): (usize, usize), dtype: Dtype, widths: &'static [usize]) -> Spec {
    (Source::TwoFour { rows, cols }, dtype, widths)
}

fn two_four(is_tiny: bool) -> Vec<Spec> {
    if is_tiny {
        let others = [Dtype::F32, Dtype::I8, Dtype::E4m3].map(|dtype| weights(TINY, dtype, &[16]));
        return [weights(TINY, Dtype::F16, &[1, 16])].into_iter().chain(others).collect();
    }
    let mut jobs = Vec::new();
    jobs.extend(WEIGHTS.map(|shape| weights(shape, Dtype::F16, &[1, 16])));
    jobs.push(weights(WEIGHTS[0], Dtype::F32, &[1, 16, 1024]));
    jobs.extend([Dtype::I8, Dtype::E4m3].map(|dtype| weights(WEIGHTS[0], dtype, &[16, 1024])));
    jobs.extend(WEIGHTS.map(|shape| weights(shape, Dtype::F16, &[128, 1024, 8192])));
    jobs.push(weights(WEIGHTS[0], Dtype::Bf16, &[16, 1024]));
    jobs
}

fn blocks(is_tiny: bool) -> Vec<Spec> {
    let (size, widths): (_, &[_]) = if is_tiny { (64, &[16]) } else { (8192, &[16, 1024]) };
    let kinds =
        [(Dtype::F16, 10), (Dtype::F32, 10), (Dtype::F16, 2), (Dtype::F16, 50), (Dtype::F16, 25)];
    let each_size = |&(dtype, percent): &(Dtype, usize)| {
        BLOCK_SIZES.map(|block| (Source::Blocks { size, block, percent }, dtype, widths))
    };
    kinds[..if is_tiny { 2 } else { kinds.len() }].iter().flat_map(each_size).collect()
}

/// One matrix of each kind that the CPU has kernels for.
fn host(is_tiny: bool) -> Vec<Spec> {
    let pick = |full, tiny| if is_tiny { tiny } else { full };
    let generated = |spec, is_regular| Source::Generated { spec, is_regular, block: 1 };
    let (shape, size, widths): (_, _, &[_]) =
        if is_tiny { (TINY, 64, &[1, 16]) } else { (WEIGHTS[1], 4096, &[1, 256]) };
    vec![
        (generated(pick("poisson3d:128", "poisson3d:4"), true), Dtype::F64, &[1]),
        (generated(pick("powerlaw:1000000", "powerlaw:90"), false), Dtype::F64, &[1]),
        (Source::Graph { spec: pick("powerlaw:200000:32", "powerlaw:40:4") }, Dtype::F32, &[32]),
        weights(shape, Dtype::Bf16, widths),
        (Source::Pruned { size, percent: 50 }, Dtype::Bf16, widths),
        (Source::Blocks { size, block: 16, percent: 10 }, Dtype::F32, widths),
    ]
}

/// Every kernel gets a case before any gets a second.
fn wgmma(is_tiny: bool) -> Vec<Spec> {
    let (shape, size, widths): (_, _, &[_]) =
        if is_tiny { (TINY, 128, &[16]) } else { (WEIGHTS[0], 8192, &[1024, 8192]) };
    let blocks = |percent| {
        [64, 128].map(|block| (Source::Blocks { size, block, percent }, Dtype::F16, &widths[..1]))
    };
    let mut jobs = Vec::new();
    jobs.extend([Dtype::F16, Dtype::I8, Dtype::E4m3].map(|dtype| weights(shape, dtype, widths)));
    jobs.extend(blocks(10));
    if !is_tiny {
        jobs.extend(WEIGHTS[1..].iter().map(|&shape| weights(shape, Dtype::F16, widths)));
        jobs.extend(WEIGHTS.map(|shape| weights(shape, Dtype::F16, &[128])));
        jobs.push(weights(shape, Dtype::Bf16, widths));
        jobs.extend(blocks(50));
    }
    jobs
}

impl Job {
    pub fn name(&self) -> String {
        let matrix = match self.source {
            Source::Generated { spec, .. } | Source::Graph { spec } => spec.into(),
            Source::Pruned { size, percent } => format!("pruned:{size}/{percent}%"),
            Source::TwoFour { rows, cols } => format!("{rows}x{cols}"),
            Source::Blocks { block, percent, .. } => format!("{block}x{block}/{percent}%"),
        };
        format!("{}/{}/{matrix}", self.family, self.dtype)
    }

    pub fn case_name(&self, width: usize) -> String {
        format!("{}/width-{width}", self.name())
    }

    /// The format that `kernel` is to keep the matrix in.
    pub fn format_for(&self, kernel: Kernel) -> Format {
        match self.source {
            Source::TwoFour { .. } => Format::TwoFour,
            Source::Blocks { block, .. } => Format::Bsr(block),
            _ => kernel.format(),
        }
    }

    pub fn is_unstructured(&self) -> bool {
        matches!(self.family, Family::Spmv | Family::Spmm)
    }

    /// Whether the kernel takes the matrix, and has any chance on it.
    fn suits(&self, kernel: Kernel) -> bool {
        let is_named = |part| kernel.name().contains(part);
        let has_chance = match (&self.source, kernel.format()) {
            (&Source::Generated { block, .. }, Format::Bsr(own)) => {
                own == block && is_named("spmv")
            }
            (&Source::Generated { is_regular, .. }, Format::Ell) => is_regular,
            (Source::Generated { .. }, Format::Dense | Format::Bitmap) => false,
            (Source::Graph { .. }, Format::Ell | Format::Dense | Format::Bitmap) => false,
            (Source::Pruned { percent: 50, .. }, format) => {
                matches!(format, Format::Bitmap | Format::Dense)
            }
            (Source::TwoFour { .. } | Source::Blocks { .. }, _) => !is_named("spmv"),
            (_, format) if format.is_structured() => false,
            (Source::Generated { .. }, _) => !is_named("wide"),
            _ => !is_named("lanes") && !is_named("csr-thread"),
        };
        has_chance
            && is_named("wgmma") == (self.family == Family::Wgmma)
            && kernel.supports(self.format_for(kernel), self.dtype)
    }

    pub fn is_in_mean(&self) -> bool {
        matches!((&self.source, self.dtype), (Source::Generated { .. }, Dtype::F64))
    }

    pub fn targets(&self, width: usize) -> Vec<(Baseline, f64)> {
        match (&self.source, self.dtype) {
            (Source::Generated { is_regular: true, .. }, Dtype::F64) => {
                vec![(Baseline::Copy, 0.85)]
            }
            (Source::Pruned { percent: 50, .. }, _) if width == 1 => vec![(Baseline::Dense, 1.4)],
            (Source::Graph { .. } | Source::Pruned { .. }, _) => vec![(Baseline::Sparse, 1.3)],
            (Source::TwoFour { .. }, _) if self.family == Family::Wgmma && width >= 1024 => {
                vec![(Baseline::Sparse, 1.1), (Baseline::Dense, 1.3)]
            }
            (Source::TwoFour { .. }, Dtype::F16 | Dtype::Bf16) if width <= 16 => {
                vec![(Baseline::Dense, 1.5)]
            }
            (Source::Blocks { block: 16.., percent: 10, .. }, Dtype::F16) => {
                vec![(Baseline::Sparse, 1.5), (Baseline::Dense, 1.0)]
            }
            (Source::Blocks { percent: 10, .. }, Dtype::F16) => vec![(Baseline::Sparse, 1.5)],
            _ => Vec::new(),
        }
    }
}

impl Source {
    pub fn matrix<T: Element>(&self) -> Result<Matrix<T>> {
        Ok(match *self {
            Source::Generated { spec, .. } | Source::Graph { spec } => {
                spec.parse::<Generator>()?.generate()?.into()
            }
            Source::Pruned { size, percent } => {
                let spec = format!("random:{size}:{}", size * percent / 100);
                spec.parse::<Generator>()?.generate()?.into()
            }
            Source::TwoFour { rows, cols } => {
                let dense = random_values(rows * cols, 1);
                TwoFour::prune(&DenseRef::new(&dense, DenseLayout::row_major(rows, cols))?)?.into()
            }
            Source::Blocks { size, block, percent } => {
                let side = size / block;
                let per_row = ((side * percent + 50) / 100).max(1);
                let mut random = fastrand::Rng::with_seed(1);
                let mut row = |_| {
                    let mut columns = random.choose_multiple(0..side as u32, per_row);
                    columns.sort_unstable();
                    columns
                };
                let columns = (0..side).flat_map(&mut row).collect();
                let offsets = (0..=side).map(|row| (row * per_row) as u32).collect();
                let values = random_values(side * per_row * block * block, 1);
                Bsr::new((size, size), block, offsets, columns, values)?.into()
            }
        })
    }
}

/// Uniform between -1 and 1, or over the range of `i8`, and the same with any number of threads.
pub fn random_values<T: Element>(len: usize, seed: u64) -> Vec<T> {
    let mut values = vec![T::default(); len];
    let scale = if T::DTYPE == Dtype::I8 { 127.0 } else { 1.0 };
    values.par_chunks_mut(1 << 16).enumerate().for_each(|(index, chunk)| {
        let mut random = fastrand::Rng::with_seed(seed << 32 | index as u64).fork();
        chunk.fill_with(|| T::from_f64(scale * (2.0 * random.f64() - 1.0)));
    });
    values
}
