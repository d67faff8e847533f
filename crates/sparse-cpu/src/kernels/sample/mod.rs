//! The sampled product: `L Rᵀ`, evaluated only at a matrix's entries or blocks.

mod blocks;
mod entries;

use sparse_format::backend::{PerType, Signature};
use sparse_format::{Element, Matrix, PackedPattern, Sample, Shape, WorkItem, per_type};

use self::entries::Entries;
use super::blocks::work::ITEMS_PER_THREAD;
use crate::runtime::memory::collect;
use crate::simd::{MAX_LANES, Stored};
use crate::{Cpu, CpuError, Scratch};

/// A matrix's pattern, ready for sampled products such as the gradient of its values.
///
/// ```
/// use sparse_cpu::{Cpu, CpuSampler};
/// use sparse_format::{Csr, Sample};
///
/// let a = Csr::new((2, 2), vec![0, 1, 2], vec![1, 0], vec![0.0; 2])?;
/// let sampler = CpuSampler::new(&Cpu::new(), &a.into())?;
/// let mut values = [0.0; 2];
/// sampler.sample(Sample::new(&[1.0, 2.0], &[3.0, 5.0], &mut values), &mut sampler.scratch(1)?)?;
/// assert_eq!(values, [5.0, 6.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub type CpuSampler<T> = PackedPattern<T, Cpu>;

pub struct Pattern<T: Element> {
    cpu: Cpu,
    shape: Shape,
    places: Places,
    pub(crate) run: Run<T>,
}

enum Places {
    Entries(Entries),
    Blocks(Blocks),
}

struct Blocks {
    shape: Shape,
    size: usize,
    /// Those of the matrix's pattern of blocks.
    offsets: Vec<u32>,
    columns: Vec<u32>,
    items: Vec<WorkItem>,
}

/// # Safety
/// Something is stored, and the operands and the scratch have passed their checks.
type Run<T> = unsafe fn(&Pattern<T>, Sample<'_, T>, &mut Scratch);

impl Signature for Places {
    type For<T: Element, X: Element> = Run<T>;
}

static RUN: PerType<Places> = per_type!(run);

impl<T: Element> Pattern<T> {
    pub(crate) fn new(cpu: &Cpu, matrix: &Matrix<T>) -> Result<Self, CpuError> {
        let shape = matrix.shape();
        let places = match matrix {
            Matrix::Bsr(matrix) if matrix.block_size() > 1 => {
                let (size, blocks) = (matrix.block_size(), matrix.pattern());
                let items = WorkItem::balanced(blocks, 1, cpu.threads() * ITEMS_PER_THREAD);
                let items = items.expect("there is at least one thread");
                let offsets = collect(blocks.offsets().iter().copied())?;
                let columns = collect(blocks.columns().iter().copied())?;
                Places::Blocks(Blocks { shape, size, offsets, columns, items })
            }
            Matrix::Bsr(matrix) => Places::Entries(Entries::new(matrix.pattern())?),
            other => Places::Entries(Entries::new(other.to_csr()?.pattern())?),
        };
        let run = RUN.get::<T>().expect("the type was checked");
        Ok(Self { cpu: cpu.clone(), shape, places, run })
    }

    pub(crate) fn scratch_bytes(&self, width: usize) -> usize {
        let (rows, cols) = (self.shape.rows(), self.shape.cols());
        match &self.places {
            Places::Entries(entries) => {
                let [left, right] = [rows, cols].map(|rows| entries.packed_len(rows, width));
                left.saturating_add(right).saturating_mul(size_of::<T>())
            }
            Places::Blocks(_) => {
                let vectors = width.div_ceil(MAX_LANES).saturating_mul(rows + cols);
                vectors.saturating_mul(MAX_LANES * size_of::<T::Accumulator>())
            }
        }
    }
}

/// # Safety
/// As for a [`Run`].
unsafe fn run<T: Stored>(pattern: &Pattern<T>, sample: Sample<'_, T>, scratch: &mut Scratch) {
    // SAFETY: our caller made those checks.
    unsafe {
        match &pattern.places {
            Places::Entries(entries) => entries.sample(&pattern.cpu, sample, scratch),
            Places::Blocks(blocks) => blocks::sample(&pattern.cpu, blocks, sample, scratch),
        }
    }
}
