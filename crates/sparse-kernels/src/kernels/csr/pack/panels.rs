//! Cuts a CSR matrix into the panels and stages of `csr/staged.cuh`, which describes the layout.

use bytemuck::{bytes_of, cast_slice};
use sparse_format::{Csr, Element};

use crate::kernels::csr::geometry::{PANEL_ROWS, PANEL_WARPS, WARP_ROWS};

const DEPTH: usize = 64;
const LINE_BYTES: usize = 512;
const LIST_BYTES: usize = 8192;
const COPY_BYTES: usize = 16;
const UNUSED_LINE: u32 = u32::MAX;
pub(crate) const SHARED_BYTES: usize = 2 * ((DEPTH + 1) * LINE_BYTES + LIST_BYTES);

type Bounds = [[u16; 8]; PANEL_WARPS];

#[derive(Debug, Default)]
pub(crate) struct Panels {
    pub panel_offsets: Vec<u32>,
    pub x_rows: Vec<u32>,
    pub list_offsets: Vec<u64>,
    pub lists: Vec<u8>,
}

/// A stage that is being filled.
struct Stage<Sum> {
    x_rows: Vec<u32>,
    /// Each row's places and values.
    rows: [Vec<(u32, Sum)>; PANEL_ROWS],
    pairs: usize,
}

impl Panels {
    pub fn new<T: Element>(csr: &Csr<T>) -> Self {
        let max_pairs =
            (LIST_BYTES - size_of::<Bounds>()) / (2 * (4 + size_of::<T::Accumulator>()));
        let mut panels = Self { panel_offsets: vec![0], list_offsets: vec![0], ..Self::default() };
        let rows = std::array::from_fn(|_| Vec::new());
        let (mut stage, mut entries) = (Stage { x_rows: Vec::new(), rows, pairs: 0 }, Vec::new());
        for first in (0..csr.shape().rows()).step_by(PANEL_ROWS) {
            entries.clear();
            for row in first..csr.shape().rows().min(first + PANEL_ROWS) {
                let (columns, values) = csr.row(row);
                let within = (row - first) as u8;
                entries
                    .extend(columns.iter().zip(values).map(|(&col, &value)| (col, within, value)));
            }
            entries.sort_by_key(|&(col, ..)| col);
            for column in entries.chunk_by(|left, right| left.0 == right.0) {
                if stage.x_rows.len() == DEPTH || stage.pairs + column.len() > max_pairs {
                    panels.push(&mut stage);
                }
                let place = (stage.x_rows.len() * LINE_BYTES) as u32;
                stage.x_rows.push(column[0].0);
                for &(_, row, value) in column {
                    let row = &mut stage.rows[usize::from(row)];
                    row.push((place, T::Accumulator::from_f64(value.to_f64())));
                    stage.pairs += row.len() % 2;
                }
            }
            if stage.pairs > 0 {
                panels.push(&mut stage);
            }
            panels.panel_offsets.push(panels.list_offsets.len() as u32 - 1);
        }
        panels
    }

    /// Where each pair of values starts, if the lists are taken as an array of sums.
    pub fn value_pairs<Sum>(&self) -> Vec<u64> {
        let (places, pair) = (size_of::<[u32; 2]>(), size_of::<[u32; 2]>() + size_of::<[Sum; 2]>());
        let of_stage = |span: &[u64]| {
            let first = span[0] + size_of::<Bounds>() as u64;
            // What pads a list is shorter than a pair.
            let count = (span[1] - first) as usize / pair;
            (first + places as u64..).step_by(pair).take(count)
        };
        let bytes = self.list_offsets.windows(2).flat_map(of_stage);
        bytes.map(|byte| byte / size_of::<Sum>() as u64).collect()
    }

    /// Appends a stage, and leaves it empty.
    fn push<Sum: Element>(&mut self, stage: &mut Stage<Sum>) {
        stage.x_rows.resize(DEPTH, UNUSED_LINE);
        self.x_rows.append(&mut stage.x_rows);
        let (mut bounds, mut end) = (Bounds::default(), 0);
        for (bounds, rows) in bounds.iter_mut().zip(stage.rows.chunks(WARP_ROWS)) {
            bounds[0] = end;
            for (bound, row) in bounds[1..].iter_mut().zip(rows) {
                end += row.len().div_ceil(2) as u16;
                *bound = end;
            }
        }
        self.lists.extend_from_slice(bytes_of(&bounds));
        let padding = ((DEPTH * LINE_BYTES) as u32, Sum::zeroed());
        for row in &mut stage.rows {
            for pair in row.chunks(2) {
                let (first, second) = (pair[0], *pair.get(1).unwrap_or(&padding));
                self.lists.extend_from_slice(cast_slice(&[first.0, second.0]));
                self.lists.extend_from_slice(cast_slice(&[first.1, second.1]));
            }
            row.clear();
        }
        stage.pairs = 0;
        self.lists.resize(self.lists.len().next_multiple_of(COPY_BYTES), 0);
        self.list_offsets.push(self.lists.len() as u64);
    }
}

#[cfg(test)]
mod tests {
    use sparse_format::Coo;

    use super::*;

    fn panels<T: Element>(rows: usize, columns: impl Fn(usize) -> Vec<usize>) -> Panels {
        let one = T::from_f64(1.0);
        let triplets =
            (0..rows).flat_map(|row| columns(row).into_iter().map(move |c| (row, c, one)));
        Panels::new(&Coo::from_triplets((rows, 1000), triplets).unwrap().to_csr().unwrap())
    }

    #[test]
    fn a_stage_names_only_the_columns_in_use() {
        let packed =
            panels::<f32>(130, |row| if row / 64 == 1 { vec![] } else { vec![7, 900 + row / 2] });
        assert_eq!(packed.panel_offsets, [0, 1, 1, 2]);
        assert_eq!(packed.x_rows[DEPTH..][..3], [7, 964, UNUSED_LINE]);
    }

    #[test]
    fn dense_panels_take_shallower_stages() {
        let full = |_| (0..200).collect();
        for packed in [panels::<f32>(64, full), panels::<f64>(64, full)] {
            let longest = packed.list_offsets.windows(2).map(|span| span[1] - span[0]).max();
            assert!((LIST_BYTES * 3 / 4..=LIST_BYTES).contains(&(longest.unwrap() as usize)));
        }
    }
}
