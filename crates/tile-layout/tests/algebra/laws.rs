//! The laws of the algebra, at every coordinate of random layouts.

use proptest::collection::vec;
use proptest::prelude::*;
use tile_layout::{Axis, StoragePartitioning};

use crate::strategies::{
    axes_of, partitionings, seeded, storage, strided_offset, tile_of, unrolled, whole_tensors,
};

/// `holds` by enumeration: the tile, unrolled, is the start of the storage, and each of its pairs
/// ends where a stored tile does or at a divisor of a remainder.
fn holds_by_brute_force(
    partitioning: &StoragePartitioning,
    wanted: &[(Axis, usize)],
    extents: &[(Axis, usize)],
) -> bool {
    let sizes = |pairs: &[(Axis, usize)]| -> Vec<usize> {
        (0..=pairs.len()).map(|len| pairs[..len].iter().map(|pair| pair.1).product()).collect()
    };
    let (stored, tile_sizes) = (storage(partitioning, extents), sizes(partitioning.tiles()));
    let ends_cleanly = |&size: &usize| {
        let Some(last) = stored.get(size - 1) else { return false };
        let divides = last.iter().zip(extents).all(|(index, pair)| pair.1 % (index + 1) == 0);
        tile_sizes.contains(&size) || size % tile_sizes.last().unwrap() == 0 && divides
    };
    stored.starts_with(&unrolled(wanted, &axes_of(extents)))
        && sizes(wanted).iter().all(ends_cleanly)
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn offsets_are_a_bijection_apart_from_padding(
        partitioning in partitionings(3, 1..=4_usize, 4),
        [m, n, k] in [1..=6_usize, 1..=6, 1..=6],
    ) {
        let extents = [(Axis::K, k), (Axis::M, m), (Axis::N, n)];
        let placement = partitioning.over(&extents)?;
        let stored = storage(&partitioning, &extents);
        prop_assert_eq!(placement.len(), stored.len());
        let mut elements = 0;
        for (offset, coordinate) in stored.iter().enumerate() {
            let is_element = coordinate.iter().zip(extents).all(|(&index, pair)| index < pair.1);
            let found = placement.coordinate(offset);
            prop_assert_eq!(found.as_deref(), is_element.then_some(&coordinate[..]));
            prop_assert_eq!(placement.offset(coordinate), is_element.then_some(offset));
            elements += usize::from(is_element);
        }
        prop_assert_eq!(elements, m * n * k);
        for (&(axis, padded), (_, extent)) in placement.padded_extents().iter().zip(extents) {
            prop_assert_eq!(padded, extent.next_multiple_of(tile_of(&partitioning, axis)));
        }
    }

    #[test]
    fn physical_strides_give_the_offsets((partitioning, extents) in whole_tensors()) {
        let (geometry, axes) = (partitioning.physical(&extents)?, axes_of(&extents));
        let labels: Vec<_> = partitioning.labels(&axes).collect();
        for (offset, coordinate) in storage(&partitioning, &extents).iter().enumerate() {
            prop_assert_eq!(strided_offset(geometry.dims(), &labels, &axes, coordinate), offset);
        }
    }

    #[test]
    fn physical_and_recovery_round_trip((partitioning, extents) in whole_tensors()) {
        let geometry = partitioning.physical(&extents)?;
        let labels: Vec<_> = partitioning.labels(&axes_of(&extents)).collect();
        let recovered = StoragePartitioning::new(&geometry, &labels)?;
        prop_assert_eq!(recovered.physical(&extents)?, geometry.clone());
        // Only pieces of count 1 leave their place undecided.
        if geometry.dims().iter().all(|dim| dim.0 > 1) {
            prop_assert_eq!(recovered, partitioning);
        }
    }

    #[test]
    fn holds_agrees_with_brute_force(
        (partitioning, extents) in whole_tensors(),
        tails in vec(vec((0..3_usize, 1..=6_usize), 0..3), 12),
    ) {
        // Random tiles seldom get far, so each starts with some of the stored ones.
        for (trial, tail) in tails.iter().enumerate() {
            let mut wanted = partitioning.tiles().to_vec();
            wanted.truncate(trial / 2);
            wanted.extend(tail.iter().map(|&(axis, count)| (extents[axis % extents.len()].0, count)));
            prop_assert_eq!(
                partitioning.holds(&wanted, &extents).is_ok(),
                holds_by_brute_force(&partitioning, &wanted, &extents),
                "{:?}", wanted
            );
        }
    }

    #[test]
    fn contiguous_tiles_are_held((partitioning, extents) in whole_tensors()) {
        let stored = storage(&partitioning, &extents);
        for tile in partitioning.contiguous_tiles(&extents)? {
            prop_assert_eq!(partitioning.holds(&tile, &extents), Ok(()));
            prop_assert!(stored.starts_with(&unrolled(&tile, &axes_of(&extents))));
        }
    }
}
