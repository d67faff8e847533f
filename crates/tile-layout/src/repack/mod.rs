//! Moving a tensor from one placement to another.
//!
//! `cover` cuts the tensor into boxes in which both offsets are linear. Each box is a `Nest` of
//! loops, which `copy` runs in an order that suits the cache.

mod copy;
mod cover;
mod nest;
mod transpose;

use crate::axis::position_of;
use crate::placement::Digit;
use crate::{List, Placement, StorageMisfit};
use copy::Copier;
use cover::{AxisRange, cover};

/// Copies a tensor from `source` to `destination`, filling partial tiles with `padding`.
///
/// The two placements may list their axes differently. Every element of `destination` is written,
/// and the padding of `source` is never read. It runs on the calling thread.
///
/// # Errors
/// `DifferentExtents`, or `WrongLength` unless each buffer is exactly as long as its placement.
/// Nothing is written then.
pub fn repack<T: Copy>(
    source: &[T],
    from: &Placement,
    destination: &mut [T],
    to: &Placement,
    padding: T,
) -> Result<(), StorageMisfit> {
    let (from_extents, extents) = (from.extents(), to.extents());
    if from_extents.len() != extents.len() || !extents.iter().all(|e| from_extents.contains(e)) {
        let (from, to) = (from_extents.to_vec(), extents.to_vec());
        return Err(StorageMisfit::DifferentExtents { from, to });
    }
    for (buffer, expected, found) in
        [("source", from.len(), source.len()), ("destination", to.len(), destination.len())]
    {
        if found != expected {
            return Err(StorageMisfit::WrongLength { buffer, expected, found });
        }
    }
    if to.is_empty() {
        return Ok(());
    }

    let (from_digits, to_digits) = (digits_by_axis(from, to), digits_by_axis(to, to));
    let mut ranges: List<_> = (extents.iter().zip(&from_digits).zip(&to_digits))
        .map(|((&(_, extent), from), to)| AxisRange { start: 0, end: extent, from, to })
        .collect();
    let mut copier = Copier::new(source, destination);
    cover(&ranges, &mut |nest| copier.copy(nest));

    // Each axis pads a slab, which spans the padding of the axes before it too.
    ranges.iter_mut().for_each(|range| range.from = &[]);
    for (position, &(_, padded)) in to.padded_extents().iter().enumerate() {
        let range = &mut ranges[position];
        (range.start, range.end) = (range.end, padded);
        cover(&ranges, &mut |nest| nest.fill(destination, padding));
        ranges[position].start = 0;
    }
    Ok(())
}

/// The digits of each axis of `placement`, with the axes listed as in `listing`.
fn digits_by_axis(placement: &Placement, listing: &Placement) -> List<List<Digit>> {
    let digits_of = |&(axis, _): &_| {
        let position = position_of(axis, placement.extents());
        placement
            .digits()
            .iter()
            .filter(|digit| Some(digit.position) == position)
            .copied()
            .collect()
    };
    listing.extents().iter().map(digits_of).collect()
}
