//! Geometries, and recovering a partitioning from one.

use tile_layout::{Geometry, StorageMisfit, StoragePartitioning, Tiling};

use crate::notation::{K, N, assert_fails, axes, geometry, partitioning};

fn recover(dims: &str, labels: &str) -> Result<StoragePartitioning, StorageMisfit> {
    StoragePartitioning::new(&geometry(dims), &axes(labels))
}

#[test]
fn strides_give_the_partitioning() {
    for (dims, labels, expected) in [
        ("64:4096 4096:1", "K N", "[ | N K]"),
        ("64:4100 4096:1", "K N", "[ | N K]"),
        ("64:1 4096:64", "K N", "[ | K N]"),
        ("3:0 1:5 4096:1", "M K N", "[ | N K]"),
        ("1:2048 2:1024 32:32 32:1; tiling 2,2", "K N K N", "[N32 K32 | N K]"),
        // Batch dims, however they overlap the others.
        ("5:1 2:8 4:2 2:1; tiling 1,2", "K N N", "[N2 | N K]"),
        // Ties go to extent 1, then to the later dim.
        ("1:1 4:1", "K N", "[ | K N]"),
        ("1:1 1:1", "K N", "[ | N K]"),
    ] {
        assert_eq!(recover(dims, labels), Ok(partitioning(expected)), "{dims}");
    }
}

#[test]
fn dims_that_do_not_nest_are_refused() {
    for (dims, labels) in [
        ("4:1 4:1", "K N"),
        ("2:1 4:2; tiling 2", "N N"),
        ("2:8 2:1 4:2; tiling 3", "N N N"),
        ("4:3 4:1", "K N"),
        ("2:4 4:0; tiling 2", "N N"),
        ("2:1 2:8 4:2; tiling 1,2", "K N N"),
        (&format!("2:{} 4:{}", usize::MAX, usize::MAX / 2), "K N"),
    ] {
        assert_fails!(recover(dims, labels), StorageMisfit::NotPartitioned { .. });
    }
    assert_eq!(
        recover("4:1 4:1", "K N").unwrap_err().to_string(),
        "the dims (4:1 4:1) labelled [K N] do not nest as tiles"
    );
}

#[test]
fn labels_must_fit_the_dims() {
    assert_fails!(recover("4:1", "K N"), StorageMisfit::TooManyLabels { labels: 2, rank: 1, .. });
    assert_fails!(recover("4:4 4:1", "N N"), StorageMisfit::Order { .. });
    assert_fails!(recover("4:4 4:1; tiling 2", "N"), StorageMisfit::Order { .. });
    assert_fails!(recover("0:4 4:1", "K N"), StorageMisfit::ZeroExtent { axis: K, .. });
    assert_fails!(recover("4:4 0:1; tiling 2", "N N"), StorageMisfit::ZeroExtent { axis: N, .. });
}

#[test]
fn a_tiling_must_be_recordable_and_fit_the_rank() {
    for dims_per_axis in [&[0][..], &[17], &[256 + 1], &[1; 9]] {
        assert_fails!(Tiling::new(dims_per_axis), StorageMisfit::Unrecordable { .. });
    }
    let dims = [(2, 4), (4, 1)];
    let tiled = |dims_per_axis: &[usize]| Geometry::new(&dims, Tiling::new(dims_per_axis)?);
    assert_fails!(tiled(&[3]), StorageMisfit::TilingRank { rank: 2, .. });
    assert_fails!(tiled(&[1, 2]), StorageMisfit::TilingRank { rank: 2, .. });
    assert_eq!(tiled(&[2]).unwrap().logical_rank(), 1);
    assert_eq!(tiled(&[1, 1]), Ok(Geometry::untiled(&dims)));
}
