//! Cutting a tensor into boxes in which the offsets of two placements are both linear.
//!
//! An offset is a sum of one term per axis, so each axis is cut on its own. Where one placement's
//! tiles divide the other's, an axis needs at most one segment per digit.

use super::nest::{Loop, Nest, Offsets};
use crate::placement::Digit;

/// The indices to cover along one axis, and its digits in each placement, fastest first.
#[derive(Clone, Copy)]
pub(super) struct AxisRange<'a> {
    pub start: usize,
    pub end: usize,
    pub from: &'a [Digit],
    pub to: &'a [Digit],
}

/// Visits nests that hold each element of `ranges` exactly once.
pub(super) fn cover(ranges: &[AxisRange<'_>], visit: &mut dyn FnMut(Nest)) {
    if ranges.iter().all(|range| range.start < range.end) {
        cover_within(&Nest::default(), ranges, visit);
    }
}

fn cover_within(outer: &Nest, ranges: &[AxisRange<'_>], visit: &mut dyn FnMut(Nest)) {
    let Some((range, others)) = ranges.split_first() else { return visit(outer.clone()) };
    let mut cut = |outer: &Nest, mut start: usize, end: usize| {
        while start < end {
            let mut nest = outer.clone();
            start += range.append_segment(&mut nest, start, end);
            cover_within(&nest, others, visit);
        }
    };
    // Tiles of 3 and 4 cut an axis finely, but the cuts repeat every 12, so one loop serves them all.
    let mut start = range.start;
    if let Some(period) = range.period()
        && start.is_multiple_of(period)
        && let count @ 2.. = (range.end - start) / period
    {
        let mut repeated = outer.clone();
        repeated.loops.push(Loop { count, stride: range.offsets(period) });
        cut(&repeated, start, start + period);
        start += count * period;
    }
    cut(outer, start, range.end);
}

impl AxisRange<'_> {
    fn offsets(&self, index: usize) -> Offsets {
        let offset = |digits: &[Digit]| digits.iter().map(|digit| digit.offset(index)).sum();
        Offsets { from: offset(self.from), to: offset(self.to) }
    }

    /// The sizes of the tiles of both placements. An offset jumps only at their multiples.
    fn units(&self) -> impl Iterator<Item = usize> {
        self.from.iter().chain(self.to).map(|digit| digit.unit)
    }

    /// The least common multiple of the tile sizes, unless it overflows.
    fn period(&self) -> Option<usize> {
        self.units().try_fold(1, |period, unit| (period / gcd(period, unit)).checked_mul(unit))
    }

    /// Adds to `nest` the longest linear segment that begins at `start`, and returns its length.
    fn append_segment(&self, nest: &mut Nest, start: usize, end: usize) -> usize {
        nest.start = nest.start.advanced(self.offsets(start), 1);
        let mut len = 1;
        // What has been taken can be repeated only if every copy meets the tiles in the same way.
        while start.is_multiple_of(len)
            && self.units().all(|unit| unit.is_multiple_of(len) || len.is_multiple_of(unit))
        {
            let jumps = self.units().filter(|&unit| unit > len).map(|unit| unit - start % unit);
            let count = jumps.fold(end - start, usize::min) / len;
            if count == 1 {
                break;
            }
            nest.loops.push(Loop { count, stride: self.offsets(len) });
            len *= count;
        }
        len
    }
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}
