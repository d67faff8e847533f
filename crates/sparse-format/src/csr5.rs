//! CSR5, after Liu and Vinter (2015).

use crate::memory::{copied, reserve, zeroed};
use crate::{Csr, CsrPattern, Element, FormatError, Shape};

/// A matrix whose entries are cut into tiles of equal size, whatever the rows.
///
/// A tile is `width` lanes of `depth` consecutive entries each, and is stored transposed: entry
/// `step` of `lane` lies at `(tile * depth + step) * width + lane`. The entries after the last whole
/// tile are the tail, and stay in CSR order. Nothing is padded.
///
/// A *segment* is the part of one row that lies in one tile. The descriptors say where segments
/// start and which rows they belong to; those of a lane are at `tile * width + lane`. A tile's first
/// segment may continue a row, and an empty row has no segment.
#[derive(Clone, Debug, PartialEq)]
pub struct Csr5<T> {
    shape: Shape,
    width: usize,
    depth: usize,
    offsets: Vec<u32>,
    columns: Vec<u32>,
    values: Vec<T>,
    tile_rows: Vec<u32>,
    bit_flags: Vec<u32>,
    y_offsets: Vec<u16>,
    segment_offsets: Vec<u8>,
    empty_starts: Vec<u32>,
    empty_offsets: Vec<u32>,
}

const MAX_WIDTH: usize = 64;
const MAX_DEPTH: usize = u32::BITS as usize;

impl<T: Element> Csr5<T> {
    /// Converts. Tiles of 4 x 16 suit AVX2, and 32 x 4 to 32 x 32 a GPU.
    ///
    /// # Errors
    /// Unless `width` is from 1 to 64 and `depth` from 1 to 32.
    pub fn from_csr(csr: &Csr<T>, width: usize, depth: usize) -> Result<Self, FormatError> {
        if !(1..=MAX_WIDTH).contains(&width) || !(1..=MAX_DEPTH).contains(&depth) {
            return Err(FormatError::TileSize { width, depth });
        }
        let pattern = csr.pattern();
        let tiles = csr.nnz() / (width * depth);
        let mut matrix = Self {
            shape: csr.shape(),
            width,
            depth,
            offsets: copied(pattern.offsets())?,
            columns: transpose_tiles(pattern.columns(), width, depth)?,
            values: transpose_tiles(csr.values(), width, depth)?,
            tile_rows: zeroed(tiles + 1)?,
            bit_flags: zeroed(tiles * width)?,
            y_offsets: zeroed(tiles * width)?,
            segment_offsets: zeroed(tiles * width)?,
            empty_starts: zeroed(tiles + 1)?,
            empty_offsets: Vec::new(),
        };
        matrix.find_segments()?;
        matrix.count_segments();
        Ok(matrix)
    }

    /// Fills in the tiles' rows, the flags and the empty-row offsets.
    fn find_segments(&mut self) -> Result<(), FormatError> {
        let (size, rows, tiles) = (self.width * self.depth, self.shape.rows(), self.tile_count());
        // Each entry's lane and bit, to spare a division for every row.
        let places: Vec<_> =
            (0..size).map(|at| (at / self.depth, 1 << (at % self.depth))).collect();
        let mut row = 0;
        for tile in 0..=tiles {
            let start = tile * size;
            while row < rows && self.offsets[row + 1] as usize <= start {
                row += 1;
            }
            self.tile_rows[tile] = row as u32;
            self.empty_starts[tile] = self.empty_offsets.len() as u32;
            if tile == tiles {
                break;
            }
            let flags = &mut self.bit_flags[tile * self.width..][..self.width];
            flags[0] = 1;
            let (first, mut skips_rows) = (row, false);
            while (self.offsets[row + 1] as usize) < start + size {
                row += 1;
                let (lane, bit) = places[self.offsets[row] as usize - start];
                skips_rows |= flags[lane] & bit != 0;
                flags[lane] |= bit;
            }
            if skips_rows {
                let filled = (first..=row).filter(|&row| self.offsets[row] < self.offsets[row + 1]);
                reserve(&mut self.empty_offsets, size)?;
                self.empty_offsets.extend(filled.map(|row| (row - first) as u32));
            }
        }
        Ok(())
    }

    /// Derives the y offsets and segment offsets from the flags.
    fn count_segments(&mut self) {
        let counts = (self.y_offsets.chunks_exact_mut(self.width))
            .zip(self.segment_offsets.chunks_exact_mut(self.width));
        for (flags, (y_offsets, segment_offsets)) in self.bit_flags.chunks(self.width).zip(counts) {
            for lane in 1..self.width {
                y_offsets[lane] = y_offsets[lane - 1] + flags[lane - 1].count_ones() as u16;
            }
            for lane in (1..self.width).rev().filter(|&lane| flags[lane] == 0) {
                segment_offsets[lane - 1] = segment_offsets[lane] + 1;
            }
        }
    }

    /// Converts back.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn to_csr(&self) -> Result<Csr<T>, FormatError> {
        let offsets = copied(&self.offsets)?;
        let columns = transpose_tiles(&self.columns, self.depth, self.width)?;
        let values = transpose_tiles(&self.values, self.depth, self.width)?;
        Ok(Csr::from_canonical(CsrPattern::new(self.shape, offsets, columns), values))
    }

    /// The dimensions.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The number of entries.
    pub fn nnz(&self) -> usize {
        self.values.len()
    }

    /// The number of lanes in a tile.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The number of entries in a lane.
    pub fn depth(&self) -> usize {
        self.depth
    }

    /// The number of whole tiles. The tail starts at entry `tile_count * width * depth`.
    pub fn tile_count(&self) -> usize {
        self.tile_rows.len() - 1
    }

    /// CSR's row offsets, which locate the rows of the tail, and show which rows are empty.
    pub fn offsets(&self) -> &[u32] {
        &self.offsets
    }

    /// Each entry's column: the tiles, then the tail.
    pub fn columns(&self) -> &[u32] {
        &self.columns
    }

    /// Each entry's value: the tiles, then the tail.
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// The tile pointers: the row of each tile's first entry, and then that of the tail's, or the
    /// number of rows if there is no tail.
    pub fn tile_rows(&self) -> &[u32] {
        &self.tile_rows
    }

    /// For each lane, bit `step` is set if that entry starts a segment. A tile's first entry does.
    pub fn bit_flags(&self) -> &[u32] {
        &self.bit_flags
    }

    /// For each lane, the number of segments that start in its tile's earlier lanes.
    pub fn y_offsets(&self) -> &[u16] {
        &self.y_offsets
    }

    /// For each lane, how many lanes directly after it in its tile start no segment.
    pub fn segment_offsets(&self) -> &[u8] {
        &self.segment_offsets
    }

    /// Where each tile's [`empty_offsets`](Self::empty_offsets) start, and then where the last end.
    pub fn empty_starts(&self) -> &[u32] {
        &self.empty_starts
    }

    /// For each segment of a tile that has an empty row between two of its segments, the segment's
    /// row less the tile's. Other tiles list nothing, since their segments' rows are consecutive.
    pub fn empty_offsets(&self) -> &[u32] {
        &self.empty_offsets
    }
}

/// Transposes each whole row-major `height x length` tile, and copies what is left.
fn transpose_tiles<E: bytemuck::Pod>(
    items: &[E],
    height: usize,
    length: usize,
) -> Result<Vec<E>, FormatError> {
    let mut moved = zeroed(items.len())?;
    let sources: Vec<_> =
        (0..height * length).map(|to| to % height * length + to / height).collect();
    let (mut targets, tiles) =
        (moved.chunks_exact_mut(sources.len()), items.chunks_exact(sources.len()));
    let tail = tiles.remainder();
    for (tile, target) in tiles.zip(&mut targets) {
        target.iter_mut().zip(&sources).for_each(|(item, &source)| *item = tile[source]);
    }
    targets.into_remainder().copy_from_slice(tail);
    Ok(moved)
}
