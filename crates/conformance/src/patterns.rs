//! Patterns that reach the kernels' edges: tile boundaries, padding, split rows and wide indices.

use fastrand::Rng;
use sparse_dispatch::{Coo, Element, Format, Matrix};

use crate::Scale;

pub struct Pattern {
    pub name: &'static str,
    cols: usize,
    rows: Vec<Vec<usize>>,
    /// The format that it is handed to the planner in.
    given_as: Format,
    /// The format that the kernel keeps it in, where that may be mostly padding.
    kept_as: Format,
    /// The widths that it is there for, if it needs no check but that of exact sums.
    pub own_widths: Option<&'static [usize]>,
}

impl Pattern {
    fn new(name: &'static str, cols: usize, rows: Vec<Vec<usize>>, given_as: Format) -> Self {
        Self { name, cols, rows, given_as, kept_as: given_as, own_widths: None }
    }

    pub fn with_values<T: Element>(&self, mut value: impl FnMut() -> f64) -> Matrix<T> {
        let rows = self.rows.iter().enumerate();
        let entries = rows.flat_map(|(row, cols)| cols.iter().map(move |&col| (row, col)));
        let triplets = entries.map(|(row, col)| (row, col, T::from_f64(value())));
        let coo = Coo::from_triplets((self.rows.len(), self.cols), triplets);
        coo.and_then(|coo| Matrix::from(coo.to_csr()?).convert(self.given_as))
            .expect("the patterns are valid")
    }

    /// Whether it is cheap enough to multiply many times, and by many columns.
    pub fn is_small(&self) -> bool {
        let limit = if self.given_as == Format::Csr { 4000 } else { 20_000 };
        self.cols + self.rows.iter().map(|row| 1 + row.len()).sum::<usize>() < limit
            && self.padded_slots() < 25_000
    }

    /// What a format stores that pads every row to one length.
    fn padded_slots(&self) -> usize {
        match self.kept_as {
            Format::Dense => self.rows.len() * self.cols,
            Format::Bitmap => self.rows.len() * self.cols / 8,
            Format::Ell => self.rows.len() * self.rows.iter().map(Vec::len).max().unwrap_or(0),
            _ => 0,
        }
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
        Self::new(name, cols, (0..rows).map(row).collect(), Format::Csr)
    }

    fn banded(name: &'static str, size: usize, diagonals: &[isize]) -> Self {
        let row = |row: usize| {
            let columns = diagonals.iter().filter_map(|&shift| row.checked_add_signed(shift));
            columns.filter(|&col| col < size).collect()
        };
        Self::new(name, size, (0..size).map(row).collect(), Format::Csr)
    }

    fn dense(name: &'static str, rows: usize, cols: usize) -> Self {
        Self::new(name, cols, vec![(0..cols).collect(); rows], Format::Csr)
    }

    fn arrowhead(size: usize) -> Self {
        let mut arrow = Self::banded("arrowhead", size, &[0]);
        arrow.rows[1..].iter_mut().for_each(|row| row.insert(0, 0));
        arrow.rows[0] = (0..size).collect();
        arrow
    }

    fn two_four(name: &'static str, random: &mut Rng, rows: usize, cols: usize) -> Self {
        const PAIRS: [[usize; 2]; 6] = [[0, 1], [0, 2], [0, 3], [1, 2], [1, 3], [2, 3]];
        let mut group =
            |first: usize| PAIRS[random.usize(..PAIRS.len())].map(|place| first + place);
        let rows = (0..rows).map(|_| (0..cols).step_by(4).flat_map(&mut group).collect()).collect();
        Self::new(name, cols, rows, Format::TwoFour)
    }

    fn blocks(
        name: &'static str,
        block: usize,
        (rows, cols): (usize, usize),
        mut has_block: impl FnMut(usize, usize) -> bool,
    ) -> Self {
        let band = |first: usize| {
            let kept = (0..cols.div_ceil(block)).filter(|&col| has_block(first / block, col));
            let columns = kept.flat_map(|col| col * block..cols.min((col + 1) * block)).collect();
            std::iter::repeat_n(columns, block.min(rows - first))
        };
        let rows = (0..rows).step_by(block).flat_map(band).collect();
        Self::new(name, cols, rows, Format::Bsr(block))
    }

    /// Given as CSR with some entries gone, so that a structured format has to fill them in.
    fn with_holes(mut self, random: &mut Rng) -> Self {
        self.rows.iter_mut().for_each(|row| row.retain(|_| random.u8(..3) > 0));
        Self { given_as: Format::Csr, ..self }
    }
}

/// The patterns for a kernel of this format.
pub fn all(format: Format, scale: Scale, random: &mut Rng) -> Vec<Pattern> {
    match format {
        Format::TwoFour => two_four(scale, random),
        Format::Bsr(block) => blocks(block, scale, random),
        _ => {
            let mut patterns = unstructured(format, scale, random);
            patterns.iter_mut().for_each(|pattern| pattern.kept_as = format);
            let most_slots = if scale == Scale::Card { 20_000_000 } else { 250_000 };
            patterns.retain(|pattern| pattern.padded_slots() <= most_slots);
            patterns
        }
    }
}

/// More tiles of Y than a persistent grid has blocks, for tiles of up to 256 x 192 or 128 x 256.
/// Its depth fills no ring of stages evenly, so each tile starts at another stage.
pub fn many_tiles(format: Format, scale: Scale, random: &mut Rng) -> Pattern {
    let rows = if scale == Scale::Card { 17_500 } else { 530 };
    let pattern = match format {
        Format::Bsr(block) => {
            Pattern::blocks("many tiles", block, (rows, 836), |_, _| random.u8(..3) == 0)
        }
        _ => Pattern::two_four("many tiles", random, rows, 772),
    };
    Pattern { own_widths: Some(&[264]), ..pattern }
}

/// Rows that share most of X, against more than one panel of its columns.
pub fn pruned_layer(random: &mut Rng) -> Pattern {
    let pattern = Pattern::scattered("pruned layer", random, (70, 270), |_, _| 80);
    Pattern { own_widths: Some(&[64, 264]), ..pattern }
}

fn two_four(scale: Scale, random: &mut Rng) -> Vec<Pattern> {
    let mut patterns = vec![
        Pattern::two_four("no rows", random, 0, 8),
        Pattern::two_four("no columns", random, 3, 0),
        Pattern::two_four("one group", random, 1, 4),
        Pattern::two_four("ragged", random, 19, 132),
        Pattern::two_four("short groups", random, 9, 36).with_holes(random),
    ];
    if scale >= Scale::Full {
        patterns.push(Pattern::two_four("whole tiles", random, 128, 256));
        patterns.push(Pattern::two_four("tall", random, 300, 20));
        patterns.push(Pattern::two_four("deep", random, 21, 4100));
    }
    if scale == Scale::Card {
        patterns.push(Pattern::two_four("card-filling", random, 4100, 2052));
    }
    patterns
}

fn blocks(block: usize, scale: Scale, random: &mut Rng) -> Vec<Pattern> {
    let ragged = (3 * block - 1, 2 * block + 1);
    let mut patterns = vec![
        Pattern::blocks("no rows", block, (0, block), |_, _| true),
        Pattern::blocks("no columns", block, (block + 1, 0), |_, _| true),
        Pattern::blocks("no blocks", block, (2 * block, block), |_, _| false),
        Pattern::blocks("part of a block", block, (1, 2), |_, _| true),
        Pattern::blocks("an empty block row", block, ragged, |row, col| row != 1 && col != row / 2),
        Pattern::blocks("partly filled", block, (block + 1, block), |_, _| true).with_holes(random),
    ];
    if scale >= Scale::Full {
        let long = (3 * block, 2048);
        patterns.push(Pattern::blocks("random", block, (128, 256), |_, _| random.u8(..3) == 0));
        let diagonal = Pattern::blocks("holes", block, (67, 131), |row, col| (row + col) % 3 == 0);
        patterns.push(diagonal.with_holes(random));
        patterns.push(Pattern::blocks("one dense block row", block, long, |row, col| {
            row == 1 || row == col
        }));
    }
    if scale == Scale::Card {
        patterns.push(Pattern::blocks("card-filling", block, (8190, 4100), |_, _| {
            random.u8(..10) == 0
        }));
    }
    patterns
}

fn unstructured(format: Format, scale: Scale, random: &mut Rng) -> Vec<Pattern> {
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
    if format == Format::Dense && scale == Scale::Card {
        patterns.push(Pattern::scattered("card-filling", random, (2100, 2050), |_, _| 1000));
    }
    let pads_every_row = matches!(format, Format::Ell | Format::Dense | Format::Bitmap);
    let mut span = Pattern::dense("spans around 16 bits", 96, 0);
    span.cols = 65_540;
    span.rows = (0..96).map(|row| vec![2, 3 + row % 5, 65_536 + row / 32]).collect();
    let rare = |row, _: &mut Rng| if row % 2500 == 1200 { 40 } else { 0 };
    let huge = |row, _: &mut Rng| [3, 9000, 0, 14_000, 1][row];
    patterns.extend([
        Pattern::arrowhead(if pads_every_row { 300 } else { 5000 }),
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
