//! The host side of `csr/staged.cuh`.

use super::MODULE;
use super::feed::{Feed, Output};
use crate::kernels::csr::geometry::PANEL_ROWS;
use crate::kernels::csr::pack::panels::{Panels, SHARED_BYTES};
use crate::kernels::launch::*;

const THREADS: u32 = 512;
const LANES: u32 = 32;

#[repr(C)]
struct Args<T: Element> {
    output: Output<T>,
    x: Rows,
    matrix: Matrix,
}

/// The rest of `Args`, which no product changes.
#[derive(Clone, Copy)]
#[repr(C)]
struct Matrix {
    panel_offsets: CUdeviceptr,
    x_rows: CUdeviceptr,
    list_offsets: CUdeviceptr,
    lists: CUdeviceptr,
    rows: u32,
}

pub(super) struct Staged {
    entry_point: EntryPoint,
    matrix: Matrix,
    arrays: Uploads,
    feed: Feed,
}

impl Staged {
    pub fn pack<T: Element>(
        cuda: &Cuda,
        csr: &Csr<T>,
        changing_values: bool,
    ) -> Result<Box<Layout<T>>> {
        let entry_point = EntryPoint::load(cuda, &MODULE, "staged", T::DTYPE, THREADS)?;
        let (panels, mut arrays) = (Panels::new(csr), Uploads::new(cuda));
        let own = Self {
            entry_point: entry_point.with_shared_memory(SHARED_BYTES as u32)?,
            matrix: Matrix {
                panel_offsets: arrays.add(&panels.panel_offsets)?,
                x_rows: arrays.add(&panels.x_rows)?,
                list_offsets: arrays.add(&panels.list_offsets)?,
                lists: arrays.add(&panels.lists)?,
                rows: csr.shape().rows() as u32,
            },
            arrays,
            feed: Feed::new::<T>(cuda, csr.shape().cols(), LANES as usize, 0)?,
        };
        // The lists mix values with places, so it takes an array to find them again.
        let mut slots = Vec::new();
        if changing_values {
            let len = panels.lists.len() / size_of::<T::Accumulator>();
            let pairs = cuda.upload_plain(&panels.value_pairs::<T::Accumulator>())?;
            slots.push(SlotArray::at::<T::Accumulator>(own.matrix.lists, len).in_pairs(pairs));
        }
        Ok(Layout::single(slots, own))
    }
}

impl<T: Element> Prepared<T> for Staged {
    fn bytes(&self) -> usize {
        self.arrays.bytes()
    }

    fn scratch_bytes(&self, width: usize) -> usize {
        self.feed.scratch_bytes::<T>(width, true)
    }

    fn scratch_bytes_in_place(&self, width: usize) -> usize {
        self.feed.scratch_bytes::<T>(width, false)
    }

    unsafe fn launch(&self, launch: &Launch<'_, T>) -> Result<()> {
        let (matrix, panels) = (self.matrix, self.matrix.rows.div_ceil(PANEL_ROWS as u32));
        // SAFETY: `Panels::new` laid out a validated matrix, and our caller vouches for the launch.
        unsafe {
            self.feed.run(launch, |_, output, x| {
                let grid = [panels, output.vectors.div_ceil(LANES)];
                let args = Args { output, x: x.expect("any width is copied"), matrix };
                self.entry_point.launch(launch.stream, grid, args)
            })
        }
    }
}
