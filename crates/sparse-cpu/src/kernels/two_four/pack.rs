//! The weights as the float kernels read them: strips of 8 rows, each a run of tiles of 32 columns.
//!
//! With `K` counting a row's kept values, the tiles' values together are `[K4 M8 K4 | K M]`. Padding is
//! a zero weight at a position past the last column, where the kernels' copies of X are zero too.

use std::ops::Range;

use sparse_format::{Shape, TwoFour};

use super::geometry::{QUADS, STRIP_ROWS, TILE_COLS};
use crate::runtime::entries::{Entries, Room, Take};
use crate::runtime::memory::with_huge_pages;
use crate::runtime::pool;
use crate::simd::{Stored, lane_of};
use crate::{Cpu, CpuError};

/// Four consecutive kept values of one row.
pub(crate) type Quad<T> = [T; 4];

#[derive(Clone, Copy)]
#[repr(C, align(32))]
pub(crate) struct Tile<T> {
    /// Each row's word of [`Indices`](sparse_format::Indices), two bits a value, at [`lane_of`] it.
    pub positions: [u32; STRIP_ROWS],
    pub quads: [[Quad<T>; STRIP_ROWS]; QUADS],
}

pub(crate) struct Packed<T> {
    pub cpu: Cpu,
    shape: Shape,
    tiles: Vec<Tile<T>>,
}

impl<T: Stored> Packed<T> {
    pub fn new(cpu: &Cpu, matrix: &TwoFour<T>) -> Result<Self, CpuError> {
        let (shape, threads) = (matrix.shape(), cpu.threads());
        let indices = matrix.masks().to_indices()?;
        let strip_len = indices.words_per_row();
        let len = shape.rows().div_ceil(STRIP_ROWS) * strip_len;
        let mut tiles = with_huge_pages(len)?;
        for_each_tile(&mut tiles.spare_capacity_mut()[..len], shape, threads, |tile, row, col| {
            let mut positions = [0; STRIP_ROWS];
            for (offset, row) in (row..shape.rows()).take(STRIP_ROWS).enumerate() {
                let word = indices.words()[row * strip_len + col / TILE_COLS];
                positions[lane_of::<T>(offset)] = word;
            }
            tile.write(Tile { positions, quads: quads_at(matrix.values(), shape, row, col) });
        });
        // SAFETY: `for_each_tile` has just visited, and so written, each of these tiles.
        unsafe { tiles.set_len(len) };
        Ok(Self { cpu: cpu.clone(), shape, tiles })
    }

    /// Takes values in the order of [`TwoFour::values`].
    pub fn write_values(&mut self, values: &[T]) {
        let shape = self.shape;
        for_each_tile(&mut self.tiles, shape, self.cpu.threads(), |tile, row, col| {
            tile.quads = quads_at(values, shape, row, col);
        });
    }

    pub fn tiles(&self) -> &[Tile<T>] {
        &self.tiles
    }

    /// How many threads a product of this width deserves. Decoding a tile costs about what one more
    /// column does.
    pub fn threads(&self, width: usize) -> usize {
        // A tile against a column takes 5 to 8 ns, and under 3 µs is not worth handing over.
        const LEAST_COST: usize = 600;
        let cost = self.tiles.len().saturating_mul(width.saturating_add(1));
        (cost / LEAST_COST).clamp(1, self.cpu.threads())
    }

    pub fn strips(&self) -> usize {
        self.shape.rows().div_ceil(STRIP_ROWS)
    }

    /// The tiles in each strip.
    pub fn strip_len(&self) -> usize {
        self.shape.cols().div_ceil(TILE_COLS)
    }

    #[inline(always)]
    pub fn strip(&self, strip: usize) -> &[Tile<T>] {
        &self.tiles[strip * self.strip_len()..][..self.strip_len()]
    }

    /// The rows of these strips that are not padding.
    pub fn rows(&self, strips: Range<usize>) -> Range<usize> {
        strips.start * STRIP_ROWS..self.shape.rows().min(strips.end * STRIP_ROWS)
    }
}

impl<T: Stored> Entries for Packed<T> {
    fn count(&self) -> usize {
        self.shape.rows() * self.shape.cols() / 2
    }

    fn parts(&self) -> usize {
        self.strips()
    }

    fn list(&self, strip: usize, take: Take<'_>) {
        let mut room = Room::new();
        let mut batcher = room.batcher(take);
        for (tile, left) in self.strip(strip).iter().zip((0..).step_by(TILE_COLS)) {
            for (offset, row) in self.rows(strip..strip + 1).enumerate() {
                for slot in 0..TILE_COLS.min(self.shape.cols() - left) / 2 {
                    let position = tile.positions[lane_of::<T>(offset)] as usize >> (2 * slot) & 3;
                    let value = tile.quads[slot / 4][offset][slot % 4];
                    batcher.push(row, left + slot / 2 * 4 + position, value.widen());
                }
            }
        }
    }
}

/// Calls `visit` with each tile and its first row and column.
fn for_each_tile<E: Send>(
    tiles: &mut [E],
    shape: Shape,
    threads: usize,
    visit: impl Fn(&mut E, usize, usize) + Sync,
) {
    const TASK_TILES: usize = 1024;
    let strip_len = shape.cols().div_ceil(TILE_COLS);
    pool::for_each(threads, tiles.chunks_mut(TASK_TILES).enumerate(), |(task, tiles)| {
        for (tile, index) in tiles.iter_mut().zip(task * TASK_TILES..) {
            visit(tile, index / strip_len * STRIP_ROWS, index % strip_len * TILE_COLS);
        }
    });
}

#[inline]
fn quads_at<T: Stored>(
    values: &[T],
    shape: Shape,
    row: usize,
    col: usize,
) -> [[Quad<T>; STRIP_ROWS]; QUADS] {
    let row_len = shape.cols() / 2;
    let mut quads = [[Quad::default(); STRIP_ROWS]; QUADS];
    for (offset, row) in (row..shape.rows()).take(STRIP_ROWS).enumerate() {
        let rest = &values[row * row_len..][col / 2..row_len];
        let kept: [T; TILE_COLS / 2] = match rest.first_chunk() {
            Some(whole) => *whole,
            None => std::array::from_fn(|slot| rest.get(slot).copied().unwrap_or_default()),
        };
        for (rows, quad) in quads.iter_mut().zip(kept.as_chunks().0) {
            rows[offset] = *quad;
        }
    }
    quads
}

#[cfg(test)]
mod tests {
    use tile_layout::{Axis, StorageLevels, repack};

    use super::*;

    #[test]
    fn values_follow_their_partitioning() {
        let (m, k) = (Axis::M, Axis::K);
        let (rows, kept) = (19, 38);
        let values: Vec<_> = (1..=rows * kept).map(|value| value as f32).collect();
        let masks = [0x3333_3333, 0x3333_3333, 0x333].repeat(rows);
        let matrix = TwoFour::new((rows, 2 * kept), masks, values).unwrap();

        let extents = [(m, rows), (k, kept)];
        let tile = StorageLevels::new(&[(k, 4), (m, STRIP_ROWS), (k, QUADS)]);
        let tiled = tile.grid(&[k, m]).unwrap().over(&extents).unwrap();
        let row_major = StorageLevels::new(&[]).grid(&[k, m]).unwrap().over(&extents).unwrap();
        let mut expected = vec![f32::NAN; tiled.len()];
        repack(matrix.values(), &row_major, &mut expected, &tiled, 0.0).unwrap();

        let packed = Packed::new(&Cpu::new(), &matrix).unwrap();
        let found = packed.tiles().iter().flat_map(|tile| tile.quads).flatten().flatten();
        assert_eq!(found.collect::<Vec<_>>(), expected);
    }
}
