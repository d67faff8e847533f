//! A pattern that is laid out for the sampled product on one back end.

use super::matrix::check_scratch;
use crate::backend::{Checked, Executor};
use crate::given::check_value_order;
use crate::{Dtype, Element, KernelError, Matrix, Sample, Shape};

/// A matrix's pattern, ready for sampled products such as the gradient of its values.
///
/// `sparse-cpu` calls it `CpuSampler`, and `sparse-kernels` calls it `CudaSampler`.
pub struct PackedPattern<T: Element, B: Executor> {
    device: B,
    shape: Shape,
    stored: usize,
    pattern: B::Pattern<T>,
}

/// A sample whose operands and scratch fit its pattern, which has entries.
#[allow(missing_docs)]
pub struct SampleJob<'a, 's, T: Element, B: Executor> {
    pub pattern: &'a B::Pattern<T>,
    pub sample: Sample<'s, T, B::Memory>,
    pub scratch: &'a mut B::Scratch,
}

impl<T: Element, B: Executor> PackedPattern<T, B> {
    /// Takes the pattern of `matrix`, and none of its values.
    ///
    /// # Errors
    /// If `T` is not a float of 16 bits or more, or there is not enough memory. Also if the array
    /// that made the matrix had as many values in another order, so that a sample could pass for it.
    pub fn new(device: &B, matrix: &Matrix<T>) -> Result<Self, B::Error> {
        if !Dtype::FLOATS.contains(&T::DTYPE) {
            return Err(KernelError::NoSampler { dtype: T::DTYPE }.into());
        }
        check_value_order(matrix)?;
        let (pattern, stored) = (device.pack_pattern(matrix)?, matrix.values().len());
        Ok(Self { device: device.clone(), shape: matrix.shape(), stored, pattern })
    }

    /// Working memory for operands of up to this many columns.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn scratch(&self, width: usize) -> Result<B::Scratch, B::Error> {
        self.device.scratch(self.scratch_bytes(width))
    }

    /// Whether `scratch` is on this device, and large enough for operands of this width.
    pub fn fits(&self, scratch: &B::Scratch, width: usize) -> bool {
        check_scratch(&self.device, scratch, width, self.scratch_bytes(width)).is_ok()
    }

    /// Computes the values in the matrix's own order, or on CUDA starts to. The parts of edge blocks
    /// that lie outside the matrix become zero. It allocates nothing, so a graph can capture it.
    ///
    /// # Errors
    /// Before anything is written: if the operands do not fit the matrix, something is on another
    /// device, or the scratch is too small. Otherwise, if the driver refuses a launch.
    pub fn sample(
        &self,
        sample: Sample<'_, T, B::Memory>,
        scratch: &mut B::Scratch,
    ) -> Result<(), B::Error> {
        sample.check(self.shape, self.stored)?;
        check_scratch(&self.device, scratch, sample.width(), self.scratch_bytes(sample.width()))?;
        if self.stored == 0 {
            return Ok(());
        }
        self.device.run_sample(Checked(SampleJob { pattern: &self.pattern, sample, scratch }))
    }

    fn scratch_bytes(&self, width: usize) -> usize {
        if self.stored == 0 { 0 } else { B::pattern_scratch_bytes(&self.pattern, width) }
    }
}

impl<T: Element, B: Executor> std::fmt::Debug for PackedPattern<T, B> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "PackedPattern({} of {} on {:?})", self.shape, T::DTYPE, self.device)
    }
}
