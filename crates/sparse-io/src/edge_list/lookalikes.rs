//! Other tables of numbers that would pass for an edge list with no header.

use super::ambiguous;
use super::fields::Separator;
use crate::Fault;
use crate::matrix_market::Entries;

/// What is known of the lines so far.
#[derive(Default)]
pub(super) struct Survey {
    pub(super) edges: usize,
    first: ([u32; 2], f64),
    /// One more than the largest id in each column, after the first line.
    extents: [u32; 2],
    has_id_zero: bool,
    has_weight_zero: bool,
    has_other_than_times: bool,
    /// Some line is not its own number followed by two ids.
    has_unnumbered: bool,
    has_unequal_weights: bool,
}

impl Survey {
    pub(super) fn add(&mut self, entries: &Entries<f64>) {
        // Seconds or milliseconds since 1970, from 1985 to 2096.
        let is_time = |value: f64| (5e8..4e9).contains(&value) || (5e11..4e12).contains(&value);
        for (&cell, &value) in entries.cells.iter().zip(&entries.values) {
            if self.edges == 0 {
                self.first = (cell, value);
            } else {
                self.extents = [0, 1].map(|end| self.extents[end].max(cell[end] + 1));
                self.has_id_zero |= cell.contains(&0);
            }
            self.has_weight_zero |= value == 0.0;
            self.has_other_than_times |= !is_time(value);
            self.has_unnumbered |=
                cell[0] as usize != self.edges || f64::from(value as u32) != value;
            self.has_unequal_weights |= value != self.first.1;
            self.edges += 1;
        }
    }

    pub(super) fn nodes(&self) -> usize {
        let [source, target] = self.first.0.map(|id| id + 1);
        source.max(target).max(self.extents[0]).max(self.extents[1]) as usize
    }

    /// Refuses a table that is as likely to be something else.
    pub(super) fn check(&self, is_weighted: bool, separator: Separator) -> Result<(), Fault> {
        if self.starts_with_sizes(is_weighted) {
            return Err(ambiguous(
                "this line may be an edge or the sizes of what follows",
                "remove it if it gives sizes, or else put a header such as source,target above it",
            ));
        }
        if is_weighted && !self.has_other_than_times {
            return Err(ambiguous(
                "the third column may hold weights or Unix times",
                "put the header source,target,weight or source,target,time above the edges",
            ));
        }
        // A few edges often start from 0, 1, 2 by chance.
        let is_numbered = self.edges > 4 && !self.has_unnumbered && self.has_unequal_weights;
        if is_numbered && separator == Separator::Byte(b',') {
            return Err(ambiguous(
                "the first column may hold node ids or number the rows, as pandas' index does",
                "put the header source,target,weight or index,source,target above the edges",
            ));
        }
        if is_weighted && self.edges == 3 && self.has_weight_zero {
            return Err(ambiguous(
                "these lines may be three edges or a dense 3 x 3 matrix",
                "put the header source,target,weight above edges, or save a dense matrix as .npy",
            ));
        }
        Ok(())
    }

    /// Whether the first line fits `rows cols entries`, `nodes edges` or `rows cols`.
    fn starts_with_sizes(&self, is_weighted: bool) -> bool {
        let (([left, right], third), rest) = (self.first, self.edges - 1);
        // Files that give sizes often count from 1.
        let holds =
            |size: u32, end: usize| size + u32::from(!self.has_id_zero) >= self.extents[end];
        let is_square = left == right && left == self.extents[0].max(self.extents[1]);
        rest > 0
            && match is_weighted {
                true => third == rest as f64 && holds(left, 0) && holds(right, 1),
                false => is_square || right as usize == rest && holds(left, 0) && holds(left, 1),
            }
    }
}
