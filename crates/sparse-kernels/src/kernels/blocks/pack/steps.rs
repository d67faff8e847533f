//! Deals a matrix's blocks out to the lanes and steps of `blocks/spmv.cuh`.

use sparse_format::CsrPattern;

use super::pieces::{Place, Source};

pub(crate) const LANES: usize = 32;
const PACK_BYTES: usize = 16;
const PADDING: u32 = u32::MAX;

#[derive(Debug)]
pub(crate) struct Steps {
    /// Each band's first step, and then the end.
    pub band_offsets: Vec<u32>,
    pub block_columns: Vec<u32>,
    pub sources: Vec<Source>,
}

/// The steps of each band, with `lanes` to a block row.
fn band_steps(pattern: &CsrPattern, lanes: usize) -> impl Iterator<Item = usize> {
    let (offsets, rows) = (pattern.offsets(), pattern.shape().rows());
    (0..rows).step_by(LANES / lanes).map(move |first| {
        let band = &offsets[first..=rows.min(first + LANES / lanes)];
        let longest = band.windows(2).map(|span| span[1] - span[0]).max().unwrap_or(0);
        (longest as usize).div_ceil(lanes)
    })
}

/// The lanes to a block row that take the fewest steps, and the number of those steps.
///
/// A band costs about one step more to start and finish, and a device with fewer bands than
/// `resident_warps` runs that much below its speed.
pub(crate) fn choose_lanes(pattern: &CsrPattern, resident_warps: usize) -> (usize, usize) {
    let choices = (0..=LANES.ilog2()).map(|log2| {
        let lanes = 1 << log2;
        let bands = pattern.shape().rows().div_ceil(LANES / lanes).max(1);
        let steps: usize = band_steps(pattern, lanes).sum();
        ((steps + bands) * resident_warps / bands.min(resident_warps), lanes, steps)
    });
    let (_, lanes, steps) = choices.min().expect("there are six choices");
    (lanes, steps)
}

impl Steps {
    /// `cols` is the matrix's number of columns.
    pub fn new(pattern: &CsrPattern, block: usize, cols: usize, lanes: usize) -> Self {
        let mut band_offsets = vec![0];
        band_offsets.extend(band_steps(pattern, lanes).scan(0, |end, steps| {
            *end += steps as u32;
            Some(*end)
        }));
        let places = band_offsets[band_offsets.len() - 1] as usize * LANES;
        let (mut block_columns, mut sources) = (vec![PADDING; places], vec![Source::ZEROS; places]);
        for row in 0..pattern.shape().rows() {
            let first = band_offsets[row * lanes / LANES] as usize * LANES + row * lanes % LANES;
            for (within, stored) in pattern.row_range(row).enumerate() {
                let place = first + within / lanes * LANES + within % lanes;
                let col = pattern.columns()[stored];
                block_columns[place] = col;
                let inside = block.min(cols - col as usize * block) as u32;
                sources[place] = Source { first_value: (stored * block * block) as u32, inside };
            }
        }
        Self { band_offsets, block_columns, sources }
    }
}

/// Where each value of a step comes from.
pub(crate) fn step_order(block: usize, element_bytes: usize) -> Vec<Place> {
    let offsets: Vec<_> = (0..(block * block) as u16).collect();
    let mut order = Vec::new();
    for pack in offsets.chunks((PACK_BYTES / element_bytes).min(1 << offsets.len().ilog2())) {
        for piece in 0..LANES as u16 {
            order.extend(pack.iter().map(|&offset| Place { piece, offset }));
        }
    }
    order
}

#[cfg(test)]
mod tests {
    use sparse_format::Coo;

    use super::*;

    fn pattern(rows: usize, length: impl Fn(usize) -> usize) -> CsrPattern {
        let triplets = (0..rows).flat_map(|row| (0..length(row)).map(move |col| (row, col, 1.0)));
        Coo::from_triplets((rows, 500), triplets).unwrap().to_csr().unwrap().pattern().clone()
    }

    #[test]
    fn rows_get_more_lanes_if_they_are_few_or_uneven() {
        assert_eq!(choose_lanes(&pattern(640, |_| 27), 16), (1, 20 * 27));
        assert_eq!(choose_lanes(&pattern(64, |_| 27), 16).0, 8);
        assert_eq!(
            choose_lanes(&pattern(640, |row| if row % 32 == 0 { 400 } else { 20 }), 16).0,
            16
        );
    }

    #[test]
    fn a_rows_blocks_go_round_its_lanes() {
        let steps = Steps::new(&pattern(2, |row| 3 - 2 * row), 3, 8, 2);
        assert_eq!(steps.band_offsets, [0, 2]);
        assert_eq!(steps.block_columns[..4], [0, 1, 0, PADDING]);
        assert_eq!(steps.sources[LANES], Source { first_value: 18, inside: 2 });
    }
}
