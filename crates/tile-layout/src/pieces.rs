//! A partitioning's pieces over given extents, and the tiles that they hold.

use std::fmt::Debug;
use std::ops::Deref;

use crate::axis::{axes_of, position_of};
use crate::{Axis, List, StorageMisfit, StoragePartitioning, TileMisfit};

/// A tile, or what remains of an axis. Only a remainder may be split.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Piece {
    pub axis: Axis,
    pub count: usize,
    pub is_remainder: bool,
}

/// Why extents have no pieces. Each public error has its own name for these.
pub(crate) enum PieceError {
    ZeroExtent { axis: Axis },
    Indivisible { axis: Axis, extent: usize, tile: usize },
    Overflow { axis: Axis },
}

impl From<PieceError> for TileMisfit {
    fn from(error: PieceError) -> Self {
        match error {
            PieceError::ZeroExtent { axis } => Self::ZeroExtent { axis },
            PieceError::Indivisible { axis, extent, tile } => Self::Unwhole { axis, extent, tile },
            PieceError::Overflow { axis } => Self::Overflow { axis },
        }
    }
}

impl From<PieceError> for StorageMisfit {
    fn from(error: PieceError) -> Self {
        match error {
            PieceError::ZeroExtent { axis } => Self::ZeroExtent { axis },
            PieceError::Indivisible { axis, extent, tile } => {
                Self::PartialTile { axis, extent, tile }
            }
            PieceError::Overflow { axis } => Self::Overflow { axis },
        }
    }
}

/// Each piece's stride, and then the length of the whole.
pub(crate) fn strides(pieces: &[Piece]) -> Result<List<usize>, PieceError> {
    let mut strides = List::from_elem(1_usize, 1);
    for (index, &Piece { axis, count, .. }) in pieces.iter().enumerate() {
        strides.push(strides[index].checked_mul(count).ok_or(PieceError::Overflow { axis })?);
    }
    Ok(strides)
}

impl StoragePartitioning {
    /// Checks that the storage starts with the tile `wanted`, given fastest first.
    ///
    /// Stored tiles may be joined but not split. This knows nothing of gaps or addresses, so a
    /// vector load also needs [`Geometry::check_vector_access`](crate::Geometry::check_vector_access).
    ///
    /// # Errors
    /// Names the first pair of `wanted` that does not match, or what is wrong with `extents`.
    pub fn holds(
        &self,
        wanted: &[(Axis, usize)],
        extents: &[(Axis, usize)],
    ) -> Result<(), TileMisfit> {
        if let Some(&(axis, _)) = wanted.iter().find(|&&(_, count)| count == 0) {
            return Err(TileMisfit::ZeroCount { axis });
        }
        let mut pieces = self.varying_pieces(extents)?.peekable();
        for &(axis, count) in wanted {
            let mut need = count;
            while need > 1 {
                let front = pieces.peek_mut().ok_or(TileMisfit::RunsOut { wanted: axis })?;
                if front.axis != axis {
                    return Err(TileMisfit::Interleaved { wanted: axis, found: front.axis });
                } else if need.is_multiple_of(front.count) {
                    need /= front.count;
                    pieces.next();
                } else if front.is_remainder && front.count.is_multiple_of(need) {
                    front.count /= need;
                    need = 1;
                } else {
                    return Err(TileMisfit::Overshoots { axis, wanted: count, piece: front.count });
                }
            }
        }
        Ok(())
    }

    /// The growing boxes at the start of the storage, inside which each axis has a single stride.
    ///
    /// # Errors
    /// If `extents` does not fit the order, or is not a positive number of whole tiles.
    #[allow(clippy::type_complexity)]
    pub fn contiguous_tiles(
        &self,
        extents: &[(Axis, usize)],
    ) -> Result<
        impl Iterator<Item: Deref<Target = [(Axis, usize)]> + Debug> + Debug + use<>,
        TileMisfit,
    > {
        let mut tile = List::<(Axis, usize)>::new();
        Ok(self
            .varying_pieces(extents)?
            .map_while(move |Piece { axis, count, .. }| {
                match position_of(axis, &tile) {
                    None => tile.push((axis, count)),
                    Some(last) if last + 1 == tile.len() => tile[last].1 *= count,
                    Some(_) => return None,
                }
                Some(tile.clone())
            })
            .fuse())
    }

    /// The pieces of count above 1. `extents` may name axes that the order does not.
    fn varying_pieces(
        &self,
        extents: &[(Axis, usize)],
    ) -> Result<impl Iterator<Item = Piece> + Debug + use<>, TileMisfit> {
        if !self.is_covered_by(extents) {
            let (order, axes) = (self.order().to_vec(), axes_of(extents).collect());
            return Err(TileMisfit::Order { order, axes });
        }
        Ok(self.whole_pieces(extents)?.into_iter().filter(|piece| piece.count > 1))
    }

    /// The pieces over `extents`, which cover the order and must be whole tiles.
    pub(crate) fn whole_pieces(
        &self,
        extents: &[(Axis, usize)],
    ) -> Result<List<Piece>, PieceError> {
        if let Some(&(axis, _)) = extents.iter().find(|&&(_, extent)| extent == 0) {
            return Err(PieceError::ZeroExtent { axis });
        }
        self.pieces(extents, |axis, extent, tile| match extent % tile {
            0 => Ok(extent / tile),
            _ => Err(PieceError::Indivisible { axis, extent, tile }),
        })
    }

    /// The pieces over `extents`, which cover the order and are rounded up to whole tiles.
    pub(crate) fn padded_pieces(
        &self,
        extents: &[(Axis, usize)],
    ) -> Result<List<Piece>, PieceError> {
        self.pieces(extents, |_, extent, tile| Ok(extent.div_ceil(tile)))
    }

    fn pieces(
        &self,
        extents: &[(Axis, usize)],
        remainder: impl Fn(Axis, usize, usize) -> Result<usize, PieceError>,
    ) -> Result<List<Piece>, PieceError> {
        let tiles = self.tiles().iter();
        let mut pieces: List<_> =
            tiles.map(|&(axis, count)| Piece { axis, count, is_remainder: false }).collect();
        for &axis in self.order() {
            let position = position_of(axis, extents).expect("the caller checked the axes");
            let tile = (self.tiles().iter().filter(|tile| tile.0 == axis))
                .try_fold(1_usize, |product, &(_, count)| product.checked_mul(count))
                .ok_or(PieceError::Overflow { axis })?;
            let count = remainder(axis, extents[position].1, tile)?;
            pieces.push(Piece { axis, count, is_remainder: true });
        }
        Ok(pieces)
    }
}
