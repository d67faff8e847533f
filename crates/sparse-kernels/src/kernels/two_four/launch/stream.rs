//! The host side of `two_four/stream.cuh`.

use std::sync::Arc;

use sparse_format::Shape;

use super::RawPacked;
use super::access::Access;
use crate::kernels::common::shares::Workers;
use crate::kernels::launch::*;
use crate::kernels::two_four::stream::{Stream, THREADS};

#[repr(C)]
struct Args<T: Element> {
    product: super::Args<T>,
    shares: RawShares,
}

pub(crate) struct Streamed {
    a: RawPacked,
    bytes: usize,
    _owner: Arc<dyn Values>,
    stream: Stream,
    workers: Workers,
    x_by_rows: EntryPoint,
    x_by_cols: EntryPoint,
}

impl Streamed {
    /// For a matrix of `W` and an X of `T`. The matrix is in the layout that the module's kernels read,
    /// and comes with its size and the owner of its memory.
    pub fn new<W: Element, T: Element>(
        cuda: &Cuda,
        module: &Module,
        stream: Stream,
        (a, bytes, _owner): (RawPacked, usize, Arc<dyn Values>),
    ) -> Result<Self> {
        let load = |lines| {
            load_pair::<W, T>(cuda, [module; 2], lines, THREADS)?
                .with_shared_memory(stream.shared_bytes as u32)
        };
        let (x_by_rows, x_by_cols, workers) =
            (load("rows")?, load("cols")?, stream.workers(cuda.info()));
        Ok(Self { a, bytes, _owner, stream, workers, x_by_rows, x_by_cols })
    }

    fn shape(&self) -> Shape {
        Shape::new(self.a.rows as usize, self.a.depth as usize)
    }
}

impl<T: Element> Prepared<T> for Streamed {
    fn bytes(&self) -> usize {
        self.bytes
    }

    fn scratch_bytes(&self, width: usize) -> usize {
        self.stream.partial_sums(self.shape(), width, self.workers) * size_of::<T::Accumulator>()
    }

    unsafe fn launch(&self, launch: &Launch<'_, T>) -> Result<()> {
        let shares = self.stream.shares(self.shape(), launch.y.layout().cols(), self.workers);
        let x = Access::of(launch.x);
        // Element by element, a few long columns keep more lanes busy than many short rows.
        let is_gathered = x.piece_bytes == size_of::<T>();
        let entry = if x.by_rows && !is_gathered { &self.x_by_rows } else { &self.x_by_cols };
        let args = Args {
            product: super::Args::new(launch, self.a, x),
            shares: RawShares { counters: launch.counters, slots: launch.scratch, shares },
        };
        // SAFETY: `Access` checked each alignment that `args` claims, `scratch_bytes` covers these
        // shares, and the caller vouches for the operands.
        unsafe { entry.launch(launch.stream, [shares.workers(self.workers) as u32, 1], args) }
    }
}
