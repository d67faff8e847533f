//! The blocks as the micro-kernels read them: in stream order, and each column-major.
//!
//! With rows `M`, and a block row's stored columns `K`, a block row is `[Mb | K M]`. So one column's
//! values are a vector for the narrow kernel, and neighbours for the wide one.

use sparse_format::Bsr;

use crate::runtime::memory::{CACHE_LINE, held, push, zeroed_huge_pages};
use crate::runtime::pool;
use crate::simd::{Isa, Lanes, MAX_LANES, OCTET, Octet, Stored, on_octets};
use crate::{Cpu, CpuError};

pub(crate) struct Values<T> {
    /// The blocks start on a cache line, and a vector of zeros follows them.
    storage: Vec<T>,
    start: usize,
    len: usize,
    size: usize,
    /// The blocks that reach past the matrix's last column.
    edge_blocks: Vec<u32>,
    /// How many of their columns are inside the matrix.
    edge_width: usize,
    /// Whether it is a dense matrix, whose values came from CSR and not as blocks.
    pub are_from_csr: bool,
}

impl<T: Stored> Values<T> {
    pub fn zeros(size: usize, blocks: usize) -> Result<Self, CpuError> {
        let len = blocks * size * size;
        let storage = zeroed_huge_pages::<T>(CACHE_LINE / size_of::<T>() + len + MAX_LANES)?;
        let start = storage.as_ptr().addr().wrapping_neg() % CACHE_LINE / size_of::<T>();
        Ok(Self {
            storage,
            start,
            len,
            size,
            edge_blocks: Vec::new(),
            edge_width: 0,
            are_from_csr: true,
        })
    }

    pub fn new(cpu: &Cpu, matrix: &Bsr<T>) -> Result<Self, CpuError> {
        let (pattern, size, cols) = (matrix.pattern(), matrix.block_size(), matrix.shape().cols());
        let mut values = Self {
            edge_width: cols % size,
            are_from_csr: false,
            ..Self::zeros(size, pattern.nnz())?
        };
        (0..pattern.shape().rows())
            .filter_map(|block_row| pattern.row_range(block_row).next_back())
            .filter(|&block| pattern.columns()[block] as usize == cols / size)
            .try_for_each(|block| push(&mut values.edge_blocks, block as u32))?;
        values.set(cpu, matrix.values());
        Ok(values)
    }

    pub fn held_bytes(&self) -> usize {
        held(&self.storage) + held(&self.edge_blocks)
    }

    pub fn block_size(&self) -> usize {
        self.size
    }

    pub fn as_mut_slice(&mut self) -> &mut [T] {
        &mut self.storage[self.start..][..self.len]
    }

    pub fn as_slice(&self) -> &[T] {
        &self.storage[self.start..][..self.len]
    }

    /// The first block. A vector may be read from any value on.
    pub fn as_ptr(&self) -> *const T {
        self.storage[self.start..].as_ptr()
    }

    /// Takes row-major blocks. Columns outside the matrix become zeros, and meet zeros of the packed
    /// X. Rows outside it stay as they are, since their sums are never stored.
    pub fn set(&mut self, cpu: &Cpu, blocks: &[T]) {
        assert_eq!(blocks.len(), self.len);
        let (size, area) = (self.size, self.size * self.size);
        let packed = &mut self.storage[self.start..][..self.len];
        let threads = pool::threads_for(self.len, cpu.threads());
        let part = (self.len / area).div_ceil(threads).max(1) * area;
        pool::for_each(threads, blocks.chunks(part).zip(packed.chunks_mut(part)), |(from, to)| {
            on_octets!(cpu.level, simd => transpose_blocks(simd, size, from, to));
        });
        for &block in &self.edge_blocks {
            packed[block as usize * area..][self.edge_width * size..area].fill(T::default());
        }
    }
}

#[inline(always)]
fn transpose_blocks<T: Stored, S: Isa>(simd: S, size: usize, from: &[T], to: &mut [T]) {
    let blocks = from.chunks_exact(size * size).zip(to.chunks_exact_mut(size * size));
    if size == 4 {
        for (from, to) in from.as_chunks::<16>().0.iter().zip(to.as_chunks_mut::<16>().0) {
            *to = std::array::from_fn(|place| from[place % 4 * 4 + place / 4]);
        }
    } else if size.is_multiple_of(OCTET) {
        let tiles = size / OCTET;
        for (from, to) in blocks {
            let (from, to) = (from.as_chunks::<OCTET>().0, to.as_chunks_mut::<OCTET>().0);
            for down in 0..tiles {
                for across in 0..tiles {
                    let mut tile = Octet::<T, S>::repeat(T::load(simd, &from[0]));
                    for (row, line) in tile.as_mut().iter_mut().enumerate() {
                        *line = T::load(simd, &from[down * size + row * tiles + across]);
                    }
                    let tile = Octet::<T, S>::transpose(tile);
                    for (col, &line) in tile.as_ref().iter().enumerate() {
                        to[across * size + col * tiles + down] = T::round(simd, line);
                    }
                }
            }
        }
    } else {
        for (from, to) in blocks {
            for (col, line) in to.chunks_exact_mut(size).enumerate() {
                line.iter_mut()
                    .enumerate()
                    .for_each(|(row, value)| *value = from[row * size + col]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tile_layout::{Axis, StorageLevels, repack};

    use super::*;

    #[test]
    fn a_block_row_is_packed_as_its_partitioning_says() {
        let (m, k) = (Axis::M, Axis::K);
        for size in [1, 3, 4, 8, 12, 16, 64] {
            let given: Vec<_> = (0..3 * size * size).map(|place| place as f32).collect();
            let matrix = Bsr::new((size, 3 * size), size, vec![0, 3], vec![0, 1, 2], given.clone());
            let over = |tiles: &[(Axis, usize)]| {
                let partitioning = StorageLevels::new(tiles).grid(&[k, m]).unwrap();
                partitioning.over(&[(m, size), (k, 3 * size)]).unwrap()
            };
            let mut expected = vec![f32::NAN; given.len()];
            repack(&given, &over(&[(k, size), (m, size)]), &mut expected, &over(&[(m, size)]), 0.0)
                .unwrap();
            assert_eq!(
                Values::new(&Cpu::new(), &matrix.unwrap()).unwrap().as_slice(),
                expected,
                "{size}"
            );
        }
    }
}
