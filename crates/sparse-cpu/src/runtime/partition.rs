//! Cuts a matrix into tasks of equal cost, splitting the rows that are too long for one.

use std::ops::Range;

use sparse_format::backend::RowsRef;

use super::pool;

/// What a row costs beyond its entries, in entries.
const ROW_COST: usize = 2;
/// Below this cost a thread's share takes less time than handing it over (`cargo bench -- threads`).
pub(crate) const MIN_THREAD_COST: usize = 6_000;
/// Tasks beyond one a thread let a fast thread help a slow one, but each costs a little.
const MIN_TASK_COST: usize = 24_000;
const MAX_TASKS_PER_THREAD: usize = 16;
/// A shorter row unbalances tasks too little to be worth a second pass.
const MIN_SPLIT_ROW: usize = 1024;

/// Whole rows, and at most two pieces of split rows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Task {
    pub rows: Range<usize>,
    /// Indices into `Partition::pieces`.
    pub pieces: Range<usize>,
}

/// Some of a split row's entries.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Piece {
    pub row: usize,
    pub entries: Range<usize>,
}

/// Every row is either whole in exactly one task, or covered by consecutive pieces.
#[derive(Clone, Debug)]
pub(crate) struct Partition {
    pub threads: usize,
    pub tasks: Vec<Task>,
    pub pieces: Vec<Piece>,
}

/// A place between two entries, or between two rows.
#[derive(Clone, Copy)]
struct Cut {
    row: usize,
    entry: usize,
}

fn total_cost(pattern: RowsRef<'_>) -> usize {
    pattern.nnz() + ROW_COST * pattern.shape.rows()
}

/// How many threads and tasks a job of this cost deserves.
fn threads_and_tasks(cost: usize, max_threads: usize) -> (usize, usize) {
    match (cost / MIN_THREAD_COST).min(max_threads) {
        0 | 1 => (1, 1),
        n => (n, n * (cost / n / MIN_TASK_COST).clamp(1, MAX_TASKS_PER_THREAD)),
    }
}

impl Partition {
    /// For one column of X.
    pub fn splitting_rows(pattern: RowsRef<'_>, max_threads: usize) -> Self {
        let (threads, tasks) = threads_and_tasks(total_cost(pattern), max_threads);
        Self::new(pattern, threads, tasks, MIN_SPLIT_ROW)
    }

    /// For one column of X, where an entry costs `weight` and each task starts at a multiple of
    /// `group` rows.
    pub fn whole_rows(
        pattern: RowsRef<'_>,
        weight: usize,
        group: usize,
        max_threads: usize,
    ) -> Self {
        let (threads, tasks) =
            threads_and_tasks(total_cost(pattern).saturating_mul(weight), max_threads);
        let start = |task| {
            let row = cut_at(pattern, total_cost(pattern) * task / tasks, usize::MAX).row;
            row.next_multiple_of(group).min(pattern.shape.rows())
        };
        let tasks =
            (0..tasks).map(|task| Task { rows: start(task)..start(task + 1), pieces: 0..0 });
        Self { threads, tasks: tasks.collect(), pieces: Vec::new() }
    }

    /// The rows that a task has any of.
    pub fn rows_of(&self, task: usize) -> Range<usize> {
        let Task { rows, pieces } = &self.tasks[task];
        let with =
            |all: Range<usize>, piece: &Piece| all.start.min(piece.row)..all.end.max(piece.row + 1);
        self.pieces[pieces.clone()].iter().fold(rows.clone(), with)
    }

    fn new(pattern: RowsRef<'_>, threads: usize, tasks: usize, min_split_row: usize) -> Self {
        let mut partition = Self { threads, tasks: Vec::new(), pieces: Vec::new() };
        let cut = |task| cut_at(pattern, total_cost(pattern) * task / tasks, min_split_row);
        (0..tasks).for_each(|task| partition.push(pattern, cut(task), cut(task + 1)));
        partition
    }

    fn push(&mut self, pattern: RowsRef<'_>, from: Cut, to: Cut) {
        let start_of = |row: usize| pattern.offsets.at(row);
        let first_piece = self.pieces.len();
        let mut first_whole = from.row;
        if from.entry > start_of(from.row) {
            let end = start_of(from.row + 1).min(to.entry);
            self.pieces.push(Piece { row: from.row, entries: from.entry..end });
            first_whole += 1;
        }
        if to.row >= first_whole && to.entry > start_of(to.row) {
            self.pieces.push(Piece { row: to.row, entries: start_of(to.row)..to.entry });
        }
        let rows = first_whole..to.row.max(first_whole);
        self.tasks.push(Task { rows, pieces: first_piece..self.pieces.len() });
    }
}

/// The last allowed cut that has at most `cost` before it.
fn cut_at(pattern: RowsRef<'_>, cost: usize, min_split_row: usize) -> Cut {
    let cost_before = |row: usize| pattern.offsets.at(row) + ROW_COST * row;
    let row = last_within(0..pattern.offsets.count(), cost, cost_before);
    let start = pattern.offsets.at(row);
    let length = if row < pattern.shape.rows() { pattern.row_range(row).len() } else { 0 };
    let inside =
        if length >= min_split_row { (cost - cost_before(row)).min(length - 1) } else { 0 };
    Cut { row, entry: start + inside }
}

/// The last of `places` that has at most `cost` before it, or else the first.
pub(crate) fn last_within(
    places: Range<usize>,
    cost: usize,
    before: impl Fn(usize) -> usize,
) -> usize {
    let Range { start: mut last, end: mut past } = places;
    while past - last > 1 {
        let middle = last.midpoint(past);
        if before(middle) <= cost { last = middle } else { past = middle }
    }
    last
}

/// The `index`th of `parts` nearly equal ranges that cover `0..len` and start at multiples of `step`.
pub(crate) fn aligned_share(len: usize, step: usize, parts: usize, index: usize) -> Range<usize> {
    let steps = pool::share(len.div_ceil(step), parts, index);
    len.min(steps.start * step)..len.min(steps.end * step)
}

/// `range` in steps of `step`, the last of which may be shorter.
#[inline]
pub(crate) fn steps(range: Range<usize>, step: usize) -> impl Iterator<Item = Range<usize>> {
    let end = range.end;
    range.step_by(step).map(move |start| start..end.min(start + step))
}

#[cfg(test)]
mod tests {
    use sparse_format::{Coo, Csr};

    use super::*;

    fn with_row_lengths(lengths: &[usize]) -> Csr<f32> {
        let rows = lengths.iter().enumerate();
        let triplets = rows.flat_map(|(row, &n)| (0..n).map(move |col| (row, col, 1.0)));
        Coo::from_triplets((lengths.len(), 1 << 20), triplets).unwrap().to_csr().unwrap()
    }

    #[test]
    fn every_row_and_entry_is_covered_once() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let lengths: Vec<_> =
                (0..random.usize(..9)).map(|_| [0, 1, 3, 4, 40][random.usize(..5)]).collect();
            let a = with_row_lengths(&lengths);
            let partition = Partition::new(a.pattern().as_rows(), 2, random.usize(1..30), 4);
            let whole = partition.tasks.iter().flat_map(|task| task.rows.clone());
            let mut covered: Vec<_> = whole.map(|row| (row, a.pattern().row_range(row))).collect();
            for pieces in partition.pieces.chunk_by(|left, right| left.row == right.row) {
                assert!(pieces.is_sorted_by(|left, right| left.entries.end == right.entries.start));
                let entries = pieces[0].entries.start..pieces[pieces.len() - 1].entries.end;
                covered.push((pieces[0].row, entries));
            }
            covered.sort_by_key(|(row, _)| *row);
            let rows = (0..lengths.len()).map(|row| (row, a.pattern().row_range(row)));
            assert_eq!(covered, rows.collect::<Vec<_>>(), "{lengths:?}");

            let tasks = Partition::whole_rows(a.pattern().as_rows(), 5000, 2, 3).tasks;
            assert!(tasks.iter().all(|task| task.rows.is_empty() || task.rows.start % 2 == 0));
            assert!(tasks.into_iter().flat_map(|task| task.rows).eq(0..lengths.len()));
        }
    }

    #[test]
    fn one_huge_row_is_shared_evenly() {
        let a = with_row_lengths(&[1, 400_000, 1]);
        let partition = Partition::splitting_rows(a.pattern().as_rows(), 4);
        let fair = 400_000 / partition.tasks.len();
        assert_eq!((partition.threads, partition.pieces.len()), (4, partition.tasks.len()));
        assert!(partition.pieces.iter().all(|piece| piece.entries.len().abs_diff(fair) < 10));
    }

    #[test]
    fn a_small_matrix_stays_on_the_calling_thread() {
        let partition =
            Partition::splitting_rows(with_row_lengths(&[5; 100]).pattern().as_rows(), 8);
        assert_eq!((partition.threads, partition.tasks.len()), (1, 1));
    }
}
