//! The banner and the size line.

use std::io::{BufRead, Read};

use sparse_format::Shape;

use super::CHUNK_BYTES;
use super::assemble::Listing;
use super::words::{self, Words};
use crate::Fault;
use crate::fit::Fit;
use crate::limits::{Holding, extent};
use crate::scalars::Scalar;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Storage {
    Coordinate,
    Array,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Field {
    Real,
    Complex,
    Integer,
    Unsigned,
    Pattern,
}

impl Field {
    /// The type that holds its values.
    pub(crate) fn scalar(self) -> Scalar {
        match self {
            Self::Real => Scalar::F64,
            Self::Complex => Scalar::Cf64,
            Self::Integer => Scalar::I64,
            Self::Unsigned => Scalar::U64,
            Self::Pattern => Scalar::Bool,
        }
    }

    /// How many numbers make a value.
    pub(super) fn parts(self) -> usize {
        match self {
            Self::Pattern => 0,
            Self::Complex => 2,
            _ => 1,
        }
    }

    pub(super) fn is_whole(self) -> bool {
        matches!(self, Self::Integer | Self::Unsigned)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Symmetry {
    General,
    Symmetric,
    Skew,
    Hermitian,
}

const STORAGES: [(&str, Storage); 2] =
    [("coordinate", Storage::Coordinate), ("array", Storage::Array)];

const FIELDS: [(&str, Field); 7] = [
    ("real", Field::Real),
    ("double", Field::Real),
    ("float", Field::Real),
    ("complex", Field::Complex),
    ("integer", Field::Integer),
    ("unsigned-integer", Field::Unsigned),
    ("pattern", Field::Pattern),
];

const SYMMETRIES: [(&str, Symmetry); 4] = [
    ("general", Symmetry::General),
    ("symmetric", Symmetry::Symmetric),
    ("skew-symmetric", Symmetry::Skew),
    ("hermitian", Symmetry::Hermitian),
];

#[derive(Clone, Copy)]
pub(super) struct Header {
    pub(super) storage: Storage,
    pub(super) field: Field,
    pub(super) symmetry: Symmetry,
    pub(super) shape: Shape,
    /// How many entries the file claims to list.
    pub(super) entries: usize,
    /// What its values are held to.
    pub(super) fit: Fit,
}

impl Header {
    /// Reads through the size line. `line` counts the lines read, up to the one at fault.
    pub(super) fn read(
        text: &mut dyn BufRead,
        line: &mut u64,
        fit: Fit,
        holding: Holding,
    ) -> Result<Self, Fault> {
        let banner = next_line(text, line, |content| content.is_empty())?;
        let (storage, field, symmetry) = parse_banner(banner.trim_ascii())?;
        if field == Field::Complex && !fit.dtype().is_complex() {
            return Err(Fault::Complex {});
        }
        let sizes = next_line(text, line, |content| Words::new(content).next().is_none())?;

        let mut words = Words::new(&sizes);
        let mut size = |expected| words::whole_number(words.next().unwrap_or_default(), expected);
        let rows = extent("rows", size("the number of rows")?)?;
        let cols = extent("columns", size("the number of columns")?)?;
        let shape = Shape::new(rows, cols);
        if symmetry != Symmetry::General && rows != cols {
            return Err(Fault::NotSquare { shape });
        }
        let entries = match storage {
            Storage::Coordinate => holding.entries(size("the number of entries")?)?,
            Storage::Array => {
                let cells = holding.entries(rows as u128 * cols as u128)?;
                match symmetry {
                    Symmetry::General => cells,
                    Symmetry::Symmetric | Symmetry::Hermitian => (cells + rows) / 2,
                    Symmetry::Skew => (cells - rows) / 2,
                }
            }
        };
        words.finish("the end of the size line")?;
        // Only integers can be exact: a decimal fraction is rounded whatever it is read as.
        let fit = if matches!(field, Field::Real | Field::Complex) {
            Fit::Type(fit.dtype())
        } else {
            fit
        };
        Ok(Self { storage, field, symmetry, shape, entries, fit })
    }

    pub(super) fn listing(&self) -> Listing {
        Listing { shape: self.shape, symmetry: self.symmetry, fit: self.fit, origin: 1 }
    }

    /// The rows and columns of the cells that an array file lists, in order.
    pub(super) fn array_cells(&self) -> impl Iterator<Item = [u32; 2]> {
        (0..self.shape.cols() as u32).flat_map(|col| {
            let first_row = match self.symmetry {
                Symmetry::General => 0,
                Symmetry::Symmetric | Symmetry::Hermitian => col,
                Symmetry::Skew => col + 1,
            };
            (first_row..self.shape.rows() as u32).map(move |row| [row, col])
        })
    }
}

/// The next line that is not to be skipped, without its end. It is empty at the end of the file.
pub(crate) fn next_line(
    text: &mut dyn BufRead,
    line: &mut u64,
    skip: impl Fn(&[u8]) -> bool,
) -> Result<Vec<u8>, Fault> {
    let mut bytes = Vec::new();
    loop {
        *line += 1;
        bytes.clear();
        text.take(CHUNK_BYTES as u64).read_until(b'\n', &mut bytes)?;
        let content = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii_end();
        if *line == 1 {
            check_encoding(content.trim_ascii_start())?;
        }
        if bytes.len() == CHUNK_BYTES && !bytes.ends_with(b"\n") {
            return Err(Fault::LineTooLong { limit: CHUNK_BYTES });
        }
        if bytes.is_empty() || !skip(content) {
            return Ok(content.to_vec());
        }
    }
}

fn check_encoding(first_line: &[u8]) -> Result<(), Fault> {
    let (found, remedy) = match first_line {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [b' '..=b'~', 0, ..] | [0, b' '..=b'~', ..] => {
            ("is UTF-16 text", "save it as UTF-8 or ASCII")
        }
        [0x1f, 0x8b, ..] => ("is compressed with gzip", "add .gz to its name, or unpack it"),
        [b'B', b'Z', b'h', b'1'..=b'9', ..] => {
            ("is compressed with bzip2", "add .bz2 to its name, or unpack it")
        }
        [b'P', b'K', 3, 4, ..] => {
            ("is a zip archive or a workbook", "unpack it, or save it as text")
        }
        text if text.contains(&b'\r') && !text.contains(&0) => {
            ("ends its lines with carriage returns alone", "save it with LF or CRLF line endings")
        }
        _ => return Ok(()),
    };
    Err(Fault::Encoding { found, remedy })
}

fn parse_banner(line: &[u8]) -> Result<(Storage, Field, Symmetry), Fault> {
    // Some collections write a single percent sign.
    let signs = line.iter().take_while(|&&byte| byte == b'%').count();
    let mut words = Words::new(&line[signs..]);
    let mut word = || words.next().unwrap_or_default();
    if signs == 0 || !word().eq_ignore_ascii_case(b"MatrixMarket") {
        let expected = "a banner such as \"%%MatrixMarket matrix coordinate real general\"";
        return Err(Fault::unexpected(expected, line));
    }
    choose("object", word(), [("matrix", ())])?;
    let storage = choose("format", word(), STORAGES)?;
    let field = choose("field", word(), FIELDS)?;
    let symmetry = choose("symmetry", word(), SYMMETRIES)?;
    words.finish("the end of the banner")?;
    if storage == Storage::Array && field == Field::Pattern {
        return Err(Fault::unexpected("a real, complex or integer array", b"pattern"));
    }
    Ok((storage, field, symmetry))
}

fn choose<T: Copy, const N: usize>(
    what: &'static str,
    word: &[u8],
    choices: [(&'static str, T); N],
) -> Result<T, Fault> {
    if word.is_empty() {
        let found = format!("no {what}");
        return Err(Fault::Unexpected { expected: "five words in the banner", found });
    }
    let found = choices.iter().find(|(name, _)| word.eq_ignore_ascii_case(name.as_bytes()));
    found.map(|choice| choice.1).ok_or_else(|| Fault::unknown(what, word, choices.map(|it| it.0)))
}
