//! Offsets, coordinates and pictures.

use tile_layout::StorageMisfit;

use crate::notation::{assert_fails, pairs, partitioning, placement};

#[test]
fn a_panel_places_its_elements() {
    let panels = placement("[K4 | N K] over K8 N8");
    assert_eq!(panels.offset(&[5, 2]), Some(41));
    assert_eq!(*panels.coordinate(41).unwrap(), [5, 2]);
    assert_eq!(panels.to_string(), "[K4 | N K] over K8 N8");
}

#[test]
fn padding_and_outsiders_have_no_place() {
    let panels = placement("[K4 | N K] over K5 N2");
    assert_eq!((panels.len(), panels.padded_extents()), (16, &pairs("K8 N2")[..]));
    for coordinate in [&[5, 0][..], &[0, 2], &[0], &[0, 0, 0], &[usize::MAX, 0]] {
        assert_eq!(panels.offset(coordinate), None);
    }
    for offset in [9, 15, 16, usize::MAX] {
        assert!(panels.coordinate(offset).is_none());
    }
}

#[test]
fn a_zero_extent_places_nothing() {
    let empty = placement("[K4 | N K] over K5 N0");
    assert!(empty.is_empty() && empty.coordinate(0).is_none());
    assert_eq!(empty.offset(&[0, 0]), None);
    assert_eq!(empty.picture().to_string(), "");
}

#[test]
fn extents_must_name_the_axes_of_the_order() {
    for extents in ["K4", "K4 K4", "K4 N4 M4"] {
        assert_fails!(partitioning("[ | N K]").over(&pairs(extents)), StorageMisfit::Order { .. });
    }
}

#[test]
fn pictures_of_every_rank() {
    let picture = |text| placement(text).picture().to_string();
    assert_eq!(picture("[ | ] over "), "0\n");
    assert_eq!(picture("[N2 | N] over N3"), "0 1 2\n");
    assert_eq!(picture("[N2 K2 | N K] over K3 N3"), " 0  1  4\n 2  3  6\n 8  9 12\n");
    assert_eq!(picture("[ | M N K] over M2 K2 N2"), "0 2\n4 6\n\n1 3\n5 7\n");
}
