//! Whether vector accesses are legal.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use tile_layout::{Axis, DenseLayout, DenseRef, Geometry, VectorMisfit};

use crate::notation::{K, M, N, assert_fails, axes, geometry};
use crate::strategies::{axes_of, seeded, storage, strided_offset, whole_tensors};

fn check(dims: &str, labels: &str, axis: Axis, width: usize) -> Result<(), VectorMisfit> {
    let aligned = std::ptr::without_provenance::<f32>(256);
    geometry(dims).check_vector_access(&axes(labels), axis, width, aligned)
}

#[test]
fn runs_and_strides_must_be_whole_vectors() {
    use VectorMisfit::{Run, Stride};
    assert_eq!(check("64:4100 4096:1", "K N", N, 4), Ok(()));
    assert_fails!(
        check("64:4100 4096:1", "K N", N, 8),
        Stride { dim: 0, stride: 4100, width: 8, .. }
    );
    assert_fails!(check("64:4100 4096:1", "K N", K, 4), Run { run: 1, width: 4, .. });
    assert_fails!(check("64:4100 4096:1", "K N", M, 4), Run { run: 1, .. });
    assert_fails!(check("64:8 6:1", "K N", N, 4), Run { run: 6, width: 4, .. });
    assert_fails!(check("3:34 4:8 8:1", "K N", N, 4), Stride { dim: 0, stride: 34, .. });
}

#[test]
fn adjacent_tiles_of_one_axis_form_one_run() {
    let tiles = "2:2048 2:1024 32:32 8:4 4:1; tiling 2,3";
    assert_eq!(check(tiles, "K N K N N", N, 32), Ok(()));
    assert_fails!(check(tiles, "K N K N N", N, 64), VectorMisfit::Run { run: 32, .. });
}

#[test]
fn strides_that_are_never_taken_do_not_matter() {
    assert_eq!(check("1:7 8:1", "K N", N, 8), Ok(()));
    assert_eq!(check("5:0 8:1", "K N", N, 8), Ok(()));
    assert_eq!(check("0:7 3:5", "K N", N, 8), Ok(()));
    assert_eq!(check("4:7 3:5", "K N", N, 1), Ok(()));
}

#[test]
fn bad_requests_are_errors() {
    assert_fails!(check("8:1", "N", N, 0), VectorMisfit::ZeroWidth { .. });
    assert_fails!(
        check("8:1", "K N", N, 4),
        VectorMisfit::TooManyLabels { labels: 2, rank: 1, .. }
    );
    assert_fails!(
        check(&format!("{}:1", usize::MAX), "N", N, usize::MAX),
        VectorMisfit::Overflow { .. }
    );
    let endless = format!("{}:2 2:1; tiling 2", usize::MAX);
    assert_fails!(check(&endless, "N N", N, 2), VectorMisfit::Overflow { .. });
}

#[test]
fn a_view_is_checked_at_its_own_address() {
    #[repr(align(64))]
    struct Aligned([f32; 48]);
    let data = Aligned([0.0; 48]);
    let view = DenseRef::new(&data.0, DenseLayout::row_major(4, 12)).unwrap();
    let columns = |cols| view.block(0..4, cols).unwrap();
    assert_eq!(view.check_vector_access(4), Ok(()));
    assert_eq!(columns(4..12).check_vector_access(4), Ok(()));
    assert_eq!(columns(2..10).check_vector_access(2), Ok(()));
    assert_fails!(columns(2..10).check_vector_access(4), VectorMisfit::Address { bytes: 16, .. });
    assert_fails!(columns(0..8).check_vector_access(8), VectorMisfit::Stride { stride: 12, .. });
    assert_fails!(view.transposed().check_vector_access(4), VectorMisfit::Run { run: 1, .. });
    let vector = DenseRef::new(&data.0, DenseLayout::vector(48)).unwrap();
    assert_eq!(vector.transposed().check_vector_access(16), Ok(()));
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn the_check_agrees_with_trying_every_vector(
        (partitioning, extents) in whole_tensors(),
        gaps in vec(select(&[0, 0, 0, 0, 0, 1, 2, 4][..]), 7),
        first in select(&[0, 0, 0, 1, 2, 6][..]),
    ) {
        let (axes, packed) = (axes_of(&extents), partitioning.physical(&extents)?);
        let labels: Vec<_> = partitioning.labels(&axes).collect();
        let dims: Vec<_> = packed.dims().iter().zip(gaps).map(|(dim, gap)| (dim.0, dim.1 + gap)).collect();
        let geometry = Geometry::new(&dims, packed.tiling().clone())?;
        let place = |coordinate: &[usize]| first + strided_offset(&dims, &labels, &axes, coordinate);
        let coordinates = storage(&partitioning, &extents);
        for (position, &(axis, extent)) in extents.iter().enumerate() {
            for width in 1..=4 {
                let is_legal = extent % width == 0 && coordinates.iter().all(|coordinate| {
                    let (lane, mut start) = (coordinate[position] % width, coordinate.clone());
                    start[position] -= lane;
                    place(&start) % width == 0 && place(coordinate) == place(&start) + lane
                });
                let address = std::ptr::without_provenance::<u16>(first * 2);
                let checked = geometry.check_vector_access(&labels, axis, width, address);
                prop_assert_eq!(checked.is_ok(), is_legal, "{} by {}{}", geometry, axis, width);
            }
        }
    }
}
