//! Rows of a product whose columns follow from those of the row above, and so need no gathering.
//!
//! The unknowns of one finite element's node have the same columns, and a stencil's rows have those
//! of the row above, each one further on.

use super::Result;
use super::operand::Rows;
use crate::Cpu;
use crate::runtime::memory::{Shared, zeroed};
use crate::runtime::pool;

const SAMPLED_ROWS: usize = 128;
/// Looking for them repays its mispredicted branches if one row in this many repeats.
const MOST_ROWS_PER_REPEAT: usize = 5;

pub(super) struct Repeats<'a> {
    a: Rows<'a>,
    /// Whether each row of B is the one above, one further on. It is empty if A's rows seldom are.
    b_moves_on: Vec<bool>,
}

/// How far on from the row above a row's columns are, if that is 0 or 1 for all of them.
#[inline(always)]
fn shift(matrix: Rows<'_>, row: usize) -> Option<u32> {
    let above = &matrix.columns[matrix.span(row.checked_sub(1)?)];
    let own = &matrix.columns[matrix.span(row)];
    let shift = own.first()?.wrapping_sub(*above.first()?);
    let is_alike = || above.iter().zip(own).all(|(&above, &own)| above + shift == own);
    (shift <= 1 && own.len() == above.len() && is_alike()).then_some(shift)
}

impl<'a> Repeats<'a> {
    /// There are none unless a sample of A's rows has enough.
    pub fn of(cpu: &Cpu, a: Rows<'a>, b: Rows<'_>) -> Result<Option<Self>> {
        // In threes, since a stride could keep missing the rows of a node that repeat.
        let firsts = (0..a.count()).step_by(3 * a.count().div_ceil(SAMPLED_ROWS).max(1));
        let sample = firsts.flat_map(|first| first..a.count().min(first + 3));
        let is_common = |wanted| {
            let found = sample.clone().filter(|&row| shift(a, row) == Some(wanted)).count();
            found * MOST_ROWS_PER_REPEAT > sample.clone().count()
        };
        if !is_common(1) {
            return Ok(is_common(0).then_some(Self { a, b_moves_on: Vec::new() }));
        }
        let (threads, mut b_moves_on) = (b.threads(cpu), zeroed(b.count())?);
        let to = Shared(b_moves_on.as_mut_ptr());
        pool::run(threads, threads, &|part| {
            // SAFETY: parts have disjoint rows.
            b.share(threads, part)
                .for_each(|row| unsafe { *to.at(row) = shift(b, row) == Some(1) });
        });
        Ok(Some(Self { a, b_moves_on }))
    }

    /// How far on from the row above this row of the product is, if it repeats that.
    #[inline(always)]
    pub fn shift(&self, row: usize) -> Option<u32> {
        let moves_on = |&inner: &u32| self.b_moves_on.get(inner as usize) == Some(&true);
        shift(self.a, row)
            .filter(|&shift| shift == 0 || self.a.columns[self.a.span(row)].iter().all(moves_on))
    }
}
