//! ILU(0) and IC(0): elimination that keeps to the matrix's own pattern, a row at a time.

use std::ops::Range;

use sparse_format::{CsrPattern, Field};

use super::Result;
use crate::runtime::memory::zeroed;

/// Which factors to find.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Factorisation {
    /// L below the diagonal, whose own is 1, and U from the diagonal on.
    Lu,
    /// L, for `L Lᴴ`.
    Cholesky,
}

/// The first pivot that cannot be used.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct BadPivot {
    pub row: usize,
    /// Its real part, or NaN if it or anything else in its row is not finite.
    pub value: f64,
}

/// A row this many times as long as another is searched for the other's columns. Reading a graph's hubs
/// whole for each of their neighbours would take quadratic time.
const SEARCH_RATIO: usize = 16;

/// The row that is being eliminated.
struct Marked<'a> {
    columns: &'a [u32],
    /// For each column, one more than the last entry that was marked there.
    places: Vec<u32>,
}

impl Marked<'_> {
    /// Calls `visit` with each entry of `own`, which is marked, and that of `other` in the same column.
    #[inline(always)]
    fn meet(&self, own: Range<usize>, other: Range<usize>, mut visit: impl FnMut(usize, usize)) {
        let columns = &self.columns[other.clone()];
        if other.len() > SEARCH_RATIO * own.len() {
            for entry in own {
                columns
                    .binary_search(&self.columns[entry])
                    .into_iter()
                    .for_each(|at| visit(entry, other.start + at));
            }
            return;
        }
        for (theirs, &col) in other.zip(columns) {
            let entry = (self.places[col as usize] as usize).wrapping_sub(1);
            if own.contains(&entry) {
                visit(entry, theirs);
            }
        }
    }
}

pub(super) fn factorise<T: Field>(
    kind: Factorisation,
    pattern: &CsrPattern,
    values: &mut [T],
) -> Result<Option<BadPivot>> {
    let (size, columns) = (pattern.shape().rows(), pattern.columns());
    let (mut marked, mut pivots) =
        (Marked { columns, places: zeroed(size)? }, zeroed::<u32>(size)?);
    for row in 0..size {
        let own = pattern.row_range(row);
        own.clone().for_each(|entry| marked.places[columns[entry] as usize] = entry as u32 + 1);
        let pivot = marked.places[row] as usize - 1;
        pivots[row] = pivot as u32;
        for entry in own.start..pivot {
            let earlier = columns[entry] as usize;
            let (span, divisor) = (pattern.row_range(earlier), pivots[earlier] as usize);
            let mut value = values[entry];
            if kind == Factorisation::Cholesky {
                marked.meet(own.start..entry, span.start..divisor, |own, theirs| {
                    value -= values[own] * values[theirs].conjugate();
                });
            }
            let factor = value.over(values[divisor]);
            values[entry] = factor;
            match kind {
                Factorisation::Cholesky => values[pivot] -= factor * factor.conjugate(),
                Factorisation::Lu => {
                    marked.meet(entry + 1..own.end, divisor + 1..span.end, |own, theirs| {
                        values[own] -= factor * values[theirs];
                    })
                }
            }
        }
        let is_finite =
            values[own].iter().all(|value| value.to_parts().iter().all(|part| part.is_finite()));
        let value = if is_finite { values[pivot].to_f64() } else { f64::NAN };
        match kind {
            Factorisation::Cholesky if value > 0.0 => values[pivot] = T::from_f64(value.sqrt()),
            Factorisation::Lu if is_finite && !values[pivot].is_zero() => {}
            _ => return Ok(Some(BadPivot { row, value })),
        }
    }
    Ok(None)
}
