//! The host side of `blocks/work.cuh` and `blocks/sum_parts.cuh`.

use sparse_format::Shape;

use super::MODULE;
use crate::kernels::blocks::pack::work::{Cut, Grain, Item, WorkLists};
use crate::kernels::launch::*;

const SUM_THREADS: u32 = 256;
const MAX_GRID_HEIGHT: usize = 65_535;

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Job<T: Element> {
    operands: Operands<T>,
    parts: CUdeviceptr,
    whole_bands: CUdeviceptr,
    partial_sums: CUdeviceptr,
    part_count: u32,
    pub item_count: u32,
    band_rows: u32,
    rows: u32,
    cols: u32,
    width: u32,
}

#[repr(C)]
struct SumArgs<T: Element> {
    job: Job<T>,
    bands: CUdeviceptr,
}

/// A kernel's work lists, on the device.
pub(super) struct Work {
    items: DeviceBuffer<Item>,
    cuts: Vec<Cut>,
    band_count: usize,
    band_rows: usize,
    shape: Shape,
    sum_parts: EntryPoint,
}

impl Work {
    /// `offsets` gives the first unit of each band of `band_rows` rows, and then the end.
    pub fn new<T: Element>(
        cuda: &Cuda,
        shape: Shape,
        band_rows: usize,
        offsets: &[u32],
        grain: Grain,
    ) -> Result<Self> {
        let WorkLists { items, cuts } = WorkLists::new(offsets, grain);
        Ok(Self {
            items: cuda.upload_plain(&items)?,
            cuts,
            band_count: offsets.len() - 1,
            band_rows: band_rows.min(shape.rows()),
            shape,
            sum_parts: EntryPoint::load(cuda, &MODULE, "sum_parts", T::DTYPE, SUM_THREADS)?,
        })
    }

    pub fn bytes(&self) -> usize {
        self.band_count * size_of::<Item>()
    }

    /// The most that any product of up to `width` columns keeps.
    pub fn partial_sums(&self, width: usize) -> usize {
        let reached = self.cuts.iter().filter(|cut| cut.widths.start <= width);
        let each = reached.map(|cut| cut.parts.len() * width.min(cut.widths.end - 1));
        each.max().unwrap_or(0) * self.band_rows
    }
}

/// One product of one kernel, with the work and values that it was prepared with. Only
/// `Prepared::launch` makes one, so that contract holds for whoever is given it.
pub(super) struct Pass<'a, T: Element> {
    pub launch: &'a Launch<'a, T>,
    pub work: &'a Work,
    pub values: CUdeviceptr,
}

impl<T: Element> Pass<'_, T> {
    /// Calls `start` with a job and its number of column tiles, as often as the limit on a grid's
    /// height takes, and joins the bands that were cut.
    ///
    /// # Safety
    /// As for `Prepared::launch`, and `start` must launch a kernel that delivers every item.
    pub unsafe fn run(
        &self,
        tile_cols: usize,
        start: impl Fn(Job<T>, u32) -> Result<()>,
    ) -> Result<()> {
        let Self { launch, work, .. } = *self;
        let total_width = launch.x.layout().cols();
        let cut = work.cuts.iter().find(|cut| cut.widths.contains(&total_width));
        let Cut { parts, bands, .. } = cut.cloned().unwrap_or_default();
        let item = |index: usize| work.items.address() + (index * size_of::<Item>()) as u64;
        let batch = MAX_GRID_HEIGHT * tile_cols;
        for first in (0..total_width).step_by(batch) {
            let width = batch.min(total_width - first);
            let job = Job {
                operands: launch.operands.skip_columns(first),
                parts: item(parts.start),
                whole_bands: item(bands.len()),
                partial_sums: launch.scratch,
                part_count: parts.len() as u32,
                item_count: (parts.len() + work.band_count - bands.len()) as u32,
                band_rows: work.band_rows as u32,
                rows: work.shape.rows() as u32,
                cols: work.shape.cols() as u32,
                width: width as u32,
            };
            start(job, width.div_ceil(tile_cols) as u32)?;
            if !bands.is_empty() {
                let across = (work.band_rows * width).div_ceil(SUM_THREADS as usize);
                let args = SumArgs { job, bands: item(bands.start) };
                let grid = [across as u32, bands.len() as u32];
                // SAFETY: `start` has written the parts, for which `partial_sums` sized the scratch.
                unsafe { work.sum_parts.launch(launch.stream, grid, args) }?;
            }
        }
        Ok(())
    }
}
