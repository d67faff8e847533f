//! How a kernel reaches a dense operand: along which lines, and in how wide pieces.

use sparse_format::backend::AnyDense;
use sparse_format::{E4m3, bf16, f16};
use tile_layout::{DenseRef, MatrixLayout, Space};

use crate::kernels::launch::nearest_layout;

const PIECE_BYTES: [usize; 3] = [16, 8, 4];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Access {
    /// Whether the lines are rows, rather than columns.
    pub by_rows: bool,
    /// The widest aligned piece into which every line divides, but for a shorter last one.
    pub piece_bytes: usize,
}

impl Access {
    pub fn of_output<S: Space>(y: AnyDense<'_, S>) -> Self {
        (y.typed::<f64>().map(Self::of))
            .or_else(|| y.typed::<f32>().map(Self::of))
            .or_else(|| y.typed::<f16>().map(Self::of))
            .or_else(|| y.typed::<bf16>().map(Self::of))
            .or_else(|| y.typed::<i32>().map(Self::of))
            .or_else(|| y.typed::<i8>().map(Self::of))
            .or_else(|| y.typed::<E4m3>().map(Self::of))
            .expect("no product gives another type")
    }

    pub fn of<T, S: Space>(operand: DenseRef<'_, T, S>) -> Self {
        let by_rows = nearest_layout(operand) == MatrixLayout::RowMajor;
        let lines = if by_rows { operand } else { operand.transposed() };
        let (count, length) = (lines.layout().rows(), lines.layout().cols());
        let divides = |&bytes: &usize| {
            let items = bytes / size_of::<T>();
            (1..=length).contains(&items)
                && (lines.block(0..count, 0..length / items * items))
                    .is_ok_and(|whole| whole.check_vector_access(items).is_ok())
        };
        Self {
            by_rows,
            piece_bytes: PIECE_BYTES.into_iter().find(divides).unwrap_or(size_of::<T>()),
        }
    }
}

#[cfg(test)]
mod tests {
    use tile_layout::DenseLayout;

    use super::*;

    #[test]
    fn two_four_operands_get_the_widest_piece_that_is_safe() {
        #[repr(align(16))]
        struct Aligned([u16; 1024]);
        let memory = Aligned([0; 1024]);
        for (layout, offset, by_rows, piece_bytes) in [
            (DenseLayout::vector(36), 0, false, 16),
            (DenseLayout::vector(36), 1, false, 2),
            (DenseLayout::vector(4), 0, false, 8),
            (DenseLayout::col_major(32, 5), 0, false, 16),
            (DenseLayout::col_major(32, 5), 2, false, 4),
            (DenseLayout::col_major(36, 5), 0, false, 8),
            (DenseLayout::row_major(32, 16), 0, true, 16),
            (DenseLayout::row_major(32, 6), 0, true, 4),
            (DenseLayout::row_major(32, 7), 0, true, 2),
            (DenseLayout::strided(32, 13, 16, 1), 0, true, 16),
            (DenseLayout::strided(32, 8, 16, 2), 0, true, 2),
            (DenseLayout::strided(32, 8, 1, 0), 0, true, 2),
        ] {
            let view = DenseRef::new(&memory.0[offset..], layout).unwrap();
            assert_eq!(Access::of(view), Access { by_rows, piece_bytes }, "{layout} at {offset}");
        }
    }
}
