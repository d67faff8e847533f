//! What a sample of the entries shows of a matrix's structure.
//!
//! Each figure is a mean over entries drawn evenly from the whole matrix, so it costs little next
//! to one product, and the same matrix always gives the same figures.

use sparse_cpu::cost::{MAX_ROW, TILE};
use sparse_format::backend::{BlockFill, Structure};
use sparse_format::{Csr, CsrPattern, Element};

const ENTRIES_PER_SAMPLE: usize = 768;
const FEWEST_SAMPLES: usize = 24;
const MOST_SAMPLES: usize = 512;

/// Each block size worth trying, after a divisor of it: a block is never fuller than its parts.
const BLOCK_SIZES: [(usize, usize); 8] =
    [(2, 1), (3, 1), (4, 2), (6, 3), (8, 4), (16, 8), (32, 16), (64, 32)];
/// Emptier blocks than this lose to every unstructured format.
const SPARSEST_BLOCKS: f64 = 0.4;

/// A SIMD vector's lanes, and about a cache line of x.
const STRETCH: usize = 8;

#[derive(Clone, Copy)]
struct Entry {
    row: usize,
    col: usize,
    index: usize,
}

pub(super) fn sample<T: Element>(csr: &Csr<T>) -> Structure {
    let pattern = csr.pattern();
    if pattern.nnz() == 0 {
        return Structure::default();
    }
    let count = (pattern.nnz() / ENTRIES_PER_SAMPLE).clamp(FEWEST_SAMPLES, MOST_SAMPLES);
    let entries = draw_entries(pattern, count);
    let length = |row| pattern.row_range(row).len();
    let share = |of: &dyn Fn(Entry) -> bool| mean(&entries, |entry| f64::from(of(entry)));
    let median_row = median(draw(pattern.shape().rows(), count).map(length).collect());
    let slope = pattern.shape().cols() as f64 / pattern.shape().rows() as f64;
    let distances: Vec<_> = (entries.iter().filter(|&&entry| is_scattered(pattern, entry)))
        .map(|entry| entry.col.abs_diff((entry.row as f64 * slope) as usize))
        .collect();
    let value = |entry: Entry| csr.values()[entry.index];
    let tiles = pattern.shape().cols() as f64 / TILE as f64;
    let is_hub = |entry: Entry| {
        length(entry.row) as f64 >= (1.5 * tiles).max(32.0)
            && (length(entry.row) > 2 * TILE || !is_shared(pattern, entry))
    };
    Structure {
        median_row,
        overflow_share: mean(&entries, |entry| {
            length(entry.row).saturating_sub(median_row) as f64 / length(entry.row) as f64
        }),
        long_row_share: share(&|entry| length(entry.row) > MAX_ROW),
        diagonal_share: share(&|entry| is_on_diagonals(pattern, entry)),
        constant_share: share(&|entry| {
            let beside =
                if entry.row % STRETCH == 0 { usize::wrapping_add } else { usize::wrapping_sub };
            let index = beside(entry.index, length(entry.row));
            csr.values().get(index) == Some(&value(entry)) && is_on_diagonals(pattern, entry)
        }),
        paired_share: share(&|entry| {
            length(entry.row) <= MAX_ROW
                && adjacent_within(pattern, entry, 1) > 1
                && !is_on_diagonals(pattern, entry)
        }),
        shared_share: share(&|entry| is_shared(pattern, entry)),
        hub_share: share(&is_hub),
        hub_tiles: mean(&entries, |entry| {
            f64::from(is_hub(entry)) * (tiles / length(entry.row) as f64).min(1.0)
        }),
        run_share: share(&|entry| {
            length(entry.row) > MAX_ROW && adjacent_within(pattern, entry, STRETCH - 1) >= STRETCH
        }),
        scattered_share: distances.len() as f64 / entries.len() as f64,
        // Half of an even spread lies within a quarter of its width of its middle.
        reach: (4 * median(distances)).min(pattern.shape().cols()) as f64,
        has_one_value: entries.iter().all(|&entry| value(entry) == value(entries[0])),
        blocks: block_fills(pattern, &entries),
    }
}

/// One index from each of `count` equal parts of `0..len`, placed so that no period is in step.
fn draw(len: usize, count: usize) -> impl Iterator<Item = usize> {
    const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;
    let count = count.min(len);
    (0..count).map(move |part| {
        let place = part as f64 + ((part * part) as f64 * GOLDEN_RATIO).fract();
        ((place * len as f64 / count as f64) as usize).min(len - 1)
    })
}

fn draw_entries(pattern: &CsrPattern, count: usize) -> Vec<Entry> {
    let entry = |index: usize| Entry {
        row: pattern.offsets().partition_point(|&offset| offset as usize <= index) - 1,
        col: pattern.columns()[index] as usize,
        index,
    };
    draw(pattern.nnz(), count).map(entry).collect()
}

fn mean(entries: &[Entry], of: impl Fn(Entry) -> f64) -> f64 {
    entries.iter().copied().map(of).sum::<f64>() / entries.len() as f64
}

fn median(mut values: Vec<usize>) -> usize {
    values.sort_unstable();
    values.get(values.len() / 2).copied().unwrap_or(0)
}

/// How many entries a row has in `count` columns from `first`.
fn count_within(pattern: &CsrPattern, row: usize, first: usize, count: usize) -> usize {
    let columns = &pattern.columns()[pattern.row_range(row)];
    let rest = &columns[columns.partition_point(|&col| (col as usize) < first)..];
    rest[..count.min(rest.len())].partition_point(|&col| (col as usize) < first + count)
}

fn is_scattered(pattern: &CsrPattern, Entry { row, col, .. }: Entry) -> bool {
    let first = col / STRETCH * STRETCH;
    count_within(pattern, row, first, col - first) == 0
        && (row.saturating_sub(2)..row).all(|row| count_within(pattern, row, first, STRETCH) == 0)
}

fn is_on_diagonals(pattern: &CsrPattern, Entry { row, col, index }: Entry) -> bool {
    let (first, length) = (row / STRETCH * STRETCH, pattern.row_range(row).len());
    let column = |other, slot| pattern.columns()[pattern.row_range(other).start + slot] as usize;
    let slot = index - pattern.row_range(row).start;
    // Three of the slots stand for all.
    let is_shifted = |other| {
        pattern.row_range(other).len() == length
            && column(other, slot) + row == col + other
            && [0, length - 1]
                .iter()
                .all(|&end| column(other, end) + row == column(row, end) + other)
    };
    first + STRETCH <= pattern.shape().rows() && (first..first + STRETCH).all(is_shifted)
}

/// Whether a nearby row has its column, and that of an entry half a row away too.
fn is_shared(pattern: &CsrPattern, Entry { row, col, index }: Entry) -> bool {
    let own = pattern.row_range(row);
    let witness = pattern.columns()[own.start + (index - own.start + own.len() / 2) % own.len()];
    let has = |other, col| count_within(pattern, other, col, 1) == 1;
    let nearby = [row + 1, row.wrapping_sub(1), row + 2, row + 3].into_iter();
    let mut nearby = nearby.filter(|&other| other < pattern.shape().rows());
    own.len() > 1 && nearby.any(|other| has(other, col) && has(other, witness as usize))
}

/// How many entries within `distance` of this one, itself included, are in its run of adjacent columns.
fn adjacent_within(
    pattern: &CsrPattern,
    Entry { row, col, index }: Entry,
    distance: usize,
) -> usize {
    let row = pattern.row_range(row);
    let adjacent = |other: &usize| pattern.columns()[*other] as usize + index == col + other;
    let around = index.saturating_sub(distance).max(row.start)..(index + distance + 1).min(row.end);
    around.filter(adjacent).count()
}

/// An entry that shares its block with `n - 1` others stands for `1 / n` of a block.
fn block_fills(pattern: &CsrPattern, entries: &[Entry]) -> Vec<BlockFill> {
    let mut fills = Vec::<BlockFill>::new();
    for (size, part) in BLOCK_SIZES {
        let is_promising = |known: &BlockFill| known.size == part && known.fill >= SPARSEST_BLOCKS;
        if part > 1 && !fills.iter().any(is_promising) {
            continue;
        }
        // A larger block takes longer to count, and says more.
        let step = size.div_ceil(4).min(entries.len().div_ceil(FEWEST_SAMPLES));
        let entries: Vec<_> = entries.iter().copied().step_by(step).collect();
        let blocks_per_entry = mean(&entries, |Entry { row, col, .. }| {
            let first = row / size * size;
            let rows = first..(first + size).min(pattern.shape().rows());
            let counts = rows.map(|row| count_within(pattern, row, col / size * size, size));
            1.0 / counts.sum::<usize>() as f64
        });
        fills.push(BlockFill { size, fill: 1.0 / (blocks_per_entry * (size * size) as f64) });
    }
    fills
}

#[cfg(test)]
mod tests {
    use sparse_format::Coo;

    use super::*;

    fn sample(size: usize, columns: impl Fn(usize) -> Vec<usize>) -> Structure {
        let row = |row| columns(row).into_iter().map(move |col| (row, col % size, 1.0_f32));
        let a = Coo::from_triplets((size, size), (0..size).flat_map(row)).unwrap();
        super::sample(&a.to_csr().unwrap())
    }

    #[test]
    fn blocks_are_found_at_their_size_and_its_divisors() {
        let found = sample(6000, |row| {
            let first = row / 6 * 6;
            (first..first + 6).chain(7 * first + 12..7 * first + 18).collect()
        });
        for size in [2, 3, 6] {
            assert!((found.block_fill(size).unwrap() - 1.0).abs() < 1e-9, "{size}");
        }
        assert_eq!([found.shared_share, found.paired_share, found.hub_share], [1.0, 1.0, 0.0]);
        assert!(found.block_fill(4).unwrap() < 0.75 && found.block_fill(32).is_none());
    }

    #[test]
    fn a_stencil_is_diagonal_and_local() {
        let found = sample(40_000, |row| vec![row, row + 1, row + 200]);
        assert!(
            found.diagonal_share.min(found.constant_share) > 0.99 && found.scattered_share < 0.2,
            "{found:?}"
        );
        assert_eq!((found.median_row, found.overflow_share, found.has_one_value), (3, 0.0, true));
    }

    #[test]
    fn scattered_entries_reach_across_the_matrix() {
        let found =
            sample(40_000, |row| (1..9).map(|k| row * k * 7919 + k * k * 104_729).collect());
        assert!(found.diagonal_share == 0.0 && found.scattered_share > 0.95, "{found:?}");
        assert!(found.reach > 30_000.0 && found.block_fill(2).unwrap() < 0.3, "{found:?}");
    }

    #[test]
    fn a_few_full_rows_are_long_runs_and_overflow() {
        let found = sample(10_000, |row| if row == 5 { (0..10_000).collect() } else { vec![row] });
        for share in [found.long_row_share, found.hub_share, found.run_share, found.overflow_share]
        {
            assert!((share - 0.5).abs() < 0.05, "{found:?}");
        }
    }
}
