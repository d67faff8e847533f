//! Matrices whose columns are drawn at random.
//!
//! Only correctly rounded arithmetic is used, because `powf` differs between platforms.

use sparse_format::Shape;

use super::random::Random;
use crate::rows::RowSource;

/// How entries are shared among rows and columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Spread {
    /// Equal rows, and equally likely columns.
    Uniform,
    /// The share of rows or columns longer than k falls as 1 / k². Low columns are popular.
    PowerLaw,
    /// `mean` evenly spaced rows that are half full, among rows of about `mean / 2` entries.
    LongRows,
}

pub(super) struct Scattered {
    pub(super) spread: Spread,
    pub(super) rows: usize,
    /// From 1 to `rows`.
    pub(super) mean: usize,
}

impl Scattered {
    fn draw_length(&self, row: usize, random: &mut Random) -> usize {
        let mean = self.mean as f64;
        let spacing = self.rows / self.mean;
        let length = match self.spread {
            Spread::Uniform => return self.mean,
            Spread::PowerLaw => 0.5 * mean / random.fraction().sqrt(),
            Spread::LongRows if row % spacing == spacing / 2 && row / spacing < self.mean => {
                return self.rows.div_ceil(2);
            }
            Spread::LongRows => 0.5 * mean * (0.5 + random.fraction()),
        };
        // Rounding at random keeps the mean.
        ((length + random.fraction()) as usize).min(self.rows)
    }

    fn draw_column(&self, random: &mut Random) -> u32 {
        let fraction = random.fraction();
        let place = if self.spread == Spread::PowerLaw { fraction * fraction } else { fraction };
        (place * self.rows as f64) as u32
    }
}

impl RowSource for Scattered {
    fn shape(&self) -> Shape {
        Shape::new(self.rows, self.rows)
    }

    fn row_length(&self, row: usize) -> usize {
        self.draw_length(row, &mut Random::for_row(row))
    }

    fn row(&self, row: usize, mut emit: impl FnMut(usize, f64)) {
        let mut random = Random::for_row(row);
        let length = self.draw_length(row, &mut random);
        let mut draws: Vec<_> = (0..length).map(|_| self.draw_column(&mut random)).collect();
        draws.sort_unstable();
        let mut first_free = 0;
        for (index, draw) in draws.into_iter().enumerate() {
            // A repeated draw takes the next free column, and leaves room for those after it.
            let col = (draw as usize).max(first_free).min(self.rows - (length - index));
            emit(col, random.value());
            first_free = col + 1;
        }
    }
}
