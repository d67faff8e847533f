//! Gives a factorisation its pattern and its shifted values, and finds a shift when it fails.

use sparse_cpu::triangular::{BadPivot, Factorisation, Operations};
use sparse_format::assembly::{Excess, sorted_csr};
use sparse_format::backend::zeroed;
use sparse_format::{Coo, CsrPattern, Field};

use super::Shift;
use crate::matrix::ValueOrder;
use crate::{Error, Result};

/// Two for each power of ten, from a thousandth of the matrix's size to a billion times it.
const SHIFTS_TRIED: i32 = 25;

/// All that a factorisation needs but the values.
pub(super) struct Problem {
    pub kind: Factorisation,
    pub order: ValueOrder,
    pub nnz: usize,
    /// That of both factors of LU, or of Cholesky's lower one, with a whole diagonal.
    pub pattern: CsrPattern,
    /// For each of its entries, the matrix's own there and for Cholesky that at its mirror image.
    pub sources: Vec<[u32; 2]>,
    /// Which of those two sides a matrix for Cholesky has entries on.
    sides: [bool; 2],
}

const ABSENT: u32 = u32::MAX;

impl Problem {
    pub fn new(kind: Factorisation, given: &CsrPattern, order: ValueOrder) -> Result<Self> {
        let (size, is_cholesky) = (given.shape().rows(), kind == Factorisation::Cholesky);
        let row_of = |row: usize| &given.columns()[given.row_range(row)];
        // Cholesky's rows also get the mirror images of the entries above the diagonal.
        let mut mirrors = Coo::<i32>::empty(given.shape())?;
        for row in (0..size).filter(|_| is_cholesky) {
            for (entry, &col) in
                given.row_range(row).zip(row_of(row)).filter(|own| *own.1 as usize > row)
            {
                mirrors.push(col as usize, row, entry as i32)?;
            }
        }
        let mirrors = mirrors.to_csr()?;
        let most = given.nnz() + size;
        let (mut offsets, mut columns) = (zeroed::<u32>(size + 1)?, zeroed::<u32>(most)?);
        let (mut sources, mut len) = (zeroed::<[u32; 2]>(most)?, 0);
        for row in 0..size {
            let own =
                row_of(row).iter().zip(given.row_range(row)).map(|(&col, at)| (col, at as u32));
            let own = own.take_while(|&(col, _)| !is_cholesky || col as usize <= row);
            let (above, places) = mirrors.row(row);
            let above = above.iter().zip(places).map(|(&col, &at)| (col, at as u32));
            let (mut own, mut above) =
                (own.peekable(), above.chain([(row as u32, ABSENT)]).peekable());
            while let Some(col) =
                own.peek().into_iter().chain(above.peek()).map(|next| next.0).min()
            {
                let both = [own.next_if(|next| next.0 == col), above.next_if(|next| next.0 == col)];
                (columns[len], sources[len]) =
                    (col, both.map(|next| next.map_or(ABSENT, |next| next.1)));
                len += 1;
            }
            offsets[row + 1] = len as u32;
        }
        columns.truncate(len);
        sources.truncate(len);
        sources.shrink_to_fit();
        let checked =
            sorted_csr(given.shape(), offsets, columns, zeroed::<i8>(len)?, Excess::Refuse)?;
        let has_lower =
            (0..size).any(|row| row_of(row).first().is_some_and(|&col| (col as usize) < row));
        let (pattern, sides) = (checked.pattern().try_clone()?, [has_lower, mirrors.nnz() > 0]);
        Ok(Self { kind, order, nnz: given.nnz(), pattern, sources, sides })
    }

    /// The factors of a matrix with these sorted values.
    pub fn factorise<T: Field>(&self, given: &[T], shift: Shift) -> Result<Vec<T>> {
        if matches!(shift, Shift::Absolute(by) | Shift::Relative(by) if !by.is_finite()) {
            return Err(Error::InfiniteShift {});
        }
        if self.kind == Factorisation::Cholesky {
            self.check_hermitian(given)?;
        }
        let mut values = zeroed(self.sources.len())?;
        let Some((row, pivot)) = self.attempt(given, shift, &mut values)? else {
            return Ok(values);
        };
        let diagonal = || (0..self.pattern.shape().rows()).map(|row| at(given, self.source(row)));
        let is_usable = |value: T| match self.kind {
            Factorisation::Lu => !value.is_zero(),
            Factorisation::Cholesky => value.to_f64() > 0.0,
        };
        // A diagonal of the right sign need only grow. Any other is outweighed, in the end.
        let (make, first): (fn(f64) -> Shift, _) = match diagonal().all(is_usable) {
            true => (Shift::Relative, -3),
            false => {
                let largest =
                    given.iter().map(|value| value.magnitude()).fold(f64::MIN_POSITIVE, f64::max);
                (Shift::Absolute, largest.log10().floor().min(300.0) as i32 - 3)
            }
        };
        let is_finite = given.iter().all(|value| value.magnitude().is_finite());
        let mut remedy = None;
        for step in (0..SHIFTS_TRIED).filter(|_| is_finite) {
            // Reading it as text makes it print as short.
            let text = format!("{}e{}", [1, 3][step as usize % 2], first + step / 2);
            let by: f64 = text.parse().expect("it is a number");
            // One that only just works would leave a pivot that is nearly zero.
            if self.attempt(given, make(0.9 * by), &mut values)?.is_none()
                && self.attempt(given, make(by), &mut values)?.is_none()
            {
                remedy = Some(make(by));
                break;
            }
        }
        Err(Error::Pivot { row, pivot, remedy })
    }

    fn diagonal(&self, row: usize) -> usize {
        let span = self.pattern.row_range(row);
        span.start + self.pattern.columns()[span].partition_point(|&col| (col as usize) < row)
    }

    /// The matrix's own entry on the diagonal.
    fn source(&self, row: usize) -> u32 {
        self.sources[self.diagonal(row)][0]
    }

    /// Gives the first row whose pivot fails, and that pivot unless it is missing.
    fn attempt<T: Field>(
        &self,
        given: &[T],
        shift: Shift,
        values: &mut [T],
    ) -> Result<Option<(usize, Option<f64>)>> {
        for (value, &[own, mirror]) in values.iter_mut().zip(&self.sources) {
            *value = if own == ABSENT { at(given, mirror).conjugate() } else { at(given, own) };
        }
        for row in 0..self.pattern.shape().rows() {
            let value = &mut values[self.diagonal(row)];
            match shift {
                Shift::Absolute(by) if by != 0.0 => *value += T::from_f64(by),
                _ if self.source(row) == ABSENT => return Ok(Some((row, None))),
                Shift::Relative(by) => *value *= T::from_f64(1.0 + by),
                _ => {}
            }
        }
        let failure = (Operations::get()?.factorise)(self.kind, &self.pattern, values)?;
        Ok(failure.map(|BadPivot { row, value }| (row, Some(value))))
    }

    /// Assembly rounds the two triangles differently, perhaps in single precision.
    fn check_hermitian<T: Field>(&self, given: &[T]) -> Result<()> {
        let tolerance = f64::from(f32::EPSILON).sqrt();
        let root = |row: usize| at(given, self.source(row)).magnitude().sqrt();
        for row in 0..self.pattern.shape().rows() {
            for entry in self.pattern.row_range(row) {
                let (col, [own, mirror]) =
                    (self.pattern.columns()[entry] as usize, self.sources[entry]);
                let (value, image) =
                    (at(given, own), at(given, if col == row { own } else { mirror }).conjugate());
                let most = tolerance * (root(row) * root(col)).max(value.magnitude());
                // A NaN in `value` is found as a pivot, but the image is never read again.
                let differs = (value - image).magnitude() > most
                    || image.magnitude().is_nan() && !value.magnitude().is_nan();
                if differs && (col == row || self.sides == [true; 2]) {
                    return Err(Error::NotHermitian { row, col });
                }
            }
        }
        Ok(())
    }
}

fn at<T: Field>(values: &[T], entry: u32) -> T {
    values.get(entry as usize).copied().unwrap_or_default()
}
