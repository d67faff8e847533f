//! Test matrices made from a short description.

mod grid;
mod random;
mod scattered;

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use sparse_format::{Csr, Element, Shape};

use crate::limits::{check_memory, csr_bytes, extent};
use crate::matrix_market::Sink;
use crate::rows::RowSource;
use crate::{Error, Fault};
use grid::{Laplacian, Mesh};
use scattered::{Scattered, Spread};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Family {
    Poisson2d,
    Poisson3d,
    Stencil27,
    Fem,
    Scattered(Spread),
}

/// Each family's name and, if it takes a second size, that size's default.
const FAMILIES: [(&str, Family, Option<usize>); 7] = [
    ("poisson2d", Family::Poisson2d, None),
    ("poisson3d", Family::Poisson3d, None),
    ("stencil27", Family::Stencil27, None),
    ("fem", Family::Fem, Some(3)),
    ("powerlaw", Family::Scattered(Spread::PowerLaw), Some(16)),
    ("longrows", Family::Scattered(Spread::LongRows), Some(8)),
    ("random", Family::Scattered(Spread::Uniform), Some(16)),
];

/// A literal, so that a message can be joined to it.
macro_rules! syntax {
    () => {
        "poisson2d:N, poisson3d:N, stencil27:N, fem:N[:B], \
         powerlaw:ROWS[:MEAN], longrows:ROWS[:MEAN], random:ROWS[:PER_ROW]"
    };
}

/// A description of a square matrix, such as `poisson3d:64`. It gives the same matrix on every
/// run, platform and thread count.
///
/// | Syntax | Matrix |
/// |---|---|
/// | `poisson2d:N`, `poisson3d:N` | 5- and 7-point Laplacians, N points a side |
/// | `stencil27:N` | a 27-point stencil with random coefficients |
/// | `fem:N[:B]` | the same mesh with dense, random B x B blocks |
/// | `powerlaw:ROWS[:MEAN]` | power-law row lengths and column popularity |
/// | `longrows:ROWS[:MEAN]` | short rows, and a few that hold half of the entries |
/// | `random:ROWS[:PER_ROW]` | equal rows with uniformly random columns |
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Generator {
    name: &'static str,
    family: Family,
    size: usize,
    detail: Option<usize>,
}

/// Evaluates `$body` with a generator's [`RowSource`], and what makes an element of each of its values.
macro_rules! with_rows {
    ($generator:expr, $rows:expr, |$source:ident, $convert:ident| $body:expr) => {{
        let (side, detail) = ($generator.size, $generator.detail());
        match $generator.family {
            Family::Poisson2d => {
                let ($source, $convert) = (Laplacian::<2> { side }, Element::from_f64);
                $body
            }
            Family::Poisson3d => {
                let ($source, $convert) = (Laplacian::<3> { side }, Element::from_f64);
                $body
            }
            Family::Stencil27 | Family::Fem => {
                let ($source, $convert) = (Mesh { side, block: detail }, random::element);
                $body
            }
            Family::Scattered(spread) => {
                let ($source, $convert) =
                    (Scattered { spread, rows: $rows, mean: detail }, random::element);
                $body
            }
        }
    }};
}

impl Generator {
    /// Every generator's syntax, on one line.
    pub const SYNTAX: &str = syntax!();

    /// Makes the matrix. Random values lie between -1 and 1, or for an integer type are whole
    /// numbers from -127 to 127 other than 0.
    ///
    /// # Errors
    /// If it does not fit in memory.
    pub fn generate<T: Element>(&self) -> Result<Csr<T>, Error> {
        self.build().map_err(|fault| fault.in_generator(self))
    }

    pub(crate) fn shape(&self) -> Option<Shape> {
        self.extents().ok().map(|(rows, _)| Shape::new(rows, rows))
    }

    fn build<T: Element>(&self) -> Result<Csr<T>, Fault> {
        let (rows, nnz) = self.extents()?;
        check_memory(csr_bytes::<T>(rows, nnz))?;
        with_rows!(self, rows, |source, convert| source.to_csr(convert))
    }

    /// Hands over the entries of those of these rows that it has.
    pub(crate) fn stream<T: Element>(
        &self,
        own: Range<usize>,
        sink: Sink<'_>,
    ) -> Result<Shape, Fault> {
        let (rows, _) = self.extents()?;
        with_rows!(self, rows, |source, convert| source.stream::<T>(
            own.start..own.end.min(rows),
            convert,
            sink
        ))?;
        Ok(Shape::new(rows, rows))
    }

    /// The block size or the mean row length.
    fn detail(&self) -> usize {
        let default = FAMILIES.iter().find(|known| known.1 == self.family).and_then(|it| it.2);
        let most = if let Family::Scattered(_) = self.family { self.size } else { usize::MAX };
        self.detail.unwrap_or(default.unwrap_or(1).min(most))
    }

    /// The rows and the entries, or their expected number where row lengths are random.
    fn extents(&self) -> Result<(usize, usize), Fault> {
        let (n, detail) = (self.size as u128, self.detail() as u128);
        let rows = match self.family {
            Family::Poisson2d => n * n,
            Family::Poisson3d | Family::Stencil27 | Family::Fem => n.pow(3) * detail,
            Family::Scattered(_) => n,
        };
        let rows = extent("rows", rows)?;
        let nnz = match self.family {
            Family::Poisson2d => n * (5 * n - 4),
            Family::Poisson3d => n * n * (7 * n - 6),
            Family::Stencil27 | Family::Fem => (3 * n - 2).pow(3) * detail * detail,
            Family::Scattered(_) if detail > n => {
                return Err(Fault::RowTooFull { per_row: self.detail(), cols: rows });
            }
            Family::Scattered(_) => n * detail,
        };
        Ok((rows, extent("entries", nnz)?))
    }

    fn parse(spec: &str) -> Result<Self, Fault> {
        let words: Vec<_> = spec.split(':').map(str::trim).collect();
        let &(name, family, default) = FAMILIES
            .iter()
            .find(|known| known.0.eq_ignore_ascii_case(words[0]))
            .ok_or_else(|| Fault::unknown("name", words[0].as_bytes(), Self::SYNTAX.split(", ")))?;
        let size = |word: &str| match word.parse::<u128>() {
            Ok(size @ 1..) => extent("rows or entries", size),
            _ => Err(Fault::unexpected(
                concat!("whole numbers from 1 up in ", syntax!()),
                word.as_bytes(),
            )),
        };
        let (size, detail) = match words[1..] {
            [first] => (size(first)?, None),
            [first, second] if default.is_some() => (size(first)?, Some(size(second)?)),
            _ => return Err(Fault::unknown("form", spec.as_bytes(), Self::SYNTAX.split(", "))),
        };
        let generator = Self { name, family, size, detail };
        generator.extents()?;
        Ok(generator)
    }
}

impl FromStr for Generator {
    type Err = Error;

    fn from_str(spec: &str) -> Result<Self, Error> {
        Self::parse(spec).map_err(|fault| fault.in_generator(spec))
    }
}

impl fmt::Display for Generator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, size, .. } = self;
        match self.detail {
            Some(detail) => f.pad(&format!("{name}:{size}:{detail}")),
            None => f.pad(&format!("{name}:{size}")),
        }
    }
}
