//! Parses the entries in one chunk.

use sparse_format::{Dtype, Element};

use super::header::{Field, Header, Storage, Symmetry};
use super::words::{self, Words};
use crate::Fault;
use crate::fit::GAPS_FROM;
use crate::limits::reserve;

/// A zero-based row and column, and the parts of the value there.
type Entry = ([u32; 2], [f64; 2]);

/// A chunk's entries, as listed.
pub(crate) struct Entries<T> {
    /// Zero-based rows and columns.
    pub(crate) cells: Vec<[u32; 2]>,
    pub(crate) values: Vec<T>,
    /// The values' other parts in a complex file, until they are narrowed.
    pub(crate) imaginary: Vec<f64>,
}

impl Entries<f64> {
    /// Parses lines that may hold up to `room` entries. Also counts them, up to the one at fault.
    pub(super) fn parse(header: &Header, text: &[u8], room: usize) -> (u64, Result<Self, Fault>) {
        let mut lines = 0;
        let entries = Self::parse_counting(header, text, room, &mut lines);
        (lines, entries)
    }

    fn parse_counting(
        header: &Header,
        mut text: &[u8],
        room: usize,
        lines: &mut u64,
    ) -> Result<Self, Fault> {
        let most = memchr::memchr_iter(b'\n', text).count().min(room);
        let (mut cells, mut values, mut imaginary) = (Vec::new(), Vec::new(), Vec::new());
        let is_complex = header.field == Field::Complex;
        reserve(&mut imaginary, if is_complex { most } else { 0 })?;
        reserve(&mut cells, most)?;
        reserve(&mut values, most)?;
        while !text.is_empty() {
            *lines += 1;
            let (cell, value) = if let Some((entry, rest)) = plain_line(header, text) {
                text = rest;
                entry
            } else {
                let line;
                (line, text) =
                    text.split_at(memchr::memchr(b'\n', text).map_or(text.len(), |end| end + 1));
                let Some(entry) = any_line(header, line)? else { continue };
                entry
            };
            if values.len() == room {
                return Err(Fault::TooManyEntries { declared: header.entries });
            }
            cells.push(cell);
            values.push(value[0]);
            if is_complex {
                imaginary.push(value[1]);
            }
        }
        // Blank lines and comments were given room too.
        cells.shrink_to_fit();
        values.shrink_to_fit();
        Ok(Self { cells, values, imaginary })
    }

    pub(crate) fn narrow<T: Element>(self) -> Result<Entries<T>, Fault> {
        let mut values = Vec::new();
        if T::DTYPE == Dtype::F64 {
            values = bytemuck::cast_vec(self.values);
        } else {
            reserve(&mut values, self.values.len())?;
            let imaginary = self.imaginary.into_iter().chain(std::iter::repeat(0.0));
            values.extend(
                self.values.into_iter().zip(imaginary).map(|parts| T::from_parts(parts.into())),
            );
        }
        Ok(Entries { cells: self.cells, values, imaginary: Vec::new() })
    }

    /// Gives an array file's values their positions, which only the file's order implies.
    pub(super) fn place(&mut self, positions: impl Iterator<Item = [u32; 2]>) {
        self.cells.iter_mut().zip(positions).for_each(|(cell, position)| *cell = position);
    }
}

/// The fast path: a valid, finite entry in C notation, and the text after its line.
/// Everything else is left to `any_line`.
#[inline(always)]
fn plain_line<'a>(header: &Header, mut text: &'a [u8]) -> Option<(Entry, &'a [u8])> {
    let mut cell = [0; 2];
    if header.storage == Storage::Coordinate {
        (cell[0], text) = plain_index(text, header.shape.rows())?;
        (cell[1], text) = plain_index(text, header.shape.cols())?;
        if header.symmetry == Symmetry::Skew && cell[0] == cell[1] {
            return None;
        }
    }
    let mut parts = [1.0, 0.0];
    for value in &mut parts[..header.field.parts()] {
        text = skip_blanks(text);
        let length;
        (*value, length) = fast_float2::parse_partial::<f64, _>(text).ok()?;
        text = &text[length..];
        let is_whole = *value as i64 as f64 == *value && value.abs() < GAPS_FROM;
        let fits = value.is_finite() && header.fit.admits(value.abs());
        if !fits || header.field.is_whole() && !is_whole || !text.first()?.is_ascii_whitespace() {
            return None;
        }
    }
    skip_blanks(text).strip_prefix(b"\n").map(|rest| ((cell, parts), rest))
}

/// An index from 1 to `extent` that white space follows, made zero-based.
#[inline(always)]
fn plain_index(text: &[u8], extent: usize) -> Option<(u32, &[u8])> {
    let text = skip_blanks(text);
    let (number, digits) = leading_digits(*text.first_chunk()?)?;
    let (number, rest) = match &text[digits..] {
        rest if digits < 8 => (number, rest),
        [a @ b'0'..=b'9', b @ b'0'..=b'9', rest @ ..] => {
            (number * 100 + u64::from((a - b'0') * 10 + (b - b'0')), rest)
        }
        [a @ b'0'..=b'9', rest @ ..] => (number * 10 + u64::from(a - b'0'), rest),
        rest => (number, rest),
    };
    let index = number.wrapping_sub(1);
    (index < extent as u64 && rest.first()?.is_ascii_whitespace()).then_some((index as u32, rest))
}

/// The number that the leading digits spell, and how many they are, without a branch per digit.
#[inline(always)]
fn leading_digits(bytes: [u8; 8]) -> Option<(u64, usize)> {
    const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
    let values = u64::from_le_bytes(bytes) ^ (EACH_BYTE * b'0' as u64);
    // Adding 118 sets the top bit of a byte above 9. A carry only disturbs later bytes.
    let others = (values.wrapping_add(EACH_BYTE * 118) | values) & (EACH_BYTE * 0x80);
    let digits = others.trailing_zeros() / 8;
    // Shifting pads with leading zeros. Then neighbours merge: into 2 digits, 4, and 8.
    let ones = values.checked_shl(64 - 8 * digits)?;
    let twos = (ones * 10 + (ones >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (twos * 100 + (twos >> 16)) & 0x0000_ffff_0000_ffff;
    Some(((fours & 0xffff) * 10_000 + (fours >> 32), digits as usize))
}

#[inline(always)]
fn skip_blanks(mut text: &[u8]) -> &[u8] {
    while let [b' ' | b'\t' | b'\r', rest @ ..] = text {
        text = rest;
    }
    text
}

/// A line's entry, or `None` for a blank line or a comment.
#[inline(never)]
fn any_line(header: &Header, line: &[u8]) -> Result<Option<Entry>, Fault> {
    if Words::new(line).next().is_none() {
        return Ok(None);
    }
    let mut words = Words::new(line);
    let mut word = || words.next().unwrap_or_default();
    let shape = header.shape;
    let mut index = |axis, expected, extent| match words::whole_number(word(), expected)? {
        0 => Err(Fault::ZeroBased { axis }),
        index if index > extent as u128 => Err(Fault::IndexOutOfRange { axis, index, shape }),
        index => Ok(index as u32 - 1),
    };
    let cell = match header.storage {
        Storage::Coordinate => [
            index("row", "a row index in plain digits", shape.rows())?,
            index("column", "a column index in plain digits", shape.cols())?,
        ],
        Storage::Array => [0; 2],
    };
    let mut parts = [1.0, 0.0];
    for part in &mut parts[..header.field.parts()] {
        *part = words::value(word(), header.field.is_whole(), header.fit)?;
    }
    words.finish(match header.field {
        Field::Pattern => "no value in a pattern file",
        _ => "the line to end after its value",
    })?;
    let on_diagonal = header.storage == Storage::Coordinate && cell[0] == cell[1];
    for value in parts.into_iter().filter(|_| header.symmetry == Symmetry::Skew) {
        if on_diagonal && value != 0.0 {
            return Err(Fault::SkewDiagonal { row: cell[0] as usize + 1, value });
        }
        if !header.fit.admits(-value) {
            return Err(header.fit.refuse(format!("{}, the mirror image of {value},", -value)));
        }
    }
    Ok(Some((cell, parts)))
}
