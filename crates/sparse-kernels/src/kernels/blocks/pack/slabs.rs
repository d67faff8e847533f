//! Tells `blocks/narrow.cuh` where each block row's values lie among the pieces of the stages.

use bytemuck::{Pod, Zeroable};
use sparse_format::CsrPattern;

use super::pieces::{PieceLayout, Source};
use crate::kernels::blocks::geometry::narrow::MAX_SIDE;

/// Mirrors the type in `blocks/narrow.cuh`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Slab {
    x_row: u32,
    first_value: u32,
}

/// Each block's slabs, in the pattern's order. `cols` is the matrix's number of columns.
pub(crate) fn slabs(
    pattern: &CsrPattern,
    cols: usize,
    layout: PieceLayout,
    pieces: &[Source],
) -> Vec<Slab> {
    let PieceLayout { block, depth, .. } = layout;
    let side = block.min(MAX_SIDE);
    let outside = Slab { x_row: cols as u32, first_value: 0 };
    let mut slabs = vec![outside; pattern.nnz() * (block / side)];
    for (index, piece) in pieces.iter().enumerate() {
        let first = piece.first_value as usize;
        let (stored, left) = (first / (block * block), first % block);
        for col in (0..piece.inside as usize).step_by(side) {
            slabs[(stored * block + left + col) / side] = Slab {
                x_row: (pattern.columns()[stored] as usize * block + left + col) as u32,
                first_value: ((index * depth + col) * block) as u32,
            };
        }
    }
    slabs
}

#[cfg(test)]
mod tests {
    use sparse_format::{BlockStream, Bsr};

    use super::*;
    use crate::kernels::blocks::geometry::Tiling;
    use crate::kernels::blocks::pack::stages::Stages;

    #[test]
    fn slabs_follow_the_block_rows_and_stop_at_the_edge() {
        let (cols, tiling) = (32 + 5, Tiling::new(2, 32));
        let values = vec![0.0_f32; 3 * 1024];
        let a = Bsr::new((64, cols), 32, vec![0, 2, 3], vec![0, 1, 0], values).unwrap();
        let stages = Stages::new(&BlockStream::new(a.pattern()).unwrap(), cols, tiling);
        let found = slabs(a.pattern(), cols, tiling.piece_layout(), &stages.sources);
        // The stages go by column, so the second block is the third piece.
        let expected = [(0, 0), (16, 512), (32, 2048), (37, 0), (0, 1024), (16, 1536)];
        assert_eq!(found, expected.map(|(x_row, first_value)| Slab { x_row, first_value }));
    }
}
