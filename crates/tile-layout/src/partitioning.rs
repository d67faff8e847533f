//! How a tensor is cut into tiles, whatever its extents.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::axis::{axes_of, has_repeats, joined, spelled};
use crate::{Axis, Geometry, List, StorageMisfit, Tiling};

/// Builds a [`StoragePartitioning`], from the fastest-varying tiles outwards.
///
/// ```
/// use tile_layout::{Axis, StorageLevels};
///
/// let (k, n) = (Axis::K, Axis::N);
/// let tiled = StorageLevels::new(&[(n, 4)]).tile(&[(n, 8), (k, 32)]).grid(&[n, k])?;
/// assert_eq!(tiled.to_string(), "[N4 N8 K32 | N K]");
/// # Ok::<(), tile_layout::StorageMisfit>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct StorageLevels {
    tiles: List<(Axis, usize)>,
}

impl StorageLevels {
    /// Starts with the innermost `(axis, count)` tiles, if any.
    pub fn new(tiles: &[(Axis, usize)]) -> Self {
        Self { tiles: tiles.into() }
    }

    /// Appends tiles. Each groups `count` copies of everything before it.
    pub fn tile(mut self, tiles: &[(Axis, usize)]) -> Self {
        self.tiles.extend_from_slice(tiles);
        self
    }

    /// Ends with the order in which what remains of each axis is nested, fastest first.
    ///
    /// # Errors
    /// `ZeroCount`, or `Order` if `order` repeats an axis or omits one that a tile uses.
    pub fn grid(self, order: &[Axis]) -> Result<StoragePartitioning, StorageMisfit> {
        let Self { tiles } = self;
        if let Some(&(axis, _)) = tiles.iter().find(|&&(_, count)| count == 0) {
            return Err(StorageMisfit::ZeroCount { axis });
        }
        if has_repeats(order.iter().copied()) || !axes_of(&tiles).all(|axis| order.contains(&axis))
        {
            let mut axes: Vec<_> = axes_of(&tiles).chain(order.iter().copied()).collect();
            axes.sort_unstable();
            axes.dedup();
            return Err(StorageMisfit::Order { order: order.to_vec(), axes });
        }
        Ok(StoragePartitioning { tiles, order: order.into() })
    }
}

/// How a tensor is stored: a list of tiles, then the order of what remains of each axis.
///
/// Both lists run from fastest-varying to slowest. It prints as `[N4 N8 K32 | N K]`. Build one with
/// [`StorageLevels`], or recover one from strides with [`new`](Self::new).
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct StoragePartitioning {
    tiles: List<(Axis, usize)>,
    order: List<Axis>,
}

impl StoragePartitioning {
    /// The `(axis, count)` tiles. Those of count 1 are kept, and affect equality.
    pub fn tiles(&self) -> &[(Axis, usize)] {
        &self.tiles
    }

    /// How what remains of each axis is nested once the tiles are taken out.
    pub fn order(&self) -> &[Axis] {
        &self.order
    }

    /// The axis of each dim that [`physical`](Self::physical) lists for extents on `axes`.
    ///
    /// It makes passes over `axes`. An axis's first appearance is its remainder, and later ones are
    /// its tiles, slowest first.
    pub fn labels(&self, axes: &[Axis]) -> impl Iterator<Item = Axis> + Clone {
        self.passes(axes).map(|(axis, _)| axis)
    }

    /// Each dim's axis, and the number of earlier dims on that axis.
    fn passes(&self, axes: &[Axis]) -> impl Iterator<Item = (Axis, usize)> + Clone {
        let passes = axes.iter().map(|&axis| self.dims_of(axis)).max().unwrap_or(0);
        (0..passes)
            .flat_map(move |pass| axes.iter().map(move |&axis| (axis, pass)))
            .filter(|&(axis, pass)| pass < self.dims_of(axis))
    }

    fn dims_of(&self, axis: Axis) -> usize {
        1 + axes_of(&self.tiles).filter(|&other| other == axis).count()
    }

    /// The extents and strides of a tensor stored this way, without gaps or padding.
    ///
    /// # Errors
    /// In this sequence: `Order` unless `extents` names exactly the axes of the order;
    /// `ZeroExtent`; `PartialTile` unless the tiles divide the extents; `Unrecordable` past the
    /// limits of a [`Tiling`]. `Overflow` if a tile or the tensor is too large to address.
    pub fn physical(&self, extents: &[(Axis, usize)]) -> Result<Geometry, StorageMisfit> {
        self.check_permutation(extents)?;
        let pieces = self.whole_pieces(extents)?;
        let axes: List<_> = axes_of(extents).collect();
        let tiling =
            Tiling::new(&axes.iter().map(|&axis| self.dims_of(axis)).collect::<List<_>>())?;
        let strides = crate::pieces::strides(&pieces)?;
        let dims = self.passes(&axes).filter_map(|(axis, pass)| {
            let slowest_first = pieces.iter().zip(&strides).rev();
            let (piece, &stride) =
                slowest_first.filter(|(piece, _)| piece.axis == axis).nth(pass)?;
            Some((piece.count, stride))
        });
        Geometry::new(&dims.collect::<List<_>>(), tiling)
    }

    pub(crate) fn check_permutation(&self, extents: &[(Axis, usize)]) -> Result<(), StorageMisfit> {
        if extents.len() == self.order.len() && self.is_covered_by(extents) {
            return Ok(());
        }
        Err(StorageMisfit::Order { order: self.order.to_vec(), axes: axes_of(extents).collect() })
    }

    /// Whether `extents` names each axis of the order, and no axis twice.
    pub(crate) fn is_covered_by(&self, extents: &[(Axis, usize)]) -> bool {
        let is_named = |&axis| axes_of(extents).any(|other| other == axis);
        !has_repeats(axes_of(extents)) && self.order.iter().all(is_named)
    }
}

impl fmt::Display for StoragePartitioning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{} | {}]", spelled(&self.tiles), joined(&self.order, " "))
    }
}

impl<'de> Deserialize<'de> for StoragePartitioning {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(rename = "StoragePartitioning")]
        struct Unchecked {
            tiles: List<(Axis, usize)>,
            order: List<Axis>,
        }
        let Unchecked { tiles, order } = Unchecked::deserialize(deserializer)?;
        StorageLevels { tiles }.grid(&order).map_err(de::Error::custom)
    }
}
