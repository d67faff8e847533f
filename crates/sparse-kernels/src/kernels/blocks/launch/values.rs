//! The host side of `blocks/repack.cuh`.

use super::MODULE;
use crate::kernels::blocks::pack::pieces::{PieceLayout, Place, Source};
use crate::kernels::launch::*;

const THREADS: u32 = 256;

#[repr(C)]
struct Args {
    values: CUdeviceptr,
    pieces: CUdeviceptr,
    sources: CUdeviceptr,
    order: CUdeviceptr,
    count: u32,
    block_size: u32,
    group_pieces: u32,
    group_elements: u32,
}

/// Values as a kernel reads them. They are unwritten until the first [`replace`](Values::replace).
pub(super) struct PackedValues<T> {
    pub packed: DeviceBuffer<T>,
    sources: DeviceBuffer<Source>,
    order: DeviceBuffer<Place>,
    block_size: u32,
    group_pieces: u32,
    repack: EntryPoint,
}

impl<T: Element> PackedValues<T> {
    /// `count` values, in the matrix's own order.
    pub fn plain(cuda: &Cuda, count: usize) -> Result<Self> {
        Ok(Self {
            packed: DeviceBuffer::allocate(cuda, count)?,
            sources: cuda.upload_plain(&[])?,
            order: cuda.upload_plain(&[])?,
            block_size: 0,
            group_pieces: 0,
            repack: EntryPoint::load(cuda, &MODULE, "repack", T::DTYPE, THREADS)?,
        })
    }

    pub fn in_pieces(cuda: &Cuda, layout: PieceLayout, sources: &[Source]) -> Result<Self> {
        let offsets = layout.offsets_in_block().into_iter();
        let order: Vec<_> = offsets.map(|offset| Place { piece: 0, offset }).collect();
        Self::in_groups(cuda, layout.block, 1, &order, sources)
    }

    /// Each `group_pieces` of the sources lie interleaved as `order` says.
    pub fn in_groups(
        cuda: &Cuda,
        block: usize,
        group_pieces: usize,
        order: &[Place],
        sources: &[Source],
    ) -> Result<Self> {
        Ok(Self {
            sources: cuda.upload_plain(sources)?,
            order: cuda.upload_plain(order)?,
            block_size: block as u32,
            group_pieces: group_pieces as u32,
            ..Self::plain(cuda, sources.len() / group_pieces * order.len())?
        })
    }
}

impl<T: Element> Values for PackedValues<T> {
    unsafe fn replace(&self, stream: CUstream, values: CUdeviceptr) -> Result<()> {
        if self.packed.is_empty() {
            return Ok(());
        }
        let count = self.packed.len() as u32;
        let args = Args {
            values,
            pieces: self.packed.address(),
            sources: self.sources.address(),
            order: self.order.address(),
            count,
            block_size: self.block_size,
            group_pieces: self.group_pieces,
            group_elements: self.order.len() as u32,
        };
        // SAFETY: each source lies in a block of the matrix, whose values the caller vouches for.
        unsafe { self.repack.launch(stream, [count.div_ceil(THREADS), 1], args) }
    }
}

#[cfg(test)]
mod tests {
    use tile_layout::{Axis, StorageLevels, repack};

    use super::*;
    use crate::kernels::blocks::geometry::Tiling;

    #[test]
    fn the_device_packs_pieces_as_their_partitioning_says() {
        let (cuda, m, k) = (Cuda::new(0).unwrap(), Axis::M, Axis::K);
        let tilings = [4, 8, 16, 32, 64].map(|block| [2, 4].map(|size| Tiling::new(size, block)));
        for layout in tilings.as_flattened().iter().map(|tiling| tiling.piece_layout()) {
            // The last piece of the second block, whose last column lies outside the matrix.
            let PieceLayout { block, depth, .. } = layout;
            let source = layout.source(1, block - depth, block - 1);
            let all: Vec<_> = (1..=2 * block * block).map(|value| value as f32).collect();
            let values = PackedValues::<f32>::in_pieces(&cuda, layout, &[source]).unwrap();
            let uploaded = cuda.upload(&all).unwrap();
            // SAFETY: the upload left the context current, and holds both blocks.
            unsafe { values.replace(cuda.raw_stream(), uploaded.address()) }.unwrap();

            let rows = all[block * block..].chunks(block);
            let piece: Vec<_> =
                rows.flat_map(|row| [&row[block - depth..block - 1], &[0.0]].concat()).collect();
            let row_major = StorageLevels::new(&[]).grid(&[k, m]).unwrap();
            let row_major = row_major.over(&[(m, block), (k, depth)]).unwrap();
            let mut expected = vec![0.0; piece.len()];
            repack(&piece, &row_major, &mut expected, &layout.placement(), f32::NAN).unwrap();
            assert_eq!(cuda.download(&values.packed).unwrap(), expected, "{layout:?}");
        }
    }
}
