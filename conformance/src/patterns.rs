//! Patterns that reach the kernels' edges: tile boundaries, padding, split rows and wide indices.

use fastrand::Rng;
use sparse_dispatch::{Coo, Csr, Element};

use crate::Scale;

pub struct Pattern {
    pub name: &'static str,
    cols: usize,
    rows: Vec<Vec<usize>>,
}

impl Pattern {
    pub fn with_values<T: Element>(&self, mut value: impl FnMut() -> f64) -> Csr<T> {
        let rows = self.rows.iter().enumerate();
        let entries = rows.flat_map(|(row, cols)| cols.iter().map(move |&col| (row, col)));
        let triplets = entries.map(|(row, col)| (row, col, T::from_f64(value())));
        let coo = Coo::from_triplets((self.rows.len(), self.cols), triplets);
        coo.and_then(|coo| coo.to_csr()).expect("the patterns are valid")
    }

    /// Whether it is cheap enough to multiply by many columns.
    pub fn is_small(&self) -> bool {
        self.cols + self.rows.iter().map(|row| 1 + row.len()).sum::<usize>() < 4000
    }

    fn scattered(
        name: &'static str,
        random: &mut Rng,
        (rows, cols): (usize, usize),
        mut length: impl FnMut(usize, &mut Rng) -> usize,
    ) -> Self {
        let row = |row| {
            let mut columns: Vec<_> =
                (0..length(row, random)).map(|_| random.usize(..cols)).collect();
            columns.sort_unstable();
            columns.dedup();
            columns
        };
        Self { name, cols, rows: (0..rows).map(row).collect() }
    }

    fn banded(name: &'static str, size: usize, diagonals: &[isize]) -> Self {
        let row = |row: usize| {
            let columns = diagonals.iter().filter_map(|&shift| row.checked_add_signed(shift));
            columns.filter(|&col| col < size).collect()
        };
        Self { name, cols: size, rows: (0..size).map(row).collect() }
    }

    fn dense(name: &'static str, rows: usize, cols: usize) -> Self {
        Self { name, cols, rows: vec![(0..cols).collect(); rows] }
    }
}

pub fn all(scale: Scale, random: &mut Rng) -> Vec<Pattern> {
    let skewed = |_, random: &mut Rng| (0.5 / (random.f64() + 1e-3)) as usize;
    let mut patterns = vec![
        Pattern::dense("no rows", 0, 3),
        Pattern::dense("no columns", 3, 0),
        Pattern::dense("no rows or columns", 0, 0),
        Pattern::dense("one entry", 1, 1),
        Pattern::dense("dense", 9, 37),
        Pattern::banded("tridiagonal", 70, &[-1, 0, 1]),
        Pattern::scattered("no entries", random, (70, 5), |_, _| 0),
        Pattern::scattered("each length", random, (67, 300), |row, _| row),
        Pattern::scattered("skewed", random, (200, 500), skewed),
    ];
    if scale == Scale::Short {
        return patterns;
    }
    let mut arrow = Pattern::banded("arrowhead", 5000, &[0]);
    arrow.rows[1..].iter_mut().for_each(|row| row.insert(0, 0));
    arrow.rows[0] = (0..5000).collect();
    let mut span = Pattern::dense("spans around 16 bits", 96, 0);
    span.cols = 65_540;
    span.rows = (0..96).map(|row| vec![2, 3 + row % 5, 65_536 + row / 32]).collect();
    let rare = |row, _: &mut Rng| if row % 2500 == 1200 { 40 } else { 0 };
    let huge = |row, _: &mut Rng| [3, 9000, 0, 14_000, 1][row];
    patterns.extend([
        arrow,
        span,
        Pattern::dense("one column", 300, 1),
        Pattern::dense("one row", 1, 13_001),
        Pattern::banded("stencil", 4200, &[-70, -1, 0, 1, 70]),
        Pattern::scattered("mostly empty", random, (5000, 90), rare),
        Pattern::scattered("huge rows", random, (5, 100_000), huge),
        Pattern::scattered("short rows", random, (4500, 4000), |_, random| random.usize(..7)),
        Pattern::scattered("far columns", random, (260, 140_000), |_, random| random.usize(..20)),
        Pattern::scattered("long rows", random, (33, 2000), |_, random| random.usize(230..300)),
    ]);
    patterns
}
