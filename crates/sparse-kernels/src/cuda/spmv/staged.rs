//! The host side of `spmm/staged.cuh`.

use cust::sys::CUdeviceptr;
use sparse_format::{Csr, Element};

use super::feed::{Feed, Output};
use crate::Kernel;
use crate::cuda::launch::EntryPoint;
use crate::cuda::{Cuda, DeviceBuffer, Launch, Prepared, Result};
use crate::packing::panels::{Panels, SHARED_BYTES};
use crate::unstructured::rows::{FAMILY, Rows};

const THREADS: u32 = 512;
const LANES: u32 = 32;

#[repr(C)]
struct Args<T: Element> {
    output: Output<T>,
    x: Rows,
    panel_offsets: CUdeviceptr,
    x_rows: CUdeviceptr,
    list_offsets: CUdeviceptr,
    lists: CUdeviceptr,
    rows: u32,
}

#[derive(Debug)]
pub(crate) struct Staged {
    entry_point: EntryPoint,
    panel_offsets: DeviceBuffer<u32>,
    x_rows: DeviceBuffer<u32>,
    list_offsets: DeviceBuffer<u64>,
    lists: DeviceBuffer<u8>,
    rows: u32,
    feed: Feed,
}

impl Staged {
    pub fn new<T: Element>(cuda: &Cuda, csr: &Csr<T>) -> Result<Self> {
        let entry_point = EntryPoint::load(cuda, &FAMILY, "staged", T::DTYPE, THREADS)?;
        let panels = Panels::new(csr);
        Ok(Self {
            entry_point: entry_point.with_shared_memory(SHARED_BYTES as u32)?,
            panel_offsets: cuda.upload_plain(&panels.panel_offsets)?,
            x_rows: cuda.upload_plain(&panels.x_rows)?,
            list_offsets: cuda.upload_plain(&panels.list_offsets)?,
            lists: cuda.upload_plain(&panels.lists)?,
            rows: csr.shape().rows() as u32,
            feed: Feed::new::<T>(cuda, csr.shape().cols(), LANES as usize, 0)?,
        })
    }
}

impl<T: Element> Prepared<T> for Staged {
    fn bytes(&self, _: Kernel) -> usize {
        let offsets = self.panel_offsets.bytes() + self.list_offsets.bytes();
        offsets + self.x_rows.bytes() + self.lists.bytes()
    }

    fn scratch_bytes(&self, width: usize) -> usize {
        self.feed.scratch_bytes::<T>(width)
    }

    unsafe fn launch(&self, _: Kernel, launch: &Launch<'_, T>) -> Result<()> {
        let args = |output, x| Args::<T> {
            output,
            x,
            panel_offsets: self.panel_offsets.address(),
            x_rows: self.x_rows.address(),
            list_offsets: self.list_offsets.address(),
            lists: self.lists.address(),
            rows: self.rows,
        };
        let panels = self.panel_offsets.len() as u32 - 1;
        // SAFETY: `Panels::new` laid out a validated matrix, and our caller vouches for the launch.
        unsafe {
            self.feed.run(launch, |output, x, _| {
                let grid = [panels, output.vectors.div_ceil(LANES)];
                self.entry_point.launch(
                    launch.stream,
                    grid,
                    args(output, x.expect("any width is copied")),
                )
            })
        }
    }
}
