//! Random layouts, and a slow, plain account of them.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tile_layout::{Axis, StorageLevels, StoragePartitioning};

pub type Pairs = Vec<(Axis, usize)>;

pub fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

pub fn shuffled_axes(rank: u8) -> impl Strategy<Value = Vec<Axis>> {
    Just((0..rank).map(Axis::new).collect::<Vec<_>>()).prop_shuffle()
}

pub fn partitionings(
    rank: u8,
    counts: impl Strategy<Value = usize>,
    most_tiles: usize,
) -> impl Strategy<Value = StoragePartitioning> {
    (vec(((0..rank).prop_map(Axis::new), counts), 0..=most_tiles), shuffled_axes(rank))
        .prop_map(|(tiles, order)| StorageLevels::new(&tiles).grid(&order).unwrap())
}

/// A partitioning, and extents that are whole tiles of it.
pub fn whole_tensors() -> impl Strategy<Value = (StoragePartitioning, Pairs)> {
    (1..=3_u8)
        .prop_flat_map(|rank| {
            (partitionings(rank, 1..=4_usize, 4), shuffled_axes(rank), vec(1..=4_usize, 3))
        })
        .prop_map(|(partitioning, axes, remainders)| {
            let extent = |(axis, remainder)| (axis, remainder * tile_of(&partitioning, axis));
            let extents = axes.into_iter().zip(remainders).map(extent).collect();
            (partitioning, extents)
        })
}

pub fn tile_of(partitioning: &StoragePartitioning, axis: Axis) -> usize {
    partitioning.tiles().iter().filter(|tile| tile.0 == axis).map(|tile| tile.1).product()
}

/// The coordinate at each offset, padding included, when each piece repeats all before it.
pub fn unrolled(pieces: &[(Axis, usize)], axes: &[Axis]) -> Vec<Vec<usize>> {
    let mut coordinates = vec![vec![0; axes.len()]];
    for &(axis, count) in pieces {
        let position = axes.iter().position(|&other| other == axis).unwrap();
        let inner = std::mem::take(&mut coordinates);
        let size = inner.last().unwrap()[position] + 1;
        for copy in 0..count {
            coordinates.extend(inner.iter().cloned().map(|mut coordinate| {
                coordinate[position] += copy * size;
                coordinate
            }));
        }
    }
    coordinates
}

/// [`unrolled`] for a whole partitioning, with coordinates in the order of `extents`.
pub fn storage(partitioning: &StoragePartitioning, extents: &[(Axis, usize)]) -> Vec<Vec<usize>> {
    let remainders = partitioning.order().iter().map(|&axis| {
        let extent = extents.iter().find(|pair| pair.0 == axis).unwrap().1;
        (axis, extent.div_ceil(tile_of(partitioning, axis)))
    });
    let pieces: Pairs = partitioning.tiles().iter().copied().chain(remainders).collect();
    unrolled(&pieces, &axes_of(extents))
}

pub fn axes_of(pairs: &[(Axis, usize)]) -> Vec<Axis> {
    pairs.iter().map(|pair| pair.0).collect()
}

/// Where strides put a coordinate, whose entries follow `axes`.
pub fn strided_offset(
    dims: &[(usize, usize)],
    labels: &[Axis],
    axes: &[Axis],
    coordinate: &[usize],
) -> usize {
    let mut offset = 0;
    for (axis, &(mut index)) in axes.iter().zip(coordinate) {
        for (&(extent, stride), _) in dims.iter().zip(labels).rev().filter(|dim| dim.1 == axis) {
            offset += index % extent * stride;
            index /= extent;
        }
    }
    offset
}
