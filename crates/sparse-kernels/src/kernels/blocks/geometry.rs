//! The block kernels' tiles. They mirror the kernels' own.

use tile_layout::MatrixLayout;

use super::pack::pieces::{PieceLayout, PieceOrder};
use crate::kernels::common::VECTOR_BYTES;

/// Of `blocks/narrow.cuh`, and for `f32` of `blocks/narrow_single.cuh`.
pub mod narrow {
    /// The most columns in a slab, and the most rows in a strip.
    pub const MAX_SIDE: usize = 16;
    /// The columns of a strip that a warp has in flight.
    pub const WARP_DEPTH: usize = 64;
    /// A part takes at least this many turns, since joining parts costs a launch.
    pub const LEAST_TURNS: usize = 8;

    /// The columns of X in one pass.
    pub fn cols(element_bytes: usize) -> usize {
        if element_bytes == 2 { 16 } else { 8 }
    }

    /// The warps that fit on a multiprocessor.
    pub fn resident_warps(element_bytes: usize) -> usize {
        if element_bytes == 2 { 24 } else { 16 }
    }
}

/// Of `blocks/general.cuh`.
pub mod general {
    pub const WARPS: u32 = 4;
    /// The rows and columns of Y that a lane sums.
    pub const SIDE: usize = 4;
    /// The fewest columns of the matrix in a part, since joining parts costs a launch.
    pub const LEAST_DEPTH: usize = 512;

    /// The lanes across X. A column-major one leaves 8 along it, whose loads then fill a sector.
    pub fn col_lanes(width: usize, is_row_major: bool) -> usize {
        width.div_ceil(SIDE).min(if is_row_major { 32 } else { 4 }).next_power_of_two()
    }
}

/// The tile and the shared memory of `blocks/stage.cuh`, for the grouped kernels.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tiling {
    pub element_bytes: usize,
    pub block: usize,
    /// The columns of a block that make a piece, and the rows of X that make a slot.
    pub depth: usize,
    /// The most that a stage holds.
    pub slots: usize,
    pub pieces: usize,
    pub stages: usize,
    /// The tile of Y.
    pub block_rows: usize,
    pub cols: usize,
    pub threads: u32,
}

impl Tiling {
    /// Writing a part's sums and reading them back moves as many bytes as this many stages.
    pub const LEAST_STAGES: usize = 8;

    pub fn new(element_bytes: usize, block: usize) -> Self {
        let (depth, slots, pieces, stages, block_rows, cols, threads) = match (element_bytes, block)
        {
            (2, 4) => (4, 32, 800, 2, 128, 64, 512),
            (2, 8) => (8, 16, 112, 3, 64, 64, 512),
            (2, 16) => (16, 8, 28, 3, 32, 64, 512),
            (2, 32) => (32, 1, 2, 3, 2, 256, 256),
            (2, 64) => (32, 1, 1, 3, 1, 256, 256),
            (4, 4) => (4, 16, 224, 2, 64, 128, 512),
            (4, 8) => (8, 8, 56, 2, 32, 128, 512),
            (4, 16) => (16, 1, 2, 2, 2, 256, 128),
            (4, 32) => (16, 1, 1, 2, 1, 256, 128),
            (4, 64) => (16, 1, 1, 3, 1, 128, 128),
            other => unreachable!("the catalogue has no grouped kernel for {other:?}"),
        };
        Self { element_bytes, block, depth, slots, pieces, stages, block_rows, cols, threads }
    }

    pub fn piece_layout(self) -> PieceLayout {
        let order = match (self.element_bytes, self.block) {
            (2, 4 | 8) => PieceOrder::Rows,
            (2, _) => PieceOrder::Fragments,
            _ => PieceOrder::Columns,
        };
        PieceLayout { block: self.block, depth: self.depth, order }
    }

    /// Whether one instruction takes two pieces, so that a lone one is padded with a piece of zeros.
    pub fn pairs_pieces(self) -> bool {
        (self.element_bytes, self.block) == (2, 4)
    }

    pub fn blocks_per_multiprocessor(self) -> usize {
        if self.threads == 512 { 1 } else { 2 }
    }

    /// Where a directory's slots start, after each block row's range of pieces.
    pub fn directory_slots(self) -> usize {
        self.block_rows * size_of::<[u16; 2]>()
    }

    pub fn directory_bytes(self) -> usize {
        (self.directory_slots() + self.pieces).next_multiple_of(VECTOR_BYTES)
    }

    /// The elements of X that one copy moves.
    pub fn run(self, x: MatrixLayout) -> usize {
        let vector = VECTOR_BYTES / self.element_bytes;
        if x == MatrixLayout::RowMajor { vector } else { vector.min(self.depth) }
    }

    pub fn shared_bytes(self, x: MatrixLayout) -> usize {
        let rows = self.slots * self.depth;
        let zero_rows = if self.pairs_pieces() { 2 * self.depth } else { 0 };
        let (lines, length) = match x {
            MatrixLayout::RowMajor => (rows + zero_rows, self.cols),
            MatrixLayout::ColMajor => (self.cols, rows),
        };
        let x_bytes = lines * (length * self.element_bytes + VECTOR_BYTES);
        let piece_bytes = self.pieces * self.block * self.depth * self.element_bytes;
        self.stages * (x_bytes + piece_bytes + self.directory_bytes())
    }
}
