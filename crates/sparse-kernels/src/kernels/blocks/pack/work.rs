//! The work lists of `blocks/work.cuh`, for every width.
//!
//! The wider X is, the more thread blocks each item makes, and the fewer bands need cutting. Bands
//! are listed longest first, so each width's list is some parts and then a tail of one shared list.

use std::cmp::Reverse;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};

const WHOLE_BAND: u32 = u32::MAX;

/// Mirrors the type in `blocks/work.cuh`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Item {
    band: u32,
    first: u32,
    end: u32,
    part: u32,
}

impl Item {
    pub fn whole(band: usize, units: Range<usize>) -> Self {
        let (first, end) = (units.start as u32, units.end as u32);
        Self { band: band as u32, first, end, part: WHOLE_BAND }
    }

    fn len(self) -> usize {
        (self.end - self.first) as usize
    }
}

/// What a kernel's items cost. A unit is a block or a stage.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grain {
    /// The items that fill the device, for one tile of columns.
    pub resident: usize,
    pub tile_cols: usize,
    /// The fewest units that repay a part's partial sums.
    pub least_units: usize,
}

/// How the longest bands are cut for some widths. The ranges index [`WorkLists::items`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Cut {
    pub widths: Range<usize>,
    pub parts: Range<usize>,
    /// An item for each band that is cut, whose units are its parts.
    pub bands: Range<usize>,
}

#[derive(Debug)]
pub(crate) struct WorkLists {
    /// Starts with every band, whole.
    pub items: Vec<Item>,
    pub cuts: Vec<Cut>,
}

impl WorkLists {
    /// `offsets` gives each band's first unit, and then the end.
    pub fn new(offsets: &[u32], grain: Grain) -> Self {
        let whole = |(band, units): (_, &[u32])| Item::whole(band, units[0] as _..units[1] as _);
        let mut items: Vec<_> = offsets.windows(2).enumerate().map(whole).collect();
        items.sort_by_key(|item| Reverse(item.len()));
        let (band_count, total) = (items.len(), offsets[items.len()] as usize);

        let (mut cuts, mut tiles) = (Vec::<Cut>::new(), 1);
        loop {
            let share = (total * tiles).div_ceil(grain.resident).max(grain.least_units);
            let long = items[..band_count].partition_point(|band| band.len() >= 2 * share);
            if long == 0 {
                return Self { items, cuts };
            }
            let (start, mut bands) = (items.len(), Vec::new());
            for index in 0..long {
                let (band, first_part) = (items[index], items.len() - start);
                let count = band.len() / share;
                let edge = |part: usize| band.first + (band.len() * part / count) as u32;
                items.extend((0..count).map(|part| Item {
                    first: edge(part),
                    end: edge(part + 1),
                    part: (first_part + part) as u32,
                    ..band
                }));
                bands.push(Item::whole(band.band as usize, first_part..first_part + count));
            }
            let widths = cuts.last().map_or(1, |cut| cut.widths.end)..tiles * grain.tile_cols + 1;
            let end = items.len();
            cuts.push(Cut { widths, parts: start..end, bands: end..end + long });
            items.extend(bands);
            tiles *= 2;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GRAIN: Grain = Grain { resident: 8, tile_cols: 16, least_units: 4 };

    #[test]
    fn even_bands_that_fill_the_device_stay_whole() {
        let offsets: Vec<_> = (0..=8).map(|band| band * 100).collect();
        assert_eq!(WorkLists::new(&offsets, GRAIN).cuts, []);
        assert_eq!(WorkLists::new(&[0], GRAIN).items, []);
    }

    #[test]
    fn a_long_band_is_cut_less_as_the_width_grows() {
        let lists = WorkLists::new(&[0, 3, 3, 77, 80], GRAIN);
        let counts: Vec<_> =
            lists.cuts.iter().map(|cut| (cut.widths.clone(), cut.parts.len())).collect();
        assert_eq!(counts, [(1..17, 7), (17..33, 3)]);
        let Cut { parts, bands, .. } = lists.cuts[1].clone();
        let units: Vec<_> = lists.items[parts].iter().map(|part| part.first..part.end).collect();
        assert_eq!(units, [3..27, 27..52, 52..77]);
        assert_eq!(lists.items[bands], [Item::whole(2, 0..3)]);
        assert_eq!(lists.items[0], Item::whole(2, 3..77));
    }
}
