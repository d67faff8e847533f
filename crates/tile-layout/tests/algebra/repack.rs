//! Repacking, against a copy of one element at a time.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use tile_layout::{Placement, StorageMisfit, repack};

use crate::notation::{K, N, assert_fails, placement};
use crate::strategies::{partitionings, seeded, shuffled_axes};

const SOURCE_PADDING: u32 = u32::MAX;
const PADDING: u32 = u32::MAX - 1;
const UNWRITTEN: u32 = u32::MAX - 2;

/// A buffer in which each element holds a number that depends only on its coordinate.
fn numbered(placement: &Placement, padding: u32) -> Vec<u32> {
    let mut positions: Vec<_> = (0..placement.extents().len()).collect();
    positions.sort_by_key(|&position| placement.extents()[position].0);
    let number = |coordinate: &[usize]| {
        let digit = |number, &at: &usize| number * placement.extents()[at].1 + coordinate[at];
        positions.iter().fold(0, digit) as u32
    };
    let at = |offset| placement.coordinate(offset).map_or(padding, |found| number(&found));
    (0..placement.len()).map(at).collect()
}

fn check_there_and_back(from: &Placement, to: &Placement) {
    let source = numbered(from, SOURCE_PADDING);
    let mut packed = vec![UNWRITTEN; to.len()];
    repack(&source, from, &mut packed, to, PADDING).unwrap();
    assert!(packed == numbered(to, PADDING), "{from} to {to}");
    let mut back = vec![UNWRITTEN; from.len()];
    repack(&packed, to, &mut back, from, SOURCE_PADDING).unwrap();
    assert!(back == source, "{to} to {from}");
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn small_tensors_repack_there_and_back(
        (from, to, listing, extents) in (1..=3_u8).prop_flat_map(|rank| (
            partitionings(rank, 1..=5_usize, 4),
            partitionings(rank, 1..=5_usize, 4),
            shuffled_axes(rank),
            vec(0..=17_usize, 3),
        )),
    ) {
        let mut extents: Vec<_> = listing.into_iter().zip(extents).collect();
        let from = from.over(&extents)?;
        extents.reverse();
        check_there_and_back(&from, &to.over(&extents)?);
    }

    #[test]
    fn matrices_of_many_tiles_repack_there_and_back(
        from in partitionings(2, select(&[2, 3, 4, 8, 12, 16, 32][..]), 2),
        to in partitionings(2, select(&[2, 3, 4, 8, 12, 16, 32][..]), 2),
        extents in (shuffled_axes(2), 1..=100_usize, 1..=100_usize)
            .prop_map(|(axes, rows, cols)| [(axes[0], rows), (axes[1], cols)]),
    ) {
        check_there_and_back(&from.over(&extents)?, &to.over(&extents)?);
    }
}

#[test]
fn matrices_larger_than_a_block_repack_there_and_back() {
    let over = |tiles| placement(&format!("{tiles} over K267 N1101"));
    for tiles in [
        "[ | N K]",
        "[ | K N]",
        "[N32 K32 | N K]",
        "[K32 N32 | K N]",
        "[K2 | N K]",
        "[K4 | N K]",
        "[K8 | N K]",
        "[K16 | N K]",
        "[N2 K2 N4 K8 | N K]",
    ] {
        check_there_and_back(&over("[ | N K]"), &over(tiles));
    }
    check_there_and_back(&over("[N3 K5 | N K]"), &over("[N4 K7 | K N]"));
}

#[test]
fn a_scalar_repacks() {
    let (scalar, mut packed) = (placement("[ | ] over "), [0]);
    repack(&[7], &scalar, &mut packed, &scalar, 0).unwrap();
    assert_eq!(packed, [7]);
}

#[test]
fn a_mismatch_is_refused_before_anything_is_written() {
    use StorageMisfit::{DifferentExtents, WrongLength};
    let (rows, panels) = (placement("[ | N K] over K3 N2"), placement("[K2 | N K] over K3 N2"));
    let mut packed = [9; 8];
    let short_source = repack(&[1; 5], &rows, &mut packed, &panels, 0);
    assert_fails!(short_source, WrongLength { buffer: "source", expected: 6, found: 5, .. });
    let unpadded = repack(&[1; 6], &rows, &mut packed[..6], &panels, 0);
    assert_fails!(unpadded, WrongLength { buffer: "destination", expected: 8, found: 6, .. });
    let taller = panels.partitioning().over(&[(K, 4), (N, 2)]).unwrap();
    let error = repack(&[1; 6], &rows, &mut packed, &taller, 0).unwrap_err();
    assert_eq!(error.to_string(), "cannot repack a tensor of [K3 N2] as one of [K4 N2]");
    let flat = placement("[ | K] over K3");
    assert_fails!(repack(&[1; 6], &rows, &mut packed[..3], &flat, 0), DifferentExtents { .. });
    assert_eq!(packed, [9; 8]);
}
