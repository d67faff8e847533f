//! Cuts a matrix into parts of equal cost. A row that would unbalance the threads is split.

use std::ops::Range;

use sparse_format::CsrPattern;

/// What storing a row of Y costs, in entries.
const ROW_COST: usize = 3;
/// Parts beyond one a thread let a fast thread help a slow one, but each costs a little.
const MIN_PART_COST: usize = 8_000;
const MAX_PARTS_PER_THREAD: usize = 32;
/// A shorter row unbalances threads too little to be worth a second pass.
const MIN_SPLIT_ROW: usize = 1024;
/// With fewer jumps among the columns, prefetches cost more than they save.
const MIN_JUMP_PERCENT: usize = 15;

/// Whole rows, or a piece of one.
#[derive(Clone, Debug)]
pub(super) struct Part {
    /// Its place among the parts.
    pub index: usize,
    pub rows: Range<usize>,
    pub entries: Range<usize>,
    /// Its place among the pieces, if it is one. A row's pieces are consecutive.
    pub piece: Option<usize>,
    /// Whether its columns jump about, so that the hardware cannot foresee the rows of X.
    pub is_scattered: bool,
}

pub(super) fn cost(pattern: &CsrPattern) -> usize {
    pattern.nnz() + ROW_COST * pattern.shape().rows()
}

/// Parts that cover every row, and have `least_height` rows on average if each thread still gets one.
pub(super) fn cut(pattern: &CsrPattern, threads: usize, least_height: usize) -> Vec<Part> {
    let (rows, total) = (pattern.shape().rows(), cost(pattern));
    let wanted = (total / MIN_PART_COST).min(rows / least_height) / threads;
    let count = threads * wanted.clamp(1, MAX_PARTS_PER_THREAD);
    let long = if threads == 1 { usize::MAX } else { MIN_SPLIT_ROW.max(total / (4 * threads)) };

    let start_of = |row: usize| pattern.offsets()[row] as usize;
    let cost_before = |row: usize| start_of(row) + ROW_COST * row;
    let (mut parts, mut pieces, mut done) = (Vec::new(), 0, 0);
    let mut push = |rows: Range<usize>, entries: Range<usize>, piece| {
        if !rows.is_empty() {
            let is_scattered = is_scattered(&pattern.columns()[entries.clone()]);
            parts.push(Part { index: parts.len(), rows, entries, piece, is_scattered });
        }
    };
    for goal in (1..count).map(|part| total * part / count) {
        if done == rows || goal < cost_before(done) {
            continue;
        }
        let (mut row, mut past) = (done, rows);
        while past - row > 1 {
            let middle = row.midpoint(past);
            if cost_before(middle) <= goal { row = middle } else { past = middle }
        }
        let entries = pattern.row_range(row);
        let is_split = entries.len() >= long;
        let is_nearer_end = goal > cost_before(row).midpoint(cost_before(row + 1));
        let end = row + usize::from(is_nearer_end && !is_split);
        push(done..end, start_of(done)..start_of(end), None);
        done = end;
        if is_split {
            let share = entries.len().div_ceil(entries.len().div_ceil(long / 2));
            for entries in super::steps(entries, share) {
                push(row..row + 1, entries, Some(pieces));
                pieces += 1;
            }
            done += 1;
        }
    }
    push(done..rows, start_of(done)..pattern.nnz(), None);
    parts
}

/// Whether many of a sample of these columns lie next to none of those just before them.
pub(super) fn is_scattered(columns: &[u32]) -> bool {
    const SAMPLE: usize = 192;
    let sample = &columns[columns.len().saturating_sub(2 * SAMPLE) / 2..];
    let sample = &sample[..sample.len().min(2 * SAMPLE)];
    let (mut recent, mut jumps) = ([u32::MAX; 256], 0);
    for (place, col) in sample.iter().enumerate() {
        let group = col / 2 + 1;
        let is_recent = |group: u32| recent[group as usize % recent.len()] == group;
        // The first half only fills the table.
        jumps +=
            usize::from(!is_recent(group) & !is_recent(group - 1) & (2 * place >= sample.len()));
        recent[group as usize % 256] = group;
    }
    200 * jumps > MIN_JUMP_PERCENT * sample.len()
}
