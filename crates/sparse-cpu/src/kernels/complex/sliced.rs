//! One task's rows in runs of one length.

use std::ops::Range;

use sparse_format::backend::Words;
use sparse_format::{Csr, Element};

use crate::CpuError;
use crate::runtime::memory::{held, push, reserve, with_capacity, zeroed_huge_pages};
use crate::runtime::partition::steps;
use crate::runtime::runs::Run;

/// Rows are sorted this many at a time, so that a slice's rows stay near each other in X and Y.
const WINDOW: usize = 1024;

pub(super) struct Sliced<V> {
    /// Each run, and the column that its own count from if they are narrow.
    runs: Vec<(Run, Option<u32>)>,
    rows: Vec<u32>,
    narrow: Vec<u16>,
    wide: Vec<u32>,
    pub values: Vec<V>,
}

/// Columns of any width. Unsafe code relies on each being one of the matrix's.
#[derive(Clone, Copy)]
pub(super) enum Columns<'a> {
    /// Distances from a column.
    Near(usize, &'a [u16]),
    Words(Words<'a>),
}

impl<V: Element> Sliced<V> {
    pub fn new(csr: &Csr<V>, rows: Range<usize>) -> Result<Self, CpuError> {
        let (pattern, offsets) = (csr.pattern(), csr.pattern().offsets());
        let entries =
            |rows: &Range<usize>| offsets[rows.start] as usize..offsets[rows.end] as usize;
        let mut all = Self {
            runs: Vec::new(),
            rows: with_capacity(rows.len())?,
            narrow: Vec::new(),
            wide: Vec::new(),
            values: zeroed_huge_pages(entries(&rows).len())?,
        };
        let (mut keys, mut first) = (with_capacity(WINDOW)?, 0);
        for window in steps(rows, WINDOW) {
            let columns = pattern.columns()[entries(&window)].iter();
            let (least, most) =
                columns.fold((u32::MAX, 0), |(a, b), &col| (col.min(a), col.max(b)));
            let base = most.checked_sub(least).filter(|&span| span <= 0xffff).map(|_| least);
            keys.clear();
            keys.extend(window.map(|row| (pattern.row_range(row).len() as u64) << 32 | row as u64));
            keys.sort_unstable();
            for equal in keys.chunk_by(|left, right| left >> 32 == right >> 32) {
                let run = Run { len: (equal[0] >> 32) as u32, count: equal.len() as u32 };
                push(&mut all.runs, (run, base))?;
                let narrow = grow(&mut all.narrow, base.map_or(0, |_| run.entries()))?;
                let wide = grow(&mut all.wide, run.entries() - narrow.len())?;
                for (index, &key) in equal.iter().enumerate() {
                    let ((start, stride), (columns, values)) =
                        (run.place(index), csr.row(key as u32 as usize));
                    for (slot, (&col, &value)) in columns.iter().zip(values).enumerate() {
                        let place = start + slot * stride;
                        all.values[first + place] = value;
                        match base {
                            Some(base) => narrow[place] = (col - base) as u16,
                            None => wide[place] = col,
                        }
                    }
                    all.rows.push(key as u32);
                }
                first += run.entries();
            }
        }
        all.runs.shrink_to_fit();
        all.narrow.shrink_to_fit();
        all.wide.shrink_to_fit();
        Ok(all)
    }

    pub fn held_bytes(&self) -> usize {
        let indices = held(&self.runs) + held(&self.rows) + held(&self.narrow) + held(&self.wide);
        indices + held(&self.values)
    }

    /// Calls `visit` with each run, and its rows, columns and values.
    #[inline(always)]
    pub fn each_run<'a>(&'a self, mut visit: impl FnMut(Run, &'a [u32], Columns<'a>, &'a [V])) {
        #[inline(always)]
        fn take<'a, E>(rest: &mut &'a [E], len: usize) -> &'a [E] {
            rest.split_off(..len).expect("the runs were counted as they were written")
        }
        let (mut rows, mut values) = (&self.rows[..], &self.values[..]);
        let (mut narrow, mut wide) = (&self.narrow[..], &self.wide[..]);
        for &(run, base) in &self.runs {
            let columns = match base {
                Some(base) => Columns::Near(base as usize, take(&mut narrow, run.entries())),
                None => Columns::Words(Words::Narrow(take(&mut wide, run.entries()))),
            };
            visit(
                run,
                take(&mut rows, run.count as usize),
                columns,
                take(&mut values, run.entries()),
            );
        }
    }
}

/// Appends zeros, and gives them.
fn grow<E: Copy + Default>(vector: &mut Vec<E>, more: usize) -> Result<&mut [E], CpuError> {
    let len = vector.len();
    reserve(vector, more)?;
    vector.resize(len + more, E::default());
    Ok(&mut vector[len..])
}
