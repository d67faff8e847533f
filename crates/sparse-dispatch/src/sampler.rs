//! The sampled product, planned once for a pattern.

use sparse_format::{Element, Sample};

use crate::backend::PreparedSampler;
use crate::workspace::Spares;
use crate::{Backend, Cpu, IntoMatrix, Result, Workspace};

/// Evaluates a dense product only where a matrix has entries (SDDMM), as the gradient of its values
/// needs. Like a [`Plan`](crate::Plan), it runs through `&self` and gives the same bits every time.
///
/// ```
/// use sparse_dispatch::{Coo, Cpu, Sample, Sampler};
///
/// let a = Coo::from_triplets((2, 2), [(0, 1, 0.0), (1, 0, 0.0)])?;
/// let mut values = [0.0; 2];
/// Sampler::new(&Cpu::new(), a)?.sample(Sample::new(&[1.0, 2.0], &[10.0, 30.0], &mut values))?;
/// assert_eq!(values, [30.0, 20.0]);
/// # Ok::<(), sparse_dispatch::Error>(())
/// ```
pub struct Sampler<T: Element, B: Backend = Cpu> {
    prepared: B::Sampler<T>,
    spares: Spares<B>,
}

impl<T: Element, B: Backend> Sampler<T, B> {
    /// Prepares for the matrix's pattern. Its values are not used.
    ///
    /// # Errors
    /// If memory runs out.
    pub fn new(backend: &B, matrix: impl IntoMatrix<T>) -> Result<Self> {
        Ok(Self {
            prepared: backend.prepare_sampler(&matrix.into_matrix()?)?,
            spares: Spares::new(),
        })
    }

    /// Writes the values in the order that [`Plan::set_values`](crate::Plan::set_values) takes them.
    /// The parts of edge blocks outside the matrix get zero. On CUDA it returns once that is queued.
    ///
    /// # Errors
    /// If the operands do not fit the matrix, or the device fails.
    pub fn sample(&self, sample: Sample<'_, T, B::Space>) -> Result<()> {
        let width = sample.width();
        let mut workspace = match self.spares.take() {
            Some(spare) if self.prepared.fits(&spare.scratch[0], width) => spare,
            _ => Workspace { scratch: vec![self.prepared.scratch(width)?] },
        };
        let result = self.prepared.sample(sample, &mut workspace.scratch[0]);
        self.spares.give_back(workspace);
        result
    }
}

impl<T: Element, B: Backend> std::fmt::Debug for Sampler<T, B> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Sampler").finish_non_exhaustive()
    }
}
