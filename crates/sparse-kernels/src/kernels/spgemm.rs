//! The values of a product of two sparse matrices: the host side of `spgemm/stretches.cuh`.

use std::marker::PhantomData;

use sparse_format::backend::{check_vector, zeroed};
use sparse_format::{CsrPattern, Field, OperandError};
use tile_layout::{AsDense, DenseMut, DenseRef};

use crate::kernels::launch::*;

static MODULE: Module = module!("spgemm");

const THREADS: u32 = 128;
const ENTRIES_PER_LANE: usize = 8;
/// Where the rows of B that A reads are shorter than this on average, half of a warp would be idle.
const MIN_ROW_FOR_A_WARP: usize = 16;

#[repr(C)]
struct Args {
    /// The stretches, A's columns, B's offsets and columns, and C's columns.
    indices: [CUdeviceptr; 5],
    /// Of A, B and C.
    values: [CUdeviceptr; 3],
    count: u64,
}

/// The patterns of A, B and their product, on a GPU. It is not API.
#[doc(hidden)]
#[derive(Debug)]
pub struct DeviceProduct<T> {
    kernel: EntryPoint,
    lanes: usize,
    indices: [DeviceBuffer<u32>; 5],
    nnz: [usize; 3],
    element: PhantomData<T>,
}

impl<T: Field> DeviceProduct<T> {
    /// Uploads them.
    ///
    /// # Errors
    /// If their shapes do not fit, or memory runs out.
    pub fn new(cuda: &Cuda, patterns @ [a, b, c]: [&CsrPattern; 3]) -> Result<Self> {
        OperandError::check_factors(a.shape(), b.shape())?;
        OperandError::check_terms((a.shape().rows(), b.shape().cols()).into(), c.shape())?;
        let terms: usize = a.columns().iter().map(|&inner| b.row_range(inner as usize).len()).sum();
        let lanes = if terms < MIN_ROW_FOR_A_WARP * a.nnz() { 8 } else { 32 };

        let longest = lanes * ENTRIES_PER_LANE;
        let all = (0..c.shape().rows()).flat_map(|row| {
            let (own, entries) = (a.row_range(row), c.row_range(row));
            (entries.clone().step_by(longest))
                .map(move |first| [own.start, own.end, first, longest.min(entries.end - first)])
        });
        let mut stretches = zeroed::<u32>(4 * all.clone().count())?;
        stretches.iter_mut().zip(all.flatten()).for_each(|(word, own)| *word = own as u32);
        let upload = |words: &[u32]| cuda.upload_plain(words);
        Ok(Self {
            kernel: EntryPoint::load(cuda, &MODULE, &lanes.to_string(), T::DTYPE, THREADS)?,
            lanes,
            indices: [
                upload(&stretches)?,
                upload(a.columns())?,
                upload(b.offsets())?,
                upload(b.columns())?,
                upload(c.columns())?,
            ],
            nnz: patterns.map(CsrPattern::nnz),
            element: PhantomData,
        })
    }

    /// Starts to write the product's values.
    ///
    /// # Errors
    /// If a vector does not have one value for each entry, or something is on another GPU.
    pub fn run(
        &self,
        cuda: &Cuda,
        [a, b]: [DenseRef<'_, T, Device>; 2],
        product: DenseMut<'_, T, Device>,
    ) -> Result<()> {
        let values = [a, b, product.as_dense()];
        for (own, nnz) in values.iter().zip(self.nnz) {
            check_vector("values", nnz, own.layout())?;
        }
        let stream = cuda.stream_for(&[
            ("the patterns", Some(self.indices[0].space())),
            ("the values of A", Some(a.space())),
            ("the values of B", Some(b.space())),
            ("the values of the product", Some(values[2].space())),
        ])?;
        let count = self.indices[0].len() / 4;
        if count == 0 {
            return Ok(());
        }
        let args = Args {
            indices: self.indices.each_ref().map(DeviceBuffer::address),
            values: values.map(|own| own.as_ptr() as CUdeviceptr),
            count: count as u64,
        };
        let blocks = (count * self.lanes).div_ceil(THREADS as usize) as u32;
        // SAFETY: `new` checked the shapes and cut the stretches, the lengths and devices were checked
        // above, and the product is borrowed exclusively.
        unsafe { self.kernel.launch(stream, [blocks, 1], args) }
    }
}
