//! A 2:4 matrix in the layout that the products read, and the host side of `two_four/pack.cuh`.

use sparse_format::Shape;

use super::{MIXED_MODULE, MODULE};
use crate::kernels::launch::*;
use crate::kernels::two_four::pack;

const THREADS: usize = 128;
const VALUE_BYTES_PER_THREAD: usize = 16;
const NIBBLES_PER_WORD: usize = 8;

/// Mirrors `Packed` in `two_four/packed.cuh`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct RawPacked {
    pub values: CUdeviceptr,
    pub metadata: CUdeviceptr,
    pub rows: u32,
    pub depth: u32,
}

#[repr(C)]
struct Args {
    a: RawPacked,
    source: CUdeviceptr,
}

pub(super) struct Packed<W> {
    pub shape: Shape,
    values: DeviceBuffer<W>,
    metadata: DeviceBuffer<u32>,
    pack_values: EntryPoint,
}

impl<W: Element> Packed<W> {
    /// Starts packing a matrix that is on `cuda`'s GPU, for an X of `T`.
    pub fn new<T: Element>(cuda: &Cuda, matrix: &DeviceTwoFour<W>) -> Result<Self> {
        Self::laid_as::<W, T>(cuda, matrix)
    }

    /// The same, in the layout of a matrix of `Like`.
    pub fn laid_as<Like: Element, T: Element>(
        cuda: &Cuda,
        matrix: &DeviceTwoFour<W>,
    ) -> Result<Self> {
        assert_eq!(size_of::<Like>(), size_of::<W>());
        let pack_metadata =
            EntryPoint::load(cuda, &MODULE, "pack_metadata", T::DTYPE, THREADS as u32)?;
        let (shape, stream) = (matrix.shape(), cuda.raw_stream());
        let words = pack::metadata(shape, T::DTYPE).len() / NIBBLES_PER_WORD;
        let packed = Self {
            shape,
            values: DeviceBuffer::allocate(cuda, pack::values(shape, Like::DTYPE, T::DTYPE).len())?,
            metadata: DeviceBuffer::allocate(cuda, words)?,
            pack_values: load_pair::<Like, T>(
                cuda,
                [&MODULE, &MIXED_MODULE],
                "pack_values",
                THREADS as u32,
            )?,
        };
        // SAFETY: loading made the context current. A `DeviceTwoFour` holds the values and valid
        // masks of its shape, and waits for the GPU before it frees them.
        unsafe {
            packed.pack(&pack_metadata, stream, words, matrix.masks.address())?;
            packed.replace(stream, matrix.values.address())?;
        }
        Ok(packed)
    }

    unsafe fn pack(
        &self,
        kernel: &EntryPoint,
        stream: CUstream,
        threads: usize,
        source: CUdeviceptr,
    ) -> Result<()> {
        if threads == 0 {
            return Ok(());
        }
        let grid = [(threads / THREADS) as u32, 1];
        // SAFETY: `new` sized both targets by their layouts, and the caller vouches for `source`.
        unsafe { kernel.launch(stream, grid, Args { a: self.raw(), source }) }
    }

    pub fn bytes(&self) -> usize {
        self.values.bytes() + self.metadata.bytes()
    }

    pub fn raw(&self) -> RawPacked {
        RawPacked {
            values: self.values.address(),
            metadata: self.metadata.address(),
            rows: self.shape.rows() as u32,
            depth: self.shape.cols() as u32,
        }
    }
}

impl<W: Element> Values for Packed<W> {
    unsafe fn replace(&self, stream: CUstream, values: CUdeviceptr) -> Result<()> {
        let threads = self.values.bytes() / VALUE_BYTES_PER_THREAD;
        // SAFETY: the caller vouches for `values`.
        unsafe { self.pack(&self.pack_values, stream, threads, values) }
    }
}

#[cfg(test)]
mod tests {
    use sparse_format::{E4m3, TwoFour, bf16, f16};
    use tile_layout::{DenseLayout, DenseRef, Placement};

    use super::*;

    /// Moves each item to where `placement` says.
    fn placed<Item: Copy>(
        placement: &Placement,
        (rows, items, side): (usize, usize, usize),
        padding: Item,
        item_at: impl Fn(usize, usize) -> Item,
    ) -> Vec<Item> {
        let mut placed = vec![padding; placement.len()];
        for (row, item) in (0..rows).flat_map(|row| (0..items).map(move |item| (row, item))) {
            let coordinate = [row / 16, row / 8 % 2, row % 8, item / side, item % side];
            placed[placement.offset(&coordinate).unwrap()] = item_at(row, item);
        }
        placed
    }

    fn check<W: Element, T: Element>(rows: usize, cols: usize) {
        let mut random = fastrand::Rng::with_seed(1);
        let dense: Vec<W> =
            (0..rows * cols).map(|_| W::from_f64(200.0 * random.f64() - 100.0)).collect();
        let dense = DenseRef::new(&dense, DenseLayout::row_major(rows, cols)).unwrap();
        let matrix = TwoFour::prune(&dense).unwrap();
        let cuda = Cuda::new(0).unwrap();
        let packed =
            Packed::new::<T>(&cuda, &DeviceTwoFour::upload(&cuda, &matrix).unwrap()).unwrap();

        let side = pack::patch_items(T::DTYPE);
        let placement = pack::values(matrix.shape(), W::DTYPE, T::DTYPE);
        let value_at = |row, slot| matrix.values()[row * cols / 2 + slot];
        let expected = placed(&placement, (rows, cols / 2, side), W::default(), value_at);
        assert!(
            cuda.download(&packed.values).unwrap() == expected,
            "{} for {}",
            W::DTYPE,
            T::DTYPE
        );

        let (masks, indices) = (matrix.masks(), matrix.masks().to_indices().unwrap());
        let is_indexed = pack::uses_tensor_cores(T::DTYPE);
        let (words, padding) = if is_indexed { (indices.words(), 0x4) } else { (masks.words(), 0) };
        let nibble = |words: &[u32], at: usize| (words[at / 8] >> (at % 8 * 4)) & 0xF;
        let nibble_at = |row, group| nibble(&words[row * masks.words_per_row()..], group);
        let placement = pack::metadata(matrix.shape(), T::DTYPE);
        let found = cuda.download_plain(&packed.metadata).unwrap();
        let found: Vec<_> = (0..8 * found.len()).map(|at| nibble(&found, at)).collect();
        let expected = placed(&placement, (rows, cols / 4, side), padding, nibble_at);
        assert!(found == expected, "{} metadata", T::DTYPE);
    }

    #[test]
    fn two_four_packing_follows_the_declared_partitionings() {
        for (rows, cols) in [(1, 4), (32, 128), (75, 268), (0, 8), (3, 0)] {
            check::<f64, f64>(rows, cols);
            check::<f32, f32>(rows, cols);
            check::<f16, f16>(rows, cols);
            check::<bf16, bf16>(rows, cols);
            check::<i8, i8>(rows, cols);
            check::<E4m3, E4m3>(rows, cols);
            check::<f16, f32>(rows, cols);
            check::<i8, bf16>(rows, cols);
            check::<i8, f32>(rows, cols);
        }
    }
}
