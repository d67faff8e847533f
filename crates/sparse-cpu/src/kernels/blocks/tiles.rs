//! `bsr-dot`: blocks as tiles of sixteen rows in the lanes, for the instructions that take dot products.
//!
//! Suits    `i8`, and `bf16` where the processor multiplies pairs. Blocks of any size fit, but those
//!          that are no multiple of 16 are filled out to the tiles that they touch.
//! Layout   each strip lists its tiles, and each tile is whole, in the order of its steps.
//! Numerics sums in a fixed order. What fills out a tile meets X only if all of it is finite.

use std::marker::PhantomData;
use std::ops::Range;

use sparse_format::backend::{Purpose, check_padding};
use sparse_format::{CsrPattern, Element, Format, Matrix, Shape};

use crate::Cpu;
use crate::kernels::Preparation;
use crate::runtime::memory::{CACHE_LINE, extend, held, push, zeroed_huge_pages};
use crate::runtime::pool;
use crate::runtime::strips::{
    Decoded, Dense, STRIP_ROWS, Source, Strips, TILE_COLS, rows_of, split_at_offsets,
};
use crate::simd::{Isa, Stored};

const AREA: usize = STRIP_ROWS * TILE_COLS;

/// A tile's index and weights, for any type.
static BLANK: (u32, [u32; AREA]) = (0, [0; AREA]);

struct Tiles<T, D> {
    shape: Shape,
    /// The tiles start on a cache line.
    storage: Vec<T>,
    start: usize,
    /// Where each strip starts among the tiles, and where the last ends.
    strips: Vec<usize>,
    /// Where each tile lies in its strip.
    indices: Vec<u32>,
    /// The blocks' pattern and size. A dense matrix has them only if its values change.
    blocks: Option<(CsrPattern, usize)>,
    arithmetic: PhantomData<D>,
}

/// Takes blocks, or for a dense product CSR, which is blocks of one.
pub(crate) fn prepare<T: Stored<Accumulator = f32>, D: Dense>(
    cpu: &Cpu,
    matrix: &Matrix<T>,
    purpose: Purpose<'_>,
) -> Preparation {
    let (shape, (pattern, size, format)) = (
        matrix.shape(),
        match matrix {
            Matrix::Bsr(bsr) => (bsr.pattern(), bsr.block_size(), matrix.format()),
            Matrix::Csr(csr) => (csr.pattern(), 1, Format::Dense),
            other => {
                unreachable!("a kernel's format was checked, so this is no {}", other.format())
            }
        },
    );
    let (mut strips, mut indices, mut own) = (vec![0], Vec::new(), Vec::new());
    for strip in 0..shape.rows().div_ceil(STRIP_ROWS) {
        for block in blocks_of(pattern, size, rows_of(strip..strip + 1, shape.rows()))
            .flat_map(|(_, blocks)| blocks)
        {
            let cols = cols_of(pattern, size, block, shape);
            for tile in cols.start / TILE_COLS..cols.end.div_ceil(TILE_COLS) {
                if own.last() != Some(&(tile as u32)) {
                    push(&mut own, tile as u32)?;
                }
            }
        }
        own.sort_unstable();
        own.dedup();
        extend(&mut indices, own.drain(..))?;
        push(&mut strips, indices.len())?;
    }
    check_padding(format, matrix.nnz(), indices.len() * AREA, size_of::<T>())?;
    let storage = zeroed_huge_pages::<T>(indices.len() * AREA + CACHE_LINE / size_of::<T>())?;
    let start = storage.as_ptr().addr().wrapping_neg() % CACHE_LINE / size_of::<T>();
    let mut tiles = Tiles::<T, D> {
        shape,
        storage,
        start,
        strips,
        indices,
        blocks: None,
        arithmetic: PhantomData,
    };
    if format == Format::Dense && !purpose.changing_values {
        tiles.scatter(cpu, (pattern, size), matrix.values());
    } else {
        tiles.blocks = Some((pattern.try_clone()?, size));
    }
    Strips::boxed(cpu, shape, tiles, matrix.values())
}

/// The blocks of each block row that meets these rows.
fn blocks_of(
    pattern: &CsrPattern,
    size: usize,
    rows: Range<usize>,
) -> impl Iterator<Item = (usize, Range<usize>)> {
    (rows.start / size..rows.end.div_ceil(size))
        .map(|block_row| (block_row, pattern.row_range(block_row)))
}

/// The columns of a block that lie inside the matrix.
fn cols_of(pattern: &CsrPattern, size: usize, block: usize, shape: Shape) -> Range<usize> {
    let first = pattern.columns()[block] as usize * size;
    first..shape.cols().min(first + size)
}

impl<T: Stored, D: Dense> Tiles<T, D> {
    /// Takes row-major blocks. What lies outside the matrix is left out.
    fn scatter(&mut self, cpu: &Cpu, (pattern, size): (&CsrPattern, usize), values: &[T]) {
        let (shape, tiles) = (self.shape, self.storage[self.start..].as_chunks_mut::<AREA>().0);
        let threads = pool::threads_for(values.len(), cpu.threads());
        pool::for_each(threads, split_at_offsets(tiles, &self.strips), |(strip, tiles)| {
            let (rows, indices) =
                (rows_of(strip..strip + 1, shape.rows()), &self.indices[self.strips[strip]..]);
            for (block_row, blocks) in blocks_of(pattern, size, rows.clone()) {
                let (top, mut tile) = (block_row * size, 0);
                for block in blocks {
                    let cols = cols_of(pattern, size, block, shape);
                    for col in cols.clone() {
                        while (indices[tile] as usize) < col / TILE_COLS {
                            tile += 1;
                        }
                        for row in rows.start.max(top)..rows.end.min(top + size) {
                            tiles[tile][D::place(row % STRIP_ROWS, col % TILE_COLS)] =
                                values[(block * size + row - top) * size + col - cols.start];
                        }
                    }
                }
            }
        });
    }

    /// Whether a position lies in a block. A dense matrix's fill is its plan's to mask.
    fn holds(&self, row: usize, col: usize) -> bool {
        self.blocks.as_ref().is_none_or(|(pattern, size)| {
            let block = (col / size) as u32;
            row < self.shape.rows()
                && pattern.columns()[pattern.row_range(row / size)].binary_search(&block).is_ok()
        })
    }
}

#[derive(Clone, Copy)]
struct Cursor<T> {
    index: *const u32,
    weights: *const T,
}

impl<T: Stored<Accumulator = f32>, D: Dense> Source for Tiles<T, D> {
    type Weight = T;
    type Dot = D;
    type Cursor = Cursor<T>;
    const SKIPS: bool = true;

    fn bytes(&self) -> usize {
        self.indices.len() * (AREA * size_of::<T>() + size_of::<u32>())
    }

    fn held_bytes(&self) -> usize {
        let pattern = self.blocks.as_ref().map_or(0, |(pattern, _)| pattern.held_bytes());
        held(&self.storage) + held(&self.strips) + held(&self.indices) + pattern
    }

    /// A matrix without a pattern was given its values as it was made, and takes no others.
    fn write_values(&mut self, cpu: &Cpu, values: &[T]) {
        if let Some((pattern, size)) = self.blocks.take() {
            self.scatter(cpu, (&pattern, size), values);
            self.blocks = Some((pattern, size));
        }
    }

    #[inline(always)]
    fn start(&self, strip: usize) -> (Cursor<T>, usize) {
        let (first, end) = (self.strips[strip], self.strips[strip + 1]);
        let (index, weights) =
            (self.indices[first..].as_ptr(), self.storage[self.start + first * AREA..].as_ptr());
        (Cursor { index, weights }, end - first)
    }

    #[inline(always)]
    unsafe fn index(cursor: Cursor<T>, _: usize) -> usize {
        // SAFETY: each tile has an index.
        unsafe { *cursor.index as usize }
    }

    #[inline(always)]
    fn blank() -> Cursor<T> {
        Cursor { index: &raw const BLANK.0, weights: BLANK.1.as_ptr().cast() }
    }

    #[inline(always)]
    fn address(cursor: Cursor<T>) -> *const u8 {
        cursor.weights.cast()
    }

    #[inline(always)]
    unsafe fn decode<S: Isa>(simd: S, cursor: &mut Cursor<T>, step: usize) -> Decoded<S> {
        let weights = cursor.weights;
        cursor.weights = weights.wrapping_add(AREA / D::STEPS);
        cursor.index = cursor.index.wrapping_add(usize::from(step == D::STEPS - 1));
        // SAFETY: a tile has a weight for each position.
        unsafe { D::load(simd, weights) }
    }

    unsafe fn visit(
        &self,
        cursor: &mut Cursor<T>,
        (top, left): (usize, usize),
        entry: &mut dyn FnMut(usize, usize, f32),
    ) {
        // SAFETY: as above.
        for (place, weight) in unsafe { &*cursor.weights.cast::<[T; AREA]>() }.iter().enumerate() {
            let ((row, col), weight) = (D::position(place), Element::widen(*weight));
            if weight != 0.0 || self.holds(top + row, left + col) {
                entry(row, col, weight);
            }
        }
        *cursor = Cursor {
            index: cursor.index.wrapping_add(1),
            weights: cursor.weights.wrapping_add(AREA),
        };
    }
}
