//! Coordinates to offsets and back.

use std::fmt::{self, Debug};
use std::ops::Deref;

use crate::axis::{position_of, spelled};
use crate::pieces::{Piece, strides};
use crate::{Axis, List, StorageMisfit, StoragePartitioning};

/// One piece, seen as a digit of a coordinate: it adds `index / unit % count * stride` to the
/// offset, where `index` is the coordinate along the axis at `position` among the extents.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Digit {
    pub position: usize,
    pub unit: usize,
    pub count: usize,
    pub stride: usize,
}

impl Digit {
    pub fn offset(&self, index: usize) -> usize {
        index / self.unit % self.count * self.stride
    }
}

/// A [`StoragePartitioning`] laid over extents: where each element of a tensor lies in its buffer.
///
/// Partial tiles are padded to whole ones. Coordinates list the axes as the extents do.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Placement {
    partitioning: StoragePartitioning,
    extents: List<(Axis, usize)>,
    padded_extents: List<(Axis, usize)>,
    /// Fastest first. Pieces of count 1 are left out, and neighbours on one axis are joined.
    digits: List<Digit>,
    len: usize,
}

impl StoragePartitioning {
    /// Places a tensor of `extents`, which need not be whole tiles, and may be zero.
    ///
    /// # Errors
    /// `Order` unless `extents` names exactly the axes of the order, or `Overflow`.
    pub fn over(&self, extents: &[(Axis, usize)]) -> Result<Placement, StorageMisfit> {
        self.check_permutation(extents)?;
        let pieces = self.padded_pieces(extents)?;
        let strides = strides(&pieces)?;
        let mut padded_extents: List<_> = extents.iter().map(|&(axis, _)| (axis, 1)).collect();
        let mut digits = List::<Digit>::new();
        for (&Piece { axis, count, .. }, &stride) in pieces.iter().zip(&strides) {
            let position = position_of(axis, extents).expect("the axes were checked above");
            let unit: usize = padded_extents[position].1;
            // An empty tensor's strides stay at zero, so they do not bound this product.
            padded_extents[position].1 =
                unit.checked_mul(count).ok_or(StorageMisfit::Overflow { axis })?;
            match digits.last_mut() {
                _ if count <= 1 => {}
                Some(last) if last.position == position => last.count *= count,
                _ => digits.push(Digit { position, unit, count, stride }),
            }
        }
        let (partitioning, len) = (self.clone(), strides[pieces.len()]);
        Ok(Placement { partitioning, extents: extents.into(), padded_extents, digits, len })
    }
}

impl Placement {
    /// How the tensor is cut into tiles.
    pub fn partitioning(&self) -> &StoragePartitioning {
        &self.partitioning
    }

    /// The tensor's extents.
    pub fn extents(&self) -> &[(Axis, usize)] {
        &self.extents
    }

    /// The extents, rounded up to whole tiles.
    pub fn padded_extents(&self) -> &[(Axis, usize)] {
        &self.padded_extents
    }

    /// The length of the buffer, padding included.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether an extent is zero.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Where an element lies, or `None` if the tensor has no such element.
    pub fn offset(&self, coordinate: &[usize]) -> Option<usize> {
        self.contains(coordinate).then(|| self.offset_within(coordinate))
    }

    /// The element that lies at `offset`, or `None` for padding and past the end.
    pub fn coordinate(
        &self,
        offset: usize,
    ) -> Option<impl Deref<Target = [usize]> + Debug + use<>> {
        if offset >= self.len {
            return None;
        }
        let mut coordinate = List::from_elem(0, self.extents.len());
        for digit in &self.digits {
            coordinate[digit.position] += offset / digit.stride % digit.count * digit.unit;
        }
        self.contains(&coordinate).then_some(coordinate)
    }

    /// A grid of each element's offset, with the last axis across and the one before it down.
    /// Further axes give further grids, after an empty line.
    ///
    /// ```
    /// use tile_layout::{Axis, StorageLevels};
    ///
    /// let (k, n) = (Axis::K, Axis::N);
    /// let panels = StorageLevels::new(&[(k, 2)]).grid(&[n, k])?.over(&[(k, 2), (n, 3)])?;
    /// assert_eq!(panels.picture().to_string(), "0 2 4\n1 3 5\n");
    /// # Ok::<(), tile_layout::StorageMisfit>(())
    /// ```
    pub fn picture(&self) -> impl fmt::Display {
        fmt::from_fn(|f| if self.is_empty() { Ok(()) } else { self.draw(f) })
    }

    fn draw(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let last: List<_> = self.extents.iter().map(|&(_, extent)| extent - 1).collect();
        let width = (self.len - 1).checked_ilog10().unwrap_or(0) as usize + 1;
        let mut coordinate = List::from_elem(0, last.len());
        loop {
            write!(f, "{:width$}", self.offset_within(&coordinate))?;
            let Some(step) = (0..last.len()).rfind(|&axis| coordinate[axis] < last[axis]) else {
                return writeln!(f);
            };
            coordinate[step] += 1;
            coordinate[step + 1..].fill(0);
            f.write_str(match last.len() - step {
                1 => " ",
                2 => "\n",
                _ => "\n\n",
            })?;
        }
    }

    pub(crate) fn digits(&self) -> &[Digit] {
        &self.digits
    }

    fn contains(&self, coordinate: &[usize]) -> bool {
        coordinate.len() == self.extents.len()
            && coordinate.iter().zip(&self.extents).all(|(index, (_, extent))| index < extent)
    }

    fn offset_within(&self, coordinate: &[usize]) -> usize {
        self.digits.iter().map(|digit| digit.offset(coordinate[digit.position])).sum()
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} over {}", self.partitioning, spelled(&self.extents))
    }
}
