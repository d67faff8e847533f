//! Building a partitioning, and asking it about extents.

use tile_layout::{Axis, StorageLevels, StorageMisfit, TileMisfit};

use crate::notation::{K, M, N, assert_fails, axes, geometry, pairs, partitioning};
use crate::strategies::axes_of;

#[test]
fn only_the_concatenation_of_levels_matters() {
    let levels = StorageLevels::new(&[(N, 4)]).tile(&[]).tile(&[(N, 8), (K, 32)]);
    let built = levels.grid(&[N, K]).unwrap();
    assert_eq!(built, partitioning("[N4 N8 K32 | N K]"));
    assert_eq!((built.tiles(), built.order()), (&[(N, 4), (N, 8), (K, 32)][..], &[N, K][..]));
    assert_ne!(partitioning("[N4 N1 | N]"), partitioning("[N4 | N]"));
}

#[test]
fn layouts_print_in_their_notation() {
    for text in ["[N4 N8 K32 | N K]", "[ | M N K]", "[ | ]"] {
        assert_eq!(partitioning(text).to_string(), text);
    }
    let other = Axis::new(7);
    assert_eq!(
        StorageLevels::new(&[(other, 4)]).grid(&[other]).unwrap().to_string(),
        "[(7)4 | (7)]"
    );
}

#[test]
fn building_refuses_zero_counts_and_bad_orders() {
    let build = |tiles, order| StorageLevels::new(&pairs(tiles)).grid(&axes(order));
    assert_fails!(build("N4 K0", "N K"), StorageMisfit::ZeroCount { axis: K, .. });
    assert_fails!(build("N4", "N K N"), StorageMisfit::Order { .. });
    assert_eq!(
        build("N4 K1", "N").unwrap_err().to_string(),
        "the order [N] does not match the axes [N K]: it must name each of them once"
    );
}

#[test]
fn labels_and_physical_dims() {
    for (tiles, extents, labels, dims) in [
        ("[ | N K]", "K64 N128", "K N", "64:128 128:1"),
        ("[N16 K32 | K N]", "K128 N64", "K N K N", "4:512 4:2048 32:16 16:1; tiling 2,2"),
        ("[N4 N8 K32 | N K]", "K64 N64", "K N K N N", "2:2048 2:1024 32:32 8:4 4:1; tiling 2,3"),
        ("[N32 K32 | N K]", "K32 N64", "K N K N", "1:2048 2:1024 32:32 32:1; tiling 2,2"),
        ("[ | ]", "", "", ""),
    ] {
        let (tiles, extents) = (partitioning(tiles), pairs(extents));
        assert_eq!(tiles.labels(&axes_of(&extents)).collect::<Vec<_>>(), axes(labels));
        let physical = tiles.physical(&extents).unwrap();
        assert_eq!(physical, geometry(dims));
        assert_eq!(physical.to_string(), dims);
        assert_eq!(physical.logical_rank(), extents.len());
    }
}

#[test]
fn physical_refuses_extents_that_do_not_fit() {
    use StorageMisfit::{Order, PartialTile, ZeroExtent};
    let physical = |tiles, extents| partitioning(tiles).physical(&pairs(extents));
    assert_eq!(partitioning("[K8 | K N]").labels(&[K, N]).collect::<Vec<_>>(), [K, N, K]);
    assert_fails!(
        physical("[K8 | K N]", "K12 N4"),
        PartialTile { axis: K, extent: 12, tile: 8, .. }
    );
    assert_fails!(physical("[K4 | K]", "K12 N4"), Order { .. });
    assert_fails!(physical("[K8 | K]", "K12 N4"), Order { .. });
    assert_fails!(physical("[ | K N]", "K12"), Order { .. });
    assert_fails!(physical("[ | K N]", "K12 K12"), Order { .. });
    assert_fails!(physical("[ | K N]", "K12 N0"), ZeroExtent { axis: N, .. });
    assert_fails!(physical("[K8 N3 | N K]", "K12 N4"), PartialTile { axis: N, .. });
}

#[test]
fn physical_stops_at_the_limits_of_a_tiling() {
    let deep = |tiles: usize, extent| {
        let levels = StorageLevels::new(&[(K, 2)]).tile(&vec![(K, 1); tiles - 1]);
        levels.grid(&[K]).unwrap().physical(&[(K, extent)])
    };
    assert_eq!(deep(15, 2).unwrap().dims().len(), 16);
    assert_fails!(deep(16, 2), StorageMisfit::Unrecordable { .. });
    assert_fails!(deep(16, 3), StorageMisfit::PartialTile { .. });
    let wide = |rank| {
        let extents: Vec<_> = (0..rank).map(|number| (Axis::new(number), 2)).collect();
        StorageLevels::new(&[]).grid(&axes_of(&extents)).unwrap().physical(&extents)
    };
    assert_eq!(wide(8).unwrap().dims().len(), 8);
    assert_fails!(wide(9), StorageMisfit::Unrecordable { .. });
}

#[test]
fn overflow_is_an_error() {
    let half = 1 << (usize::BITS / 2);
    let huge_tile = StorageLevels::new(&[(K, half), (K, half)]).grid(&[K]).unwrap();
    assert_fails!(huge_tile.physical(&[(K, half)]), StorageMisfit::Overflow { axis: K, .. });
    assert_fails!(huge_tile.over(&[(K, 1)]), StorageMisfit::Overflow { axis: K, .. });
    assert_fails!(huge_tile.holds(&[], &[(K, half)]), TileMisfit::Overflow { axis: K, .. });
    assert_fails!(huge_tile.contiguous_tiles(&[(K, half)]), TileMisfit::Overflow { axis: K, .. });

    let (rows, square) = (partitioning("[ | N K]"), [(K, half), (N, half)]);
    assert_fails!(rows.physical(&square), StorageMisfit::Overflow { .. });
    assert_fails!(rows.over(&square), StorageMisfit::Overflow { .. });
    let panels = partitioning("[K2 | N K]");
    assert_fails!(panels.over(&[(K, usize::MAX), (N, 1)]), StorageMisfit::Overflow { .. });
    assert_fails!(panels.over(&[(K, usize::MAX), (N, 0)]), StorageMisfit::Overflow { .. });
}

fn holds(tiles: &str, extents: &str, wanted: &str) -> Result<(), TileMisfit> {
    partitioning(tiles).holds(&pairs(wanted), &pairs(extents))
}

#[test]
fn tiles_that_are_held() {
    for (tiles, extents, wanted) in [
        ("[N4 N8 K32 | N K]", "K64 N64", "N4"),
        ("[N4 N8 K32 | N K]", "K64 N64", "N32 K32"),
        ("[N4 N8 K32 | N K]", "K64 N64", ""),
        ("[ | N K]", "K64 N4096", "N8"),
        ("[K8 K2 N2 K8 N8 | K N]", "K256 N64", "K16 N2"),
        ("[N4 N1 K2 | N K]", "K8 N8", "N4 K2"),
        ("[ | N K]", "K4 N8", "N2 M1 N4 K2"),
        ("[ | N]", "M3 N8", "N8"),
    ] {
        assert_eq!(holds(tiles, extents, wanted), Ok(()), "{tiles} {wanted}");
    }
}

#[test]
fn tiles_that_are_not_held() {
    use TileMisfit::{Interleaved, Overshoots, RunsOut, ZeroCount};
    let square = |tiles, wanted| holds(tiles, "K64 N64", wanted);
    assert_fails!(
        square("[N32 K32 | N K]", "N4"),
        Overshoots { axis: N, wanted: 4, piece: 32, .. }
    );
    assert_fails!(square("[K32 N32 | N K]", "N32 K32"), Interleaved { wanted: N, found: K, .. });
    assert_fails!(square("[N4 | N K]", "N6"), Overshoots { axis: N, wanted: 6, piece: 4, .. });
    let rows = |wanted| holds("[ | N K]", "K64 N4096", wanted);
    assert_fails!(rows("N3"), Overshoots { axis: N, wanted: 3, piece: 4096, .. });
    assert_fails!(rows("N8 N3"), Overshoots { axis: N, wanted: 3, piece: 512, .. });
    assert_fails!(rows("N0"), ZeroCount { axis: N, .. });
    assert_fails!(holds("[ | N]", "N4", "N8"), RunsOut { wanted: N, .. });
    let fragments = holds("[K8 K2 N2 K8 N8 | K N]", "K256 N64", "K32");
    assert_fails!(fragments, Interleaved { wanted: K, found: N, .. });
}

#[test]
fn pieces_need_whole_extents_on_every_axis() {
    use TileMisfit::{Order, Unwhole, ZeroExtent};
    let over = |extents| holds("[K8 N2 N2 | N K]", extents, "");
    assert_fails!(over("K12 N6"), Unwhole { axis: N, extent: 6, tile: 4, .. });
    assert_fails!(over("K8"), Order { .. });
    assert_fails!(over("K8 N4 K8"), Order { .. });
    assert_fails!(over("K8 N4 M0"), ZeroExtent { axis: M, .. });
    let boxes = partitioning("[K8 | K]").contiguous_tiles(&[(K, 12)]);
    assert_fails!(boxes, Unwhole { axis: K, extent: 12, tile: 8, .. });
}

#[test]
fn contiguous_tiles_grow_until_an_axis_returns() {
    for (tiles, extents, boxes) in [
        ("[N4 N8 K32 | N K]", "K64 N64", "N4; N32; N32 K32"),
        ("[N16 K32 | K N]", "K128 N64", "N16; N16 K32; N16 K128"),
        ("[N16 K2 N2 K16 | N K]", "K64 N64", "N16; N16 K2"),
        ("[N4 K1 N2 | K N]", "K1 N16", "N4; N8; N16"),
    ] {
        let found = partitioning(tiles).contiguous_tiles(&pairs(extents)).unwrap();
        let expected: Vec<_> = boxes.split(';').map(pairs).collect();
        assert_eq!(found.map(|tile| tile.to_vec()).collect::<Vec<_>>(), expected);
    }
}
