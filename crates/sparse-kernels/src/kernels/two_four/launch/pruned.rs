//! A 2:4 matrix on the GPU in its public layout, and the host side of `two_four/prune.cuh`.

use sparse_format::{FormatError, Shape, TwoFour};
use tile_layout::AsDense;

use super::MODULE;
use crate::kernels::launch::*;

const THREADS: u32 = 256;
const ROWS_PER_BLOCK: usize = 32;
const COLS_PER_WORD: usize = 32;

#[repr(C)]
struct Args {
    dense: CUdeviceptr,
    row_stride: u64,
    col_stride: u64,
    pairs: CUdeviceptr,
    masks: CUdeviceptr,
    rows: u32,
    depth: u32,
    takes_packs: bool,
}

/// A [`TwoFour`] in GPU memory, from [`Cuda::prune_two_four`]. Dropping it waits for the GPU.
///
/// To multiply by it, lay it out with [`CudaMatrix::from_device`](crate::CudaMatrix::from_device).
#[derive(Debug)]
pub struct DeviceTwoFour<T> {
    cuda: Cuda,
    shape: Shape,
    pub(crate) values: DeviceBuffer<T>,
    pub(crate) masks: DeviceBuffer<u32>,
}

impl<T: Element> DeviceTwoFour<T> {
    pub(crate) fn upload(cuda: &Cuda, matrix: &TwoFour<T>) -> Result<Self> {
        let (values, masks) =
            (cuda.upload(matrix.values())?, cuda.upload_plain(matrix.masks().words())?);
        Ok(Self { cuda: cuda.clone(), shape: matrix.shape(), values, masks })
    }

    /// The dimensions, dropped positions included.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The number of kept values, as [`TwoFour::nnz`].
    pub fn nnz(&self) -> usize {
        self.values.len()
    }

    /// Waits for earlier work, and copies the matrix to the host.
    ///
    /// # Errors
    /// If the host has too little memory, or earlier work failed.
    pub fn download(&self) -> Result<TwoFour<T>> {
        let (values, masks) =
            (self.cuda.download(&self.values)?, self.cuda.download_plain(&self.masks)?);
        Ok(TwoFour::new(self.shape, masks, values)?)
    }
}

impl Cuda {
    /// Starts pruning a matrix that is on the GPU. The result is that of [`TwoFour::prune`], bit
    /// for bit.
    ///
    /// # Errors
    /// If the columns are not a multiple of 4, the matrix is too large or on another GPU, or memory
    /// runs out.
    pub fn prune_two_four<T: Element>(
        &self,
        dense: &(impl AsDense<T, Device> + ?Sized),
    ) -> Result<DeviceTwoFour<T>> {
        let dense = dense.as_dense();
        let layout = dense.layout();
        let (rows, cols) = (layout.rows(), layout.cols());
        let shape = check_shape::<T>(Shape::new(rows, cols))?;
        self.space().check_holds("the dense matrix", dense.space())?;
        let words = cols.div_ceil(COLS_PER_WORD);
        let values = DeviceBuffer::allocate(self, rows * cols / 2)?;
        let masks = DeviceBuffer::allocate(self, rows * words)?;
        if !layout.is_empty() {
            let [row_stride, col_stride] = byte_strides(layout, size_of::<T>());
            let args = Args {
                dense: dense.as_ptr() as CUdeviceptr,
                row_stride,
                col_stride,
                pairs: values.address(),
                masks: masks.address(),
                rows: rows as u32,
                depth: cols as u32,
                takes_packs: dense.check_vector_access(4.min(16 / size_of::<T>())).is_ok(),
            };
            let kernel = EntryPoint::load(self, &MODULE, "prune", T::DTYPE, THREADS)?;
            let grid = [(rows.div_ceil(ROWS_PER_BLOCK) * words) as u32, 1];
            // SAFETY: `load` made the context current, the view vouches for its elements, and both
            // targets were just sized for its shape. `check_shape` keeps their indices in 32 bits.
            unsafe { kernel.launch(self.raw_stream(), grid, args)? };
        }
        Ok(DeviceTwoFour { cuda: self.clone(), shape, values, masks })
    }
}

/// Refuses the shapes that [`TwoFour::new`] does, which checks them before any length.
fn check_shape<T: Element>(shape: Shape) -> Result<Shape> {
    match TwoFour::<T>::new(shape, Vec::new(), Vec::new()) {
        Ok(_) | Err(FormatError::WrongLength { .. }) => Ok(shape),
        Err(error) => Err(error.into()),
    }
}
