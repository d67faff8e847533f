//! Random matrices that vary in every way that the model counts.

use anyhow::Result;
use fastrand::Rng;
use sparse_dispatch::{Csr, Element};

#[derive(Clone, Copy, Debug)]
pub enum Family {
    /// Rows that repeat one another along diagonals, with this share of exceptions.
    Stencil {
        irregular: f64,
    },
    /// Rows in a band of any breadth, with lengths that vary little, much, or by a power law.
    Scattered,
    /// Blocks of this size, with this share of their positions held.
    Blocks {
        size: usize,
        fill: f64,
    },
    /// A layer's weights, pruned to this density.
    Pruned {
        density: f64,
    },
    TwoFour,
}

fn log_uniform(random: &mut Rng, least: f64, most: f64) -> f64 {
    least * (most / least).powf(random.f64())
}

impl Family {
    pub fn draw(random: &mut Rng) -> Self {
        match random.usize(..22) {
            0..3 => Self::Stencil { irregular: [0.0, 0.02, 0.2][random.usize(..3)] },
            3..10 => Self::Scattered,
            10..16 => Self::Blocks {
                size: [2, 3, 3, 4, 6, 8, 16, 32][random.usize(..8)],
                fill: [1.0, 1.0, 0.85, 0.6][random.usize(..4)],
            },
            16..20 => Self::Pruned { density: log_uniform(random, 0.04, 1.6).min(1.0) },
            _ => Self::TwoFour,
        }
    }

    /// One that models are pruned to, as only they come in the narrow types.
    pub fn draw_layer(random: &mut Rng) -> Self {
        match random.usize(..4) {
            0 => Self::TwoFour,
            1 => Self::Blocks { size: [16, 32][random.usize(..2)], fill: 1.0 },
            _ => Self::Pruned { density: log_uniform(random, 0.08, 1.2).min(1.0) },
        }
    }

    /// A matrix of about `nnz` entries.
    pub fn generate<T: Element>(self, random: &mut Rng, nnz: f64) -> Result<Csr<T>> {
        let rows = match self {
            Self::Stencil { irregular } => stencil(random, nnz, irregular),
            Self::Scattered => scattered(random, nnz),
            Self::Blocks { size, fill } => {
                let (cols, blocks) = scattered(random, nnz / (size * size) as f64);
                let bands = blocks.iter().flat_map(|band| std::iter::repeat_n(band, size));
                let mut row = |band: &Vec<usize>| {
                    let columns = band.iter().flat_map(|block| block * size..(block + 1) * size);
                    columns.filter(|_| random.f64() < fill).collect()
                };
                (cols * size, bands.map(&mut row).collect())
            }
            Self::Pruned { density } => {
                let side = ((nnz / density).sqrt() as usize).next_multiple_of(16);
                let mut row = |_| (0..side).filter(|_| random.f64() < density).collect();
                (side, (0..side).map(&mut row).collect())
            }
            Self::TwoFour => {
                let side = ((2.0 * nnz).sqrt() as usize).next_multiple_of(16);
                let mut row = |_| (0..side / 2).map(|pair| 2 * pair + random.usize(..2)).collect();
                (side, (0..side).map(&mut row).collect())
            }
        };
        assemble(random, rows, matches!(self, Self::Scattered | Self::Stencil { .. }))
    }
}

/// The number of columns, and each row's.
type Rows = (usize, Vec<Vec<usize>>);

fn stencil(random: &mut Rng, nnz: f64, irregular: f64) -> Rows {
    let length = random.usize(3..28);
    let size = (nnz as usize / length).max(64);
    let arms: Vec<_> = (0..length).map(|arm| arm % 3 + arm / 3 * size.isqrt()).collect();
    let mut row = |row: usize| {
        let kept = if random.f64() < irregular { random.usize(1..=length) } else { length };
        arms[..kept].iter().map(|arm| (row + arm) % size).collect()
    };
    (size, (0..size).map(&mut row).collect())
}

fn scattered(random: &mut Rng, nnz: f64) -> Rows {
    let mean = log_uniform(random, 1.5, 120.0).min(nnz.sqrt() / 2.0).max(1.0);
    let occupied = [1.0, 1.0, 1.0, 1.0, 0.3, 0.05][random.usize(..6)];
    let size = ((nnz / mean / occupied) as usize).clamp(8, nnz as usize * 4 + 8);
    let breadth = log_uniform(random, 2.0 * mean, 8.0 * size as f64).min(size as f64) as usize;
    let (spread, run, streak) =
        (random.usize(..4), [1, 1, 3, 12][random.usize(..4)], [1, 1, 6][random.usize(..3)]);
    let mut length = 0.0;
    let mut row = |row: usize| {
        if row.is_multiple_of(streak) {
            length = match spread {
                _ if random.f64() >= occupied => 0.0,
                0 => mean,
                1 => mean * (0.8 + 0.4 * random.f64()),
                2 => mean * 2.0 * random.f64(),
                _ => mean * 0.4 / (1.0 - random.f64()).powf(0.6),
            };
        }
        let length = (length.round() as usize).min(size);
        let breadth = breadth.max(length).max(1);
        let first = row.saturating_sub(breadth / 2).min(size - breadth);
        let starts: Vec<_> =
            (0..length.div_ceil(run)).map(|_| first + random.usize(..breadth)).collect();
        starts.iter().flat_map(|&start| start..(start + run).min(size)).take(length).collect()
    };
    (size, (0..size).map(&mut row).collect())
}

fn assemble<T: Element>(
    random: &mut Rng,
    (cols, rows): Rows,
    may_be_unweighted: bool,
) -> Result<Csr<T>> {
    let (shape, mut offsets, mut columns) = ((rows.len(), cols), vec![0], Vec::new());
    for mut row in rows {
        row.sort_unstable();
        row.dedup();
        columns.extend(row.into_iter().map(|col| col as u32));
        offsets.push(columns.len() as u32);
    }
    let is_unweighted = may_be_unweighted && random.usize(..4) == 0;
    let mut value = |_| T::from_f64(if is_unweighted { 1.0 } else { random.f64() - 0.5 });
    let values = (0..columns.len()).map(&mut value).collect();
    Ok(Csr::new(shape, offsets, columns, values)?)
}

/// A size from what L1 holds to what none does.
pub fn draw_entries(random: &mut Rng, width: usize) -> f64 {
    log_uniform(random, 1e3, 8e6 / (width as f64).sqrt())
}
