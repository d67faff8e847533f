//! The sampled product: `L Rᵀ`, evaluated only at a matrix's entries or blocks.

use std::any::Any;

use sparse_format::internal::check_value_order;
use sparse_format::{Element, Matrix, Sample, Shape, WorkItem, bf16, f16};

use super::dots;
use super::work::ITEMS_PER_THREAD;
use crate::memory::collect;
use crate::simd::{LANES, Stored};
use crate::spmm::Entries;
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
pub struct CpuSampler<T: Element> {
    cpu: Cpu,
    shape: Shape,
    places: Places,
    multiply: Multiply<T>,
}

type Multiply<T> = unsafe fn(&Cpu, &Places, Sample<'_, T>, &mut Scratch);

enum Places {
    Entries(Entries),
    Blocks(Pattern),
}

pub(super) struct Pattern {
    pub shape: Shape,
    pub size: usize,
    /// Those of the matrix's pattern of blocks.
    pub offsets: Vec<u32>,
    pub columns: Vec<u32>,
    pub items: Vec<WorkItem>,
}

impl<T: Element> CpuSampler<T> {
    /// Takes the pattern of `matrix`, and none of its values.
    ///
    /// # Errors
    /// If `T` is not a float of 16 bits or more, or there is not enough memory. Also if the array
    /// that made the matrix had as many values in another order, so that a sample could pass for it.
    pub fn new(cpu: &Cpu, matrix: &Matrix<T>) -> Result<Self, CpuError> {
        Sample::<T>::check_type()?;
        check_value_order(matrix)?;
        let shape = matrix.shape();
        let places = match matrix {
            Matrix::Bsr(matrix) if matrix.block_size() > 1 => {
                let (size, blocks) = (matrix.block_size(), matrix.pattern());
                let items = WorkItem::balanced(blocks, 1, cpu.threads() * ITEMS_PER_THREAD);
                let items = items.expect("there is at least one thread");
                let offsets = collect(blocks.offsets().iter().copied())?;
                let columns = collect(blocks.columns().iter().copied())?;
                Places::Blocks(Pattern { shape, size, offsets, columns, items })
            }
            Matrix::Bsr(matrix) => Places::Entries(Entries::new(matrix.pattern())?),
            other => Places::Entries(Entries::new(other.to_csr()?.pattern())?),
        };
        let multiply = compiled().into_iter().find_map(|each| each.downcast_ref().copied());
        let multiply = multiply.expect("the type was checked");
        Ok(Self { cpu: cpu.clone(), shape, places, multiply })
    }

    /// Working memory for operands of up to this many columns.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn scratch(&self, width: usize) -> Result<Scratch, CpuError> {
        Scratch::new(self.scratch_bytes(width))
    }

    /// Whether `scratch` is large enough for operands of this width.
    pub fn fits(&self, scratch: &Scratch, width: usize) -> bool {
        scratch.bytes() >= self.scratch_bytes(width)
    }

    /// Computes the values in the matrix's own order, without allocating. The parts of edge blocks
    /// that lie outside the matrix become zero.
    ///
    /// # Errors
    /// If the operands do not fit the matrix, or the scratch is too small. The values are then
    /// untouched.
    pub fn sample(&self, sample: Sample<'_, T>, scratch: &mut Scratch) -> Result<(), CpuError> {
        let stored = match &self.places {
            Places::Entries(entries) => entries.len(),
            Places::Blocks(Pattern { size, columns, .. }) => columns.len() * size * size,
        };
        sample.check(self.shape, stored)?;
        scratch.check(sample.width(), self.scratch_bytes(sample.width()))?;
        if stored > 0 {
            // SAFETY: the operands and the scratch were checked just above.
            unsafe { (self.multiply)(&self.cpu, &self.places, sample, scratch) };
        }
        Ok(())
    }

    fn scratch_bytes(&self, width: usize) -> usize {
        let (rows, cols) = (self.shape.rows(), self.shape.cols());
        match &self.places {
            Places::Entries(entries) => {
                let [left, right] = [rows, cols].map(|rows| entries.packed_len(rows, width));
                left.saturating_add(right).saturating_mul(size_of::<T>())
            }
            Places::Blocks(pattern) if pattern.columns.is_empty() => 0,
            Places::Blocks(_) => {
                let vectors = width.div_ceil(LANES).saturating_mul(rows + cols);
                vectors.saturating_mul(size_of::<[T::Accumulator; LANES]>())
            }
        }
    }
}

impl<T: Element> std::fmt::Debug for CpuSampler<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "CpuSampler({} of {})", self.shape, T::DTYPE)
    }
}

/// # Safety
/// Something is stored, and the operands and the scratch have passed their checks.
unsafe fn sample<T: Stored>(
    cpu: &Cpu,
    places: &Places,
    sample: Sample<'_, T>,
    scratch: &mut Scratch,
) {
    // SAFETY: our caller made those checks.
    unsafe {
        match places {
            Places::Entries(entries) => entries.sample(cpu, sample, scratch),
            Places::Blocks(pattern) => dots::sample(cpu, pattern, sample, scratch),
        }
    }
}

/// Not generic, so that the kernels are compiled once, here, and not in each calling crate.
#[inline(never)]
fn compiled() -> [&'static dyn Any; 4] {
    [
        &(sample::<f64> as Multiply<f64>),
        &(sample::<f32> as Multiply<f32>),
        &(sample::<f16> as Multiply<f16>),
        &(sample::<bf16> as Multiply<bf16>),
    ]
}
