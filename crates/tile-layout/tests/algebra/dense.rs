//! Strided views.

use std::collections::HashSet;

use proptest::prelude::*;
use tile_layout::{
    AsDense, AsDenseMut, DenseLayout, DenseMut, DenseRef, Geometry, StoragePartitioning, ViewError,
};

use crate::notation::{K, N, assert_fails, partitioning};
use crate::strategies::seeded;

fn rows_of(view: DenseRef<'_, usize>) -> Vec<Vec<usize>> {
    let row = |row| (0..view.layout().cols()).map(|col| *view.get(row, col).unwrap()).collect();
    (0..view.layout().rows()).map(row).collect()
}

#[test]
fn blocks_and_transposes_share_the_elements() {
    let data: Vec<usize> = (0..12).collect();
    let view = DenseRef::new(&data, DenseLayout::row_major(3, 4)).unwrap();
    let block = view.block(1..3, 1..4).unwrap();
    assert_eq!(rows_of(block), [[5, 6, 7], [9, 10, 11]]);
    assert_eq!(rows_of(block.transposed().block(1..3, 1..2).unwrap()), [[10], [11]]);
    assert_eq!((block.get(2, 0), block.get(0, 3)), (None, None));
    assert!(view.block(3..3, 4..4).unwrap().layout().is_empty());
    for (start, end) in [(0, 4), (2, 1)] {
        assert_fails!(view.block(start..end, 0..1), ViewError::BlockOutOfRange { .. });
    }
}

#[test]
fn only_contiguous_columns_are_slices() {
    let data = [0, 1, 2, 3, 4, 5];
    let view = DenseRef::new(&data, DenseLayout::col_major(3, 2)).unwrap();
    assert_eq!((view.column_slice(1), view.column_slice(2)), (Some(&data[3..]), None));
    assert_eq!(view.transposed().column_slice(0), None);
    assert_eq!(view.block(0..0, 0..2).unwrap().column_slice(1), Some(&[][..]));
}

#[test]
fn writes_reach_only_their_block() {
    let mut data = vec![0; 9];
    let view = DenseMut::new(&mut data, DenseLayout::row_major(3, 3)).unwrap();
    let mut block = view.block(1..3, 1..3).unwrap();
    *block.get_mut(0, 1).unwrap() = 7;
    assert!(block.get_mut(2, 0).is_none() && block.column_slice_mut(0).is_none());
    block.as_dense_mut().transposed().column_slice_mut(1).unwrap().fill(1);
    assert_eq!(block.as_dense().get(0, 1), Some(&7));
    assert_eq!(data, [0, 0, 0, 0, 0, 7, 0, 1, 1]);
}

#[test]
fn layouts_that_leave_the_buffer_are_refused() {
    let data = [0_u8; 6];
    let view = |layout| DenseRef::new(&data, layout);
    let gapped = view(DenseLayout::strided(2, 3, 4, 1));
    assert_fails!(gapped, ViewError::BufferTooShort { needed: 7, len: 6, .. });
    assert_fails!(view(DenseLayout::row_major(usize::MAX, 2)), ViewError::Overflow { .. });
    assert_fails!(view(DenseLayout::strided(2, 1, usize::MAX, 0)), ViewError::Overflow { .. });
    assert!(view(DenseLayout::strided(0, 9, usize::MAX, usize::MAX)).is_ok());
    let every_other = view(DenseLayout::strided(3, 1, 2, 1)).unwrap();
    assert_fails!(
        DenseRef::new(&every_other, DenseLayout::vector(3)),
        ViewError::NotAVector { .. }
    );
}

#[test]
fn a_broadcast_can_be_read_but_not_written() {
    let (mut data, layout) = ([4, 5], DenseLayout::strided(2, 2, 0, 1));
    assert_eq!(rows_of(DenseRef::new(&data, layout).unwrap()), [[4, 5], [4, 5]]);
    assert_fails!(DenseMut::new(&mut data, layout), ViewError::Overlapping { .. });
}

#[test]
fn views_cross_threads() {
    let (source, mut destination) = (Box::<[u8]>::from([3]), [0]);
    let (from, mut to) = (source.as_dense(), destination.as_dense_mut());
    std::thread::scope(|scope| {
        scope.spawn(move || *to.get_mut(0, 0).unwrap() = *from.get(0, 0).unwrap());
    });
    assert_eq!(destination, [3]);
}

#[test]
fn a_dense_layout_has_a_partitioning() {
    let geometry = Geometry::from(DenseLayout::col_major(3, 4));
    assert_eq!(StoragePartitioning::new(&geometry, &[K, N]), Ok(partitioning("[ | K N]")));
}

proptest! {
    #![proptest_config(seeded(1024))]

    #[test]
    fn views_stay_in_bounds_and_writable_ones_never_alias(
        [rows, cols, row_stride, col_stride, len] in [0..5_usize, 0..5, 0..7, 0..7, 0..40],
    ) {
        let layout = DenseLayout::strided(rows, cols, row_stride, col_stride);
        let row = |row| (0..cols).map(move |col| row * row_stride + col * col_stride);
        let offsets: Vec<_> = (0..rows).flat_map(row).collect();
        let mut data: Vec<_> = (0..len).collect();
        let fits = offsets.iter().all(|&offset| offset < len);
        let read = DenseRef::new(&data, layout).ok().map(|view| rows_of(view).concat());
        prop_assert_eq!(read.as_ref(), fits.then_some(&offsets));
        if DenseMut::new(&mut data, layout).is_ok() {
            prop_assert!(fits && offsets.iter().collect::<HashSet<_>>().len() == offsets.len());
        } else {
            prop_assert!(!fits || layout.matrix_layout().is_none());
        }
    }
}
