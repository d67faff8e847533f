//! A buffer described by extents and strides alone.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, de};
use smallvec::SmallVec;

use crate::axis::joined;
use crate::{Axis, List, StorageMisfit};

/// How many dims of a [`Geometry`] store each logical axis. The default is untiled.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(transparent)]
pub struct Tiling {
    dims_per_axis: SmallVec<[u8; Self::MAX_AXES]>,
}

impl Tiling {
    /// The most axes that a tiling records.
    pub const MAX_AXES: usize = 8;
    /// The most dims that can store one axis.
    pub const MAX_DIMS_PER_AXIS: usize = 16;

    /// Takes each axis's number of dims: 1, plus its number of tiles.
    ///
    /// # Errors
    /// `Unrecordable` for a number of 0, or past either limit.
    pub fn new(dims_per_axis: &[usize]) -> Result<Self, StorageMisfit> {
        let is_recordable = |dims| (1..=Self::MAX_DIMS_PER_AXIS).contains(dims);
        if dims_per_axis.len() > Self::MAX_AXES || !dims_per_axis.iter().all(is_recordable) {
            return Err(StorageMisfit::Unrecordable { dims_per_axis: dims_per_axis.to_vec() });
        }
        Ok(Self { dims_per_axis: dims_per_axis.iter().map(|&dims| dims as u8).collect() })
    }

    /// Each recorded axis's number of dims.
    pub fn dims_per_axis(&self) -> impl ExactSizeIterator<Item = usize> + Clone {
        self.dims_per_axis.iter().map(|&dims| usize::from(dims))
    }

    fn tile_dims(&self) -> usize {
        self.dims_per_axis().map(|dims| dims - 1).sum()
    }
}

impl fmt::Display for Tiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        joined(self.dims_per_axis(), ",").fmt(f)
    }
}

impl<'de> Deserialize<'de> for Tiling {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let dims_per_axis = List::<u8>::deserialize(deserializer)?;
        let dims_per_axis: List<usize> = dims_per_axis.into_iter().map(usize::from).collect();
        Self::new(&dims_per_axis).map_err(de::Error::custom)
    }
}

/// A list of `(extent, stride)` dims: one for each logical axis, and then one for each tile.
///
/// It prints as `4:512 4:2048 32:16 16:1; tiling 2,2`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Geometry {
    dims: List<(usize, usize)>,
    tiling: Tiling,
}

impl Geometry {
    /// A geometry with one dim for each axis.
    pub fn untiled(dims: &[(usize, usize)]) -> Self {
        Self { dims: dims.into(), tiling: Tiling::default() }
    }

    /// A geometry whose last axes are stored as `tiling` says. A tiling of all ones is dropped, so
    /// that equal layouts compare equal.
    ///
    /// # Errors
    /// `TilingRank` if `tiling` needs more dims than there are.
    pub fn new(dims: &[(usize, usize)], tiling: Tiling) -> Result<Self, StorageMisfit> {
        if tiling.dims_per_axis().sum::<usize>() > dims.len() {
            return Err(StorageMisfit::TilingRank { tiling, rank: dims.len() });
        }
        let tiling = if tiling.tile_dims() == 0 { Tiling::default() } else { tiling };
        Ok(Self { dims: dims.into(), tiling })
    }

    /// Each dim's extent and stride.
    pub fn dims(&self) -> &[(usize, usize)] {
        &self.dims
    }

    /// How many dims store each axis.
    pub fn tiling(&self) -> &Tiling {
        &self.tiling
    }

    /// The number of logical axes, batch axes included.
    pub fn logical_rank(&self) -> usize {
        self.dims.len() - self.tiling.tile_dims()
    }

    /// The number of leading dims that `labels` leaves unnamed, or `None` if it is too long.
    pub(crate) fn batch_rank(&self, labels: &[Axis]) -> Option<usize> {
        self.dims.len().checked_sub(labels.len())
    }
}

impl fmt::Display for Geometry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spell = |&(extent, stride): &(usize, usize)| {
            fmt::from_fn(move |f| write!(f, "{extent}:{stride}"))
        };
        joined(self.dims.iter().map(spell), " ").fmt(f)?;
        if self.tiling.tile_dims() > 0 {
            write!(f, "; tiling {}", self.tiling)?;
        }
        Ok(())
    }
}

impl<'de> Deserialize<'de> for Geometry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(rename = "Geometry")]
        struct Unchecked {
            dims: List<(usize, usize)>,
            tiling: Tiling,
        }
        let Unchecked { dims, tiling } = Unchecked::deserialize(deserializer)?;
        Self::new(&dims, tiling).map_err(de::Error::custom)
    }
}
