//! Hands a product to a kernel for a wide X in batches of columns, so that its scratch stays small.

use crate::kernels::launch::*;

/// A batch takes more only to stay as wide as its kernel likes.
const SCRATCH_BYTES: usize = 64 << 20;
/// And more than this only if one vector of the width does.
const MAX_SCRATCH_BYTES: usize = 512 << 20;
/// Keeps a grid's height within its limit.
const MAX_VECTORS: usize = 1 << 15;

/// Mirrors the type in `common/vectors.cuh`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Output<T: Element> {
    operands: Operands<T>,
    width: u32,
    pub vectors: u32,
    is_by_rows: u32,
    is_vector: u32,
}

pub(super) struct Feed {
    copier: Copier,
    x_rows: usize,
    /// The kernel likes batches of a multiple of this many vectors.
    grain: usize,
    /// The kernel's own scratch, for each vector of the width.
    own_bytes: usize,
    /// A narrower X is never copied, and the kernel then reads it by elements if it must.
    pub least_copied_width: usize,
}

impl Feed {
    pub fn new<T: Element>(
        cuda: &Cuda,
        x_rows: usize,
        grain: usize,
        own_bytes: usize,
    ) -> Result<Self> {
        let copier = Copier::load::<T>(cuda)?;
        Ok(Self { copier, x_rows, grain, own_bytes, least_copied_width: 0 })
    }

    /// The most vectors in a batch, and the scratch for each.
    fn batch(&self, copies_x: bool) -> (usize, usize) {
        let bytes = self.own_bytes + if copies_x { self.x_rows * VECTOR_BYTES } else { 0 };
        let fitting = SCRATCH_BYTES / bytes.max(1) / self.grain * self.grain;
        let least = (MAX_SCRATCH_BYTES / bytes.max(1)).clamp(1, self.grain);
        (fitting.clamp(least, MAX_VECTORS), bytes)
    }

    pub fn scratch_bytes<T>(&self, width: usize, may_copy: bool) -> usize {
        let total = |(most, bytes): (usize, usize)| width.div_ceil(vector::<T>()).min(most) * bytes;
        total(self.batch(false))
            .max(total(self.batch(may_copy && width >= self.least_copied_width)))
    }

    /// Calls `start` with each batch's first column, its Y, and its X if that is in vectors. The kernel's
    /// own scratch comes first.
    ///
    /// # Safety
    /// As for `Prepared::launch`, with the scratch that [`scratch_bytes`](Self::scratch_bytes) asks for.
    pub unsafe fn run<T: Element>(
        &self,
        launch: &Launch<'_, T>,
        start: impl Fn(usize, Output<T>, Option<Rows>) -> Result<()>,
    ) -> Result<()> {
        let (y, total_width) = (launch.y_access(vector::<T>()), launch.x.layout().cols());
        let (is_by_rows, is_vector) = (y.is_by_rows, y.is_by_rows & y.is_vector);
        let (must_copy, may_copy) =
            (Copier::must_copy(launch.x), total_width >= self.least_copied_width);
        let batch = self.batch(must_copy && may_copy).0 * vector::<T>();
        for first in (0..total_width).step_by(batch) {
            let width = batch.min(total_width - first);
            let vectors = width.div_ceil(vector::<T>());
            let x = launch.x.block(0..self.x_rows, first..first + width);
            let x = x.expect("the product was checked against the matrix");
            let copy = launch.scratch + (vectors * self.own_bytes) as u64;
            // SAFETY: a batch starts on a vector, so it is copied only if X must be, and the scratch
            // was sized for that. Our caller vouches for the rest.
            let rows =
                || unsafe { self.copier.rows(launch.stream, x, copy, Some(launch.operands)) };
            let x = (may_copy || !must_copy).then(rows).transpose()?;
            let operands = launch.operands.skip_columns(first);
            let (width, vectors) = (width as u32, vectors as u32);
            start(first, Output { operands, width, vectors, is_by_rows, is_vector }, x)?;
        }
        Ok(())
    }
}
