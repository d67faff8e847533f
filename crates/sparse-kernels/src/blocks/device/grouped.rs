//! The host side of `blocks/grouped.cuh`.

use cust::sys::CUdeviceptr;
use sparse_format::{Bsr, Element};
use tile_layout::MatrixLayout;

use super::access::{Access, nearest_layout};
use super::job::{Job, Pass, Work};
use super::{Resident, Walker};
use crate::blocks::layout::stages::Stages;
use crate::blocks::layout::tiling::Tiling;
use crate::blocks::layout::work::Grain;
use crate::cuda::launch::{EntryPoint, Family, family};
use crate::cuda::{Cuda, DeviceBuffer, Result};

static FAMILY: Family = family!("blocks_grouped");

const STORE_RUN: usize = 4;
/// Writing a part's sums and reading them back moves as many bytes as this many stages.
const LEAST_STAGES: usize = 8;

#[repr(C)]
struct Args<T: Element> {
    job: Job<T>,
    pieces: CUdeviceptr,
    piece_offsets: CUdeviceptr,
    x_rows: CUdeviceptr,
    directories: CUdeviceptr,
    y: Access,
    x_is_vector: u32,
}

#[derive(Debug)]
pub(super) struct Grouped {
    tiling: Tiling,
    by_rows: EntryPoint,
    by_cols: EntryPoint,
    piece_offsets: DeviceBuffer<u32>,
    x_rows: DeviceBuffer<u32>,
    directories: DeviceBuffer<u8>,
}

impl Grouped {
    pub fn prepare<T: Element>(
        cuda: &Cuda,
        matrix: &Bsr<T>,
        tiling: Tiling,
        stages: &Stages,
    ) -> Result<Resident<T>> {
        let (shape, block) = (matrix.shape(), matrix.block_size());
        let load = |name, layout| {
            EntryPoint::load(cuda, &FAMILY, &format!("{block}-{name}"), T::DTYPE, tiling.threads)?
                .with_shared_memory(tiling.shared_bytes(layout) as u32)
        };
        let grain = Grain {
            resident: cuda.info().multiprocessors() * tiling.blocks_per_multiprocessor(),
            tile_cols: tiling.cols,
            least_units: LEAST_STAGES,
        };
        let band_rows = tiling.block_rows * block;
        Ok(Resident {
            walker: Box::new(Self {
                tiling,
                by_rows: load("rows", MatrixLayout::RowMajor)?,
                by_cols: load("cols", MatrixLayout::ColMajor)?,
                piece_offsets: cuda.upload_plain(&stages.piece_offsets)?,
                x_rows: cuda.upload_plain(&stages.x_rows)?,
                directories: cuda.upload_plain(&stages.directories)?,
            }),
            work: Work::new::<T>(cuda, shape, band_rows, &stages.band_offsets, grain)?,
        })
    }
}

impl<T: Element> Walker<T> for Grouped {
    fn pattern_bytes(&self) -> usize {
        self.piece_offsets.bytes() + self.x_rows.bytes() + self.directories.bytes()
    }

    unsafe fn launch(&self, pass: Pass<'_, T>) -> Result<()> {
        let Pass { launch, values: pieces, .. } = pass;
        let layout = nearest_layout(launch.x);
        let kernel = if layout == MatrixLayout::RowMajor { &self.by_rows } else { &self.by_cols };
        let x = Access::new(launch.x, layout, self.tiling.run(layout));
        let y = Access::new(launch.own_y(), nearest_layout(launch.own_y()), STORE_RUN);
        let args = |job| Args {
            job,
            pieces,
            piece_offsets: self.piece_offsets.address(),
            x_rows: self.x_rows.address(),
            directories: self.directories.address(),
            y,
            x_is_vector: x.is_vector,
        };
        // SAFETY: `Stages::new` laid out a validated matrix for this tiling, `Access::new` checked
        // the vectors, and our caller vouches for the launch.
        unsafe {
            pass.run(self.tiling.cols, |job, tiles| {
                kernel.launch(launch.stream, [job.item_count, tiles], args(job))
            })
        }
    }
}
