//! Whether a buffer can be read or written in aligned vectors.

use crate::{Axis, DenseRef, Geometry, Space};

/// Why a buffer cannot be accessed in vectors of a given width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum VectorMisfit {
    #[error("a vector needs a width of at least 1")]
    #[non_exhaustive]
    ZeroWidth {},
    #[error("there are {labels} labels for only {rank} dims")]
    #[non_exhaustive]
    TooManyLabels { labels: usize, rank: usize },
    #[error("adjacent elements come in runs of {run}, which vectors of {width} do not divide")]
    #[non_exhaustive]
    Run { run: usize, width: usize },
    #[error("dim {dim} has a stride of {stride}, which misaligns vectors of {width}")]
    #[non_exhaustive]
    Stride { dim: usize, stride: usize, width: usize },
    #[error("the address {address:#x} is not a multiple of the vector's {bytes} bytes")]
    #[non_exhaustive]
    Address { address: usize, bytes: usize },
    #[error("a run or a vector of {width} spans more than can be addressed")]
    #[non_exhaustive]
    Overflow { width: usize },
}

impl Geometry {
    /// Checks that `axis` divides into vectors of `width` adjacent elements, each of which starts
    /// at a multiple of its own size in bytes.
    ///
    /// `labels` names the last dims, and batch strides count too. `first` is the address of offset
    /// 0, in host or device memory, and is never read. An empty geometry passes.
    ///
    /// # Errors
    /// Names the run, stride or address that stands in the way. Allocates nothing.
    pub fn check_vector_access<T>(
        &self,
        labels: &[Axis],
        axis: Axis,
        width: usize,
        first: *const T,
    ) -> Result<(), VectorMisfit> {
        let rank = self.dims().len();
        let batch_rank = self
            .batch_rank(labels)
            .ok_or(VectorMisfit::TooManyLabels { labels: labels.len(), rank })?;
        let is_along = |dim: usize| dim >= batch_rank && labels[dim - batch_rank] == axis;
        check(self.dims(), is_along, width, first)
    }
}

impl<T, S: Space> DenseRef<'_, T, S> {
    /// Checks that each row divides into vectors of `width` adjacent elements, each of which starts
    /// at a multiple of its own size in bytes.
    ///
    /// For columns, ask the [`transposed`](Self::transposed) view. A kernel with a scalar tail asks
    /// the [`block`](Self::block) without it.
    ///
    /// # Errors
    /// Names the run, stride or address that stands in the way. Allocates nothing.
    pub fn check_vector_access(&self, width: usize) -> Result<(), VectorMisfit> {
        check(&self.layout().dims(), |dim| dim == 1, width, self.as_ptr())
    }
}

fn check<T>(
    dims: &[(usize, usize)],
    is_along: impl Fn(usize) -> bool,
    width: usize,
    first: *const T,
) -> Result<(), VectorMisfit> {
    if width == 0 {
        return Err(VectorMisfit::ZeroWidth {});
    }
    if dims.iter().any(|&(extent, _)| extent == 0) {
        return Ok(());
    }
    let overflow = VectorMisfit::Overflow { width };
    let varying = || dims.iter().copied().enumerate().filter(|&(_, (extent, _))| extent > 1);

    // An axis's later dims are its faster ones.
    let (mut run, mut slowest_in_run) = (1_usize, dims.len());
    for (dim, (extent, stride)) in varying().rev().filter(|&(dim, _)| is_along(dim)) {
        if stride != run {
            break;
        }
        (run, slowest_in_run) = (run.checked_mul(extent).ok_or(overflow)?, dim);
    }
    if !run.is_multiple_of(width) {
        return Err(VectorMisfit::Run { run, width });
    }
    for (dim, (_, stride)) in varying() {
        let is_in_run = dim >= slowest_in_run && is_along(dim);
        if !is_in_run && !stride.is_multiple_of(width) {
            return Err(VectorMisfit::Stride { dim, stride, width });
        }
    }
    let (address, bytes) = (first.addr(), width.checked_mul(size_of::<T>()).ok_or(overflow)?);
    if !address.is_multiple_of(bytes.max(1)) {
        return Err(VectorMisfit::Address { address, bytes });
    }
    Ok(())
}
