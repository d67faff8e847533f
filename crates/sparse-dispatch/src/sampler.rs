//! The sampled product, planned once for a pattern.

use sparse_format::assembly::{Given, Order};
use sparse_format::{Element, PackedPattern, Sample, Shape};

use crate::workspace::Spares;
use crate::{Backend, Cpu, Error, IntoMatrix, Result};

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
    prepared: PackedPattern<T, B>,
    shape: Shape,
    stored: usize,
    order: Order,
    spares: Spares<B::Scratch>,
}

impl<T: Element, B: Backend> Sampler<T, B> {
    /// Prepares for the matrix's pattern. Its values are not used.
    ///
    /// # Errors
    /// If `T` is not a float of 16 bits or more, or memory runs out. Also if the values were given in
    /// another order than the sorted one and are as many, so that a sample could be mistaken for
    /// yours. Then make the sampler and its plans from [`into_matrix`](IntoMatrix::into_matrix).
    pub fn new(backend: &B, matrix: impl IntoMatrix<T>) -> Result<Self> {
        let Given { matrix, order } = matrix.into_given(false)?;
        let stored = matrix.values().len();
        check_not_in_doubt(&order, stored)?;
        let (prepared, spares) = (
            PackedPattern::new(backend, &matrix).map_err(Into::into)?,
            Spares::new(None, B::scratch_footprint),
        );
        Ok(Self { prepared, shape: matrix.shape(), stored, order, spares })
    }

    /// The shape of the matrix.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// Writes the values in the sorted order of [`Matrix::values`](crate::Matrix::values).
    /// The parts of edge blocks outside the matrix get zero. On CUDA it returns once that is queued.
    ///
    /// # Errors
    /// If the operands do not fit the matrix, or the device fails.
    pub fn sample(&self, sample: Sample<'_, T, B::Space>) -> Result<()> {
        check_not_in_doubt(&self.order, sample.values().layout().rows())?;
        let width = sample.width();
        let make = |sample: &Sample<'_, T, B::Space>| {
            sample.check(self.shape, self.stored)?;
            self.prepared.scratch(width).map_err(Into::into)
        };
        let fits = |scratch: &_| self.prepared.fits(scratch, width);
        self.spares.lend(fits, (sample, [width, 0]), make, |sample, scratch| {
            self.prepared.sample(sample, scratch).map_err(Into::into)
        })
    }
}

/// Checks that an array of this length cannot be one in the caller's own, unsorted order.
fn check_not_in_doubt(order: &Order, len: usize) -> Result<()> {
    match *order {
        Order::Unmapped { count } if count == len => Err(Error::AmbiguousSampleOrder { count }),
        Order::Packed { format, count } if count == len => {
            Err(Error::AmbiguousPackedOrder { format })
        }
        _ => Ok(()),
    }
}

impl<T: Element, B: Backend> std::fmt::Debug for Sampler<T, B> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Sampler").field("shape", &self.shape).finish_non_exhaustive()
    }
}
