//! Reads layouts in the notation that they print in.

use tile_layout::{Axis, Geometry, Placement, StorageLevels, StoragePartitioning, Tiling};

pub const M: Axis = Axis::M;
pub const N: Axis = Axis::N;
pub const K: Axis = Axis::K;

/// Asserts that a result is an error that matches a pattern.
macro_rules! assert_fails {
    ($result:expr, $pattern:pat) => {{
        let result = $result.map(drop);
        assert!(matches!(result, Err($pattern)), "got {result:?}");
    }};
}
pub(crate) use assert_fails;

fn axis(name: &str) -> Axis {
    Axis::new("MNK".find(name).unwrap() as u8)
}

/// Reads `K N`.
pub fn axes(text: &str) -> Vec<Axis> {
    text.split_whitespace().map(axis).collect()
}

/// Reads `K64 N128`.
pub fn pairs(text: &str) -> Vec<(Axis, usize)> {
    text.split_whitespace().map(|pair| (axis(&pair[..1]), pair[1..].parse().unwrap())).collect()
}

/// Reads `[N16 K32 | K N]`.
pub fn partitioning(text: &str) -> StoragePartitioning {
    let (tiles, order) = text.trim_matches(['[', ']']).split_once('|').unwrap();
    StorageLevels::new(&pairs(tiles)).grid(&axes(order)).unwrap()
}

/// Reads `[K4 | N K] over K8 N8`.
pub fn placement(text: &str) -> Placement {
    let (tiles, extents) = text.split_once(" over ").unwrap();
    partitioning(tiles).over(&pairs(extents)).unwrap()
}

/// Reads `2:1 4:2; tiling 2`.
pub fn geometry(text: &str) -> Geometry {
    let (dims, tiling) = text.split_once("; tiling ").unwrap_or((text, ""));
    let number = |text: &str| text.parse().unwrap();
    let dims = dims.split_whitespace().map(|dim| dim.split_once(':').unwrap());
    let dims: Vec<_> = dims.map(|(extent, stride)| (number(extent), number(stride))).collect();
    let tiling: Vec<_> = tiling.split_terminator(',').map(number).collect();
    Geometry::new(&dims, Tiling::new(&tiling).unwrap()).unwrap()
}
