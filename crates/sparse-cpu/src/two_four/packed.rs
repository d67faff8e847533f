//! The weights as every kernel reads them: strips of 8 rows, each a run of tiles of 32 columns.
//!
//! With `K` counting a row's kept values, the tiles' values together are `[K4 M8 K4 | K M]`. Padding is
//! a zero weight at a position past the last column, where the kernels' copies of X are zero too.

use sparse_format::{Dtype, Shape, TwoFour};

use crate::memory::with_huge_pages;
use crate::simd::{LANES, Stored};
use crate::{CpuError, pool};

pub(crate) const STRIP_ROWS: usize = LANES;
pub(crate) const TILE_COLS: usize = 32;
/// Each comes from two groups of four columns.
pub(crate) const QUADS: usize = TILE_COLS / 8;

/// Four consecutive kept values of one row.
pub(crate) type Quad<T> = [T; 4];

#[derive(Clone, Copy)]
#[repr(C, align(32))]
pub(crate) struct Tile<T> {
    /// Each row's word of [`Indices`](sparse_format::Indices), two bits a value, at [`lane_of`] it.
    /// For 8-bit types the word is [`by_slot`].
    pub positions: [u32; STRIP_ROWS],
    pub quads: [[Quad<T>; STRIP_ROWS]; QUADS],
}

/// Where a row ends up when a strip's quads are transposed without crossing 128-bit halves.
#[inline(always)]
pub(crate) const fn lane_of<T: Stored>(row: usize) -> usize {
    match T::DTYPE {
        Dtype::I8 | Dtype::E4m3 => row,
        Dtype::Bf16 => row % 2 + row / 4 * 2 + row / 2 % 2 * 4,
        _ => row / 2 + row % 2 * 4,
    }
}

/// Turns a word with a byte for each quad into one with a byte for each of a quad's slots.
fn by_slot(word: u32) -> u32 {
    let exchange = |word: u32, mask: u32, distance: u32| {
        let changed = (word ^ word >> distance) & mask;
        word ^ changed ^ changed << distance
    };
    exchange(exchange(word, 0x00CC_00CC, 6), 0x0000_F0F0, 12)
}

pub(crate) struct Packed<T> {
    shape: Shape,
    tiles: Vec<Tile<T>>,
}

impl<T: Stored> Packed<T> {
    pub fn new(matrix: &TwoFour<T>, threads: usize) -> Result<Self, CpuError> {
        let shape = matrix.shape();
        let indices = matrix.masks().to_indices()?;
        let strip_len = indices.words_per_row();
        let len = shape.rows().div_ceil(STRIP_ROWS) * strip_len;
        let mut tiles = with_huge_pages(len)?;
        for_each_tile(&mut tiles.spare_capacity_mut()[..len], shape, threads, |tile, row, col| {
            let mut positions = [0; STRIP_ROWS];
            for (offset, row) in (row..shape.rows()).take(STRIP_ROWS).enumerate() {
                let word = indices.words()[row * strip_len + col / TILE_COLS];
                positions[lane_of::<T>(offset)] =
                    if size_of::<T>() == 1 { by_slot(word) } else { word };
            }
            tile.write(Tile { positions, quads: quads_at(matrix.values(), shape, row, col) });
        });
        // SAFETY: `for_each_tile` has just visited, and so written, each of these tiles.
        unsafe { tiles.set_len(len) };
        Ok(Self { shape, tiles })
    }

    /// Takes values in the order of [`TwoFour::values`].
    pub fn set_values(&mut self, values: &[T], threads: usize) {
        let shape = self.shape;
        for_each_tile(&mut self.tiles, shape, threads, |tile, row, col| {
            tile.quads = quads_at(values, shape, row, col);
        });
    }

    pub fn tiles(&self) -> &[Tile<T>] {
        &self.tiles
    }

    /// How many threads, up to `most`, a product of this width deserves, if each needs `least_cost`
    /// meetings of a tile and a column. Decoding a tile costs about what one more column does.
    pub fn threads(&self, width: usize, least_cost: usize, most: usize) -> usize {
        (self.tiles.len().saturating_mul(width.saturating_add(1)) / least_cost).clamp(1, most)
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

    /// The rows of a strip that are not padding.
    pub fn rows_in(&self, strip: usize) -> usize {
        (self.shape.rows() - strip * STRIP_ROWS).min(STRIP_ROWS)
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

        let packed = Packed::new(&matrix, 2).unwrap();
        let found = packed.tiles().iter().flat_map(|tile| tile.quads).flatten().flatten();
        assert_eq!(found.collect::<Vec<_>>(), expected);
    }
}
