//! Rows that several tiles share, and the host side of `common/sum_carries.cuh`.

use super::*;
use crate::kernels::common::pack::split_rows::SplitRows;

const THREADS: u32 = 256;
const SHORT_ROW_LANES: u32 = 8;

#[derive(Clone, Copy)]
pub struct SplitRowList {
    /// The long ones come first.
    pub split_rows: CUdeviceptr,
    pub rows: u32,
    pub long_rows: u32,
    pub carries: u32,
}

impl SplitRowList {
    pub fn upload(arrays: &mut Uploads, split: SplitRows) -> Result<Self> {
        let carries = split.carries();
        let (list, long_rows) = split.long_first();
        let (rows, long_rows) = (list.len() as u32, long_rows as u32);
        Ok(Self { split_rows: arrays.add(&list)?, rows, long_rows, carries })
    }

    /// For a kernel whose blocks each take one long row, or this many short ones.
    pub fn blocks(self, short_rows: u32) -> u32 {
        self.long_rows + (self.rows - self.long_rows).div_ceil(short_rows)
    }
}

#[repr(C)]
struct Args<T: Element> {
    operands: Operands<T>,
    split_rows: CUdeviceptr,
    carries: CUdeviceptr,
    carries_per_column: u32,
    long_rows: u32,
    rows: u32,
}

impl<T: Element> Batched<T> {
    /// Gives the scratch to the carries, and adds the launch that sums them if there are any.
    ///
    /// # Safety
    /// The rows must be the matrix's, and an earlier launch must write every carry to the scratch.
    pub unsafe fn then_sum_carries(mut self, cuda: &Cuda, split: SplitRows) -> Result<Self> {
        let list = SplitRowList::upload(&mut self.arrays, split)?;
        let SplitRowList { split_rows, rows, long_rows, carries: carries_per_column } = list;
        if rows == 0 {
            return Ok(self);
        }
        self.sums_per_column = carries_per_column;
        let kernel = EntryPoint::load(cuda, &COMMON, "sum_carries", T::DTYPE, THREADS)?;
        let args = move |Batch { operands, scratch: carries, .. }| Args {
            operands,
            split_rows,
            carries,
            carries_per_column,
            long_rows,
            rows,
        };
        // SAFETY: our caller vouches for the rows and the carries.
        Ok(unsafe { self.then(kernel, list.blocks(THREADS / SHORT_ROW_LANES), args) })
    }
}
