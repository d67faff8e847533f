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
const WEIGHTS: [(usize, usize); 3] = [(4096, 4096), (14336, 4096), (4096, 14336)];
const BLOCK_SIZES: [usize; 5] = [4, 8, 16, 32, 64];

pub enum Source {
    /// `block` is the size of its dense blocks, or 1.
    Generated {
        spec: &'static str,
        is_regular: bool,
        block: usize,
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
    pub source: Source,
    pub dtype: Dtype,
    pub widths: Vec<usize>,
    pub kernels: Vec<Kernel>,
}

/// The family's jobs that the filter leaves. Those with targets are first, as time may run out.
pub fn jobs(worker: &Worker, family: Family) -> Vec<Job> {
    let mut jobs = match family {
        Family::Spmv => spmv(worker.is_rehearsal()),
        Family::TwoFour => two_four(worker.is_rehearsal()),
        Family::Blocks => blocks(worker.is_rehearsal()),
    };
    let filter = worker.arguments.filter.as_str();
    let names_kernel = |kernel: &Kernel| kernel.name().contains(filter);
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

fn job(source: Source, dtype: Dtype, widths: &[usize]) -> Job {
    Job { source, dtype, widths: widths.into(), kernels: Vec::new() }
}

fn spmv(is_tiny: bool) -> Vec<Job> {
    let generated = |dtype| {
        move |&(full, is_regular, tiny): &(&'static str, bool, &'static str)| {
            let block = if full.starts_with("fem") { 3 } else { 1 };
            job(
                Source::Generated { spec: if is_tiny { tiny } else { full }, is_regular, block },
                dtype,
                &[1],
            )
        }
    };
    let doubles = SPMV.iter().map(generated(Dtype::F64));
    doubles.chain(SPMV[..3].iter().map(generated(Dtype::F32))).collect()
}

fn two_four(is_tiny: bool) -> Vec<Job> {
    let weights = |(rows, cols), dtype, widths| job(Source::TwoFour { rows, cols }, dtype, widths);
    if is_tiny {
        return vec![weights((32, 64), Dtype::F16, &[1, 16]), weights((32, 64), Dtype::F32, &[16])];
    }
    let mut jobs = Vec::new();
    jobs.extend(WEIGHTS.map(|shape| weights(shape, Dtype::F16, &[1, 16])));
    jobs.push(weights(WEIGHTS[0], Dtype::F32, &[1, 16, 1024]));
    jobs.extend(WEIGHTS.map(|shape| weights(shape, Dtype::F16, &[128, 1024, 8192])));
    jobs.push(weights(WEIGHTS[0], Dtype::Bf16, &[16, 1024]));
    jobs
}

fn blocks(is_tiny: bool) -> Vec<Job> {
    let (size, widths): (_, &[_]) = if is_tiny { (64, &[16]) } else { (8192, &[16, 1024]) };
    let kinds =
        [(Dtype::F16, 10), (Dtype::F32, 10), (Dtype::F16, 2), (Dtype::F16, 50), (Dtype::F16, 25)];
    let each_size = |&(dtype, percent): &(Dtype, usize)| {
        BLOCK_SIZES.map(|block| job(Source::Blocks { size, block, percent }, dtype, widths))
    };
    kinds[..if is_tiny { 2 } else { kinds.len() }].iter().flat_map(each_size).collect()
}

impl Job {
    pub fn name(&self) -> String {
        let dtype = self.dtype;
        match self.source {
            Source::Generated { spec, .. } => format!("spmv/{dtype}/{spec}"),
            Source::TwoFour { rows, cols } => format!("2:4/{dtype}/{rows}x{cols}"),
            Source::Blocks { block, percent, .. } => {
                format!("blocks/{dtype}/{block}x{block}/{percent}%")
            }
        }
    }

    pub fn case_name(&self, width: usize) -> String {
        format!("{}/width-{width}", self.name())
    }

    /// The format that `kernel` is to keep the matrix in.
    pub fn format_for(&self, kernel: Kernel) -> Format {
        match self.source {
            Source::Generated { .. } => kernel.format(),
            Source::TwoFour { .. } => Format::TwoFour,
            Source::Blocks { block, .. } => Format::Bsr(block),
        }
    }

    fn suits(&self, kernel: Kernel) -> bool {
        let is_structured = crate::family_of(kernel.format()) != Family::Spmv;
        is_structured != matches!(self.source, Source::Generated { .. })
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

    pub fn matrix<T: Element>(&self) -> Result<Matrix<T>> {
        Ok(match self.source {
            Source::Generated { spec, .. } => spec.parse::<Generator>()?.generate()?.into(),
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

/// Uniform between -1 and 1, and the same with any number of threads.
pub fn random_values<T: Element>(len: usize, seed: u64) -> Vec<T> {
    let mut values = vec![T::default(); len];
    values.par_chunks_mut(1 << 16).enumerate().for_each(|(index, chunk)| {
        let mut random = fastrand::Rng::with_seed(seed << 32 | index as u64).fork();
        chunk.fill_with(|| T::from_f64(2.0 * random.f64() - 1.0));
    });
    values
}
