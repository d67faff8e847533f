//! Pieces: the columns of a block that a kernel takes at once, and the order of their elements.

use bytemuck::{Pod, Zeroable};
use tile_layout::{Axis, Placement, StorageLevels};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PieceOrder {
    Rows,
    Columns,
    /// 8 x 8 matrices, so that `ldmatrix` reads 512 adjacent bytes for 16 rows and 16 columns.
    Fragments,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct PieceLayout {
    pub block: usize,
    pub depth: usize,
    pub order: PieceOrder,
}

/// Where a piece comes from. Mirrors the type in `blocks/repack.cuh`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Source {
    pub first_value: u32,
    /// How many of its columns lie inside the matrix.
    pub inside: u32,
}

impl Source {
    pub const ZEROS: Self = Self { first_value: 0, inside: 0 };
}

/// Where an element of a group of pieces comes from. Mirrors the type in `blocks/repack.cuh`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Place {
    pub piece: u16,
    pub offset: u16,
}

impl PieceLayout {
    /// A piece, with rows `M` and columns `K`.
    pub fn placement(self) -> Placement {
        let (m, k) = (Axis::M, Axis::K);
        let partitioning = match self.order {
            PieceOrder::Rows => StorageLevels::new(&[]).grid(&[k, m]),
            PieceOrder::Columns => StorageLevels::new(&[]).grid(&[m, k]),
            PieceOrder::Fragments => {
                StorageLevels::new(&[(k, 8), (m, 8)]).tile(&[(k, 2)]).grid(&[m, k])
            }
        };
        (partitioning.and_then(|piece| piece.over(&[(m, self.block), (k, self.depth)])))
            .expect("each order names both axes, and pieces are small")
    }

    /// For each element of a packed piece, its distance from the piece's first in a row-major block.
    pub fn offsets_in_block(self) -> Vec<u16> {
        let placement = self.placement();
        let offset_in_block = |packed| {
            let at = placement.coordinate(packed).expect("pieces are whole tiles");
            (at[0] * self.block + at[1]) as u16
        };
        (0..placement.len()).map(offset_in_block).collect()
    }

    /// The piece of the `block`th stored block that starts at column `col` of `cols`.
    pub fn source(self, block: usize, col: usize, cols: usize) -> Source {
        Source {
            first_value: (block * self.block * self.block + col % self.block) as u32,
            inside: self.depth.min(cols - col) as u32,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fragments_are_what_ldmatrix_hands_to_mma() {
        let layout = PieceLayout { block: 64, depth: 32, order: PieceOrder::Fragments };
        assert_eq!(layout.placement().partitioning().to_string(), "[K8 M8 K2 | M K]");
        for (packed, offset) in layout.offsets_in_block().into_iter().enumerate() {
            let (step, pair, lane) = (packed / 1024, packed / 256 % 4, packed / 8 % 32);
            let row = 16 * pair + lane / 16 * 8 + lane % 8;
            let col = 16 * step + (lane & 8) + packed % 8;
            assert_eq!(usize::from(offset), row * 64 + col);
        }
    }
}
