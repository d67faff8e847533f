//! Why a partitioning does not fit a request or a buffer.

use crate::axis::{joined, spelled};
use crate::{Axis, Geometry, Tiling};

/// Why a partitioning does not hold a wanted tile.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum TileMisfit {
    #[error("the wanted tile has a count of 0 on axis {axis}")]
    #[non_exhaustive]
    ZeroCount { axis: Axis },
    #[error("axis {axis} has an extent of 0")]
    #[non_exhaustive]
    ZeroExtent { axis: Axis },
    #[error(
        "the extents must name each axis of the order [{}], and none twice, but name [{}]",
        joined(order, " "),
        joined(axes, " ")
    )]
    #[non_exhaustive]
    Order { order: Vec<Axis>, axes: Vec<Axis> },
    #[error("axis {axis} has an extent of {extent}, which is not a multiple of its tile of {tile}")]
    #[non_exhaustive]
    Unwhole { axis: Axis, extent: usize, tile: usize },
    #[error("the storage ends while more of axis {wanted} is wanted")]
    #[non_exhaustive]
    RunsOut { wanted: Axis },
    #[error("axis {wanted} is wanted next, but the storage goes on along axis {found}")]
    #[non_exhaustive]
    Interleaved { wanted: Axis, found: Axis },
    #[error("{axis}{wanted} is wanted, which would split the stored piece {axis}{piece}")]
    #[non_exhaustive]
    Overshoots { axis: Axis, wanted: usize, piece: usize },
    #[error("the tiles of axis {axis} span more elements than can be addressed")]
    #[non_exhaustive]
    Overflow { axis: Axis },
}

/// Why a partitioning could not be built, recovered or laid over a buffer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum StorageMisfit {
    #[error("a tile has a count of 0 on axis {axis}")]
    #[non_exhaustive]
    ZeroCount { axis: Axis },
    #[error("axis {axis} has an extent of 0")]
    #[non_exhaustive]
    ZeroExtent { axis: Axis },
    #[error(
        "the order [{}] does not match the axes [{}]: it must name each of them once",
        joined(order, " "),
        joined(axes, " ")
    )]
    #[non_exhaustive]
    Order { order: Vec<Axis>, axes: Vec<Axis> },
    #[error("axis {axis} has an extent of {extent}, which is not a multiple of its tile of {tile}")]
    #[non_exhaustive]
    PartialTile { axis: Axis, extent: usize, tile: usize },
    #[error(
        "a tiling records up to {} axes of 1 to {} dims each, not {}",
        Tiling::MAX_AXES,
        Tiling::MAX_DIMS_PER_AXIS,
        joined(dims_per_axis, ",")
    )]
    #[non_exhaustive]
    Unrecordable { dims_per_axis: Vec<usize> },
    #[error("the tiling {tiling} needs more dims than the {rank} given")]
    #[non_exhaustive]
    TilingRank { tiling: Tiling, rank: usize },
    #[error("there are {labels} labels for only {rank} dims")]
    #[non_exhaustive]
    TooManyLabels { labels: usize, rank: usize },
    #[error("the dims ({geometry}) labelled [{}] do not nest as tiles", joined(labels, " "))]
    #[non_exhaustive]
    NotPartitioned { geometry: Box<Geometry>, labels: Vec<Axis> },
    #[error("the storage spans more elements than can be addressed, at axis {axis}")]
    #[non_exhaustive]
    Overflow { axis: Axis },
    #[error("cannot repack a tensor of [{}] as one of [{}]", spelled(from), spelled(to))]
    #[non_exhaustive]
    DifferentExtents { from: Vec<(Axis, usize)>, to: Vec<(Axis, usize)> },
    #[error("the {buffer} holds {found} elements, but its placement has {expected}")]
    #[non_exhaustive]
    WrongLength { buffer: &'static str, expected: usize, found: usize },
}
