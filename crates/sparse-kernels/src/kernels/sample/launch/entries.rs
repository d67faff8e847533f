//! The sampled product at single entries: the host side of `sample/entries.cuh`.

use sparse_format::{CsrPattern, Sample, Shape};

use crate::kernels::launch::*;
use crate::kernels::sample::MODULE;

const THREADS: u32 = 128;
const RUN: usize = 8;

#[repr(C)]
struct Args<T: Element> {
    left: Rows,
    right: Rows,
    values: CUdeviceptr,
    runs: CUdeviceptr,
    columns: CUdeviceptr,
    vectors: u64,
    alpha: T::Accumulator,
    beta: T::Accumulator,
    run_count: u32,
}

pub struct Entries {
    kernel: EntryPoint,
    copier: Copier,
    shape: Shape,
    /// Each run's row and first entry, and then the end.
    runs: DeviceBuffer<[u32; 2]>,
    columns: DeviceBuffer<u32>,
}

impl Entries {
    pub fn new<T: Element>(cuda: &Cuda, pattern: &CsrPattern) -> Result<Self> {
        let (mut runs, mut columns) = (Vec::new(), Vec::with_capacity(pattern.nnz()));
        for row in 0..pattern.shape().rows() {
            let entries = pattern.row_range(row);
            runs.extend(entries.clone().step_by(RUN).map(|first| [row as u32, first as u32]));
            columns.extend_from_slice(&pattern.columns()[entries]);
            columns.resize(runs.len() * RUN, 0);
        }
        runs.push([0, pattern.nnz() as u32]);
        Ok(Self {
            kernel: EntryPoint::load(cuda, &MODULE, "entries", T::DTYPE, THREADS)?,
            copier: Copier::load::<T>(cuda)?,
            shape: pattern.shape(),
            runs: cuda.upload_plain(&runs)?,
            columns: cuda.upload_plain(&columns)?,
        })
    }

    /// Enough for copies of both factors.
    pub fn scratch_bytes<T>(&self, width: usize) -> usize {
        Copier::bytes::<T>(self.shape.rows() + self.shape.cols(), width)
    }

    /// # Safety
    /// The context is current, `T` is the type it was made for, and the pattern has entries. The
    /// sample fits it, and its operands and the scratch stay valid and unshared until the work ends.
    pub unsafe fn launch<T: Element>(
        &self,
        stream: CUstream,
        mut sample: Sample<'_, T, Device>,
        scratch: CUdeviceptr,
    ) -> Result<()> {
        let (width, run_count) = (sample.width(), self.runs.len() as u32 - 1);
        let after_left = scratch + Copier::bytes::<T>(self.shape.rows(), width) as u64;
        // SAFETY: the runs cut a validated pattern, each copy has its own part of the scratch, and
        // the caller vouches for the rest.
        unsafe {
            let args = Args::<T> {
                left: self.copier.rows(stream, sample.left(), scratch, None)?,
                right: self.copier.rows(stream, sample.right(), after_left, None)?,
                values: sample.values_mut().as_mut_ptr() as CUdeviceptr,
                runs: self.runs.address(),
                columns: self.columns.address(),
                vectors: width.div_ceil(vector::<T>()) as u64,
                alpha: sample.alpha(),
                beta: sample.beta(),
                run_count,
            };
            self.kernel.launch(stream, [run_count.div_ceil(THREADS / RUN as u32), 1], args)
        }
    }
}
