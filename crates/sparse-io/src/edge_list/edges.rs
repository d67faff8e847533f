//! Parses the edges in one chunk.

use super::ambiguous;
use super::fields::{Separator, comment, is_empty, weight_attribute, with_point, without_comment};
use super::preamble::{Direction, Layout};
use crate::Fault;
use crate::error::quote;
use crate::fit::Fit;
use crate::limits::{extent, reserve};
use crate::matrix_market::{Entries, parse_value};

/// The first number of each kind that has a point or a comma, and its line.
#[derive(Default)]
pub(super) struct Marks([Option<(u64, String)>; 4]);

impl Marks {
    /// A mark before three digits may separate thousands. Any other is surely decimal.
    const POINT: usize = 0;
    const COMMA: usize = 2;
    const MAY_GROUP: usize = 1;

    fn note(&mut self, number: &[u8], line: u64) -> Option<u8> {
        let at = number.iter().position(|byte| b".,".contains(byte))?;
        let (whole, fraction) = (&number[..at], &number[at + 1..]);
        let whole = whole.strip_prefix(b"-").or(whole.strip_prefix(b"+")).unwrap_or(whole);
        let may_group = matches!(whole, [b'1'..=b'9', ..] if whole.len() <= 3)
            && fraction.len() == 3
            && fraction.iter().all(u8::is_ascii_digit);
        let mark = if number[at] == b'.' { Self::POINT } else { Self::COMMA };
        self.0[mark + usize::from(may_group)].get_or_insert_with(|| (line, quote(number)));
        Some(number[at])
    }

    /// Adds the marks of a chunk that follows `lines` lines.
    pub(super) fn extend(&mut self, later: Self, lines: u64) {
        for (first, later) in self.0.iter_mut().zip(later.0) {
            *first = first.take().or(later.map(|(line, number)| (lines + line, number)));
        }
    }

    /// The line and the fault of a number whose mark the whole file leaves in doubt.
    pub(super) fn doubt(&self, separator: Separator) -> Option<(u64, Fault)> {
        // Spreadsheets separate with semicolons where the decimal mark is a comma.
        let (usual, other) = match separator {
            Separator::Byte(b';') => (Self::COMMA, Self::POINT),
            _ => (Self::POINT, Self::COMMA),
        };
        let has = |mark: usize| self.0[mark].is_some();
        let doubtful = match (has(usual), has(other)) {
            (false, true) => usual,
            _ => other,
        };
        let (line, number) = self.0[doubtful + Self::MAY_GROUP].as_ref()?;
        let found = format!("{number} may have a decimal mark or a thousands separator");
        let remedy = "write numbers with no thousands separators, and with more or fewer than \
                      three decimals";
        Some((*line, ambiguous(found, remedy)))
    }
}

pub(super) struct Edges {
    pub(super) entries: Entries<f64>,
    pub(super) marks: Marks,
}

impl Edges {
    /// Also counts the lines, up to the one at fault.
    pub(super) fn parse(layout: &Layout, fit: Fit, text: &[u8]) -> (u64, Result<Self, Fault>) {
        let mut parser = Parser { layout, fit, marks: Marks::default(), lines: 0 };
        let entries = parser.chunk(text);
        (parser.lines, entries.map(|entries| Self { entries, marks: parser.marks }))
    }
}

struct Parser<'a> {
    layout: &'a Layout,
    fit: Fit,
    marks: Marks,
    lines: u64,
}

impl Parser<'_> {
    fn chunk(&mut self, text: &[u8]) -> Result<Entries<f64>, Fault> {
        let most = memchr::memchr_iter(b'\n', text).count() + 1;
        let (mut cells, mut values) = (Vec::new(), Vec::new());
        reserve(&mut cells, most)?;
        reserve(&mut values, most)?;
        for line in text.split_inclusive(|&byte| byte == b'\n') {
            self.lines += 1;
            if !is_empty(line) && comment(line).is_none() {
                let (cell, value) = self.edge(without_comment(line))?;
                cells.push(cell);
                values.push(value);
            }
        }
        cells.shrink_to_fit();
        values.shrink_to_fit();
        Ok(Entries { cells, values, imaginary: Vec::new() })
    }

    fn edge(&mut self, line: &[u8]) -> Result<([u32; 2], f64), Fault> {
        let Layout { separator, columns, direction, has_attributes } = *self.layout;
        let wanted =
            [Some(columns.ends[0]), Some(columns.ends[1]), columns.weight, columns.direction];
        let (mut found, mut count) = ([&b""[..]; 4], 0);
        for (column, field) in separator.split(line).enumerate().filter(|it| !it.1.is_empty()) {
            count = column + 1;
            if let Some(role) = wanted.iter().position(|&wanted| wanted == Some(column)) {
                found[role] = field;
            }
        }
        let [source, target, weight, kind] = found;
        // With blanks between them, a missing field moves those after it.
        let least = match separator {
            Separator::Blanks => columns.count,
            Separator::Byte(_) => wanted.iter().flatten().max().map_or(0, |last| last + 1),
        };
        if !(least..=columns.count).contains(&count) {
            let (line, expected) = (quote(line.trim_ascii()), columns.count);
            return Err(ambiguous(
                format!("the lines before fill {expected} fields, but {line} fills {count}"),
                "use one separator, give every edge a weight or give none, and remove any \
                 line of sizes",
            ));
        }
        let is_undirected = direction == Direction::Undirected;
        if columns.direction.is_some() && kind.eq_ignore_ascii_case(b"undirected") != is_undirected
        {
            return Err(Fault::unexpected("all edges to be directed, or all undirected", kind));
        }
        let mut cell = [self.id(source)?, self.id(target)?];
        if direction == Direction::EachUndirected {
            cell.sort_unstable();
        }
        let weight = match weight {
            _ if columns.weight.is_none() => None,
            [b'{', .., b'}'] if has_attributes => weight_attribute(weight),
            _ if has_attributes => return Err(Fault::unexpected("attributes in braces", weight)),
            _ => Some(weight),
        };
        Ok((cell, weight.map_or(Ok(1.0), |weight| self.weight(weight))?))
    }

    fn id(&mut self, field: &[u8]) -> Result<u32, Fault> {
        if (1..10).contains(&field.len()) && field.iter().all(u8::is_ascii_digit) {
            return Ok(field.iter().fold(0, |id, digit| 10 * id + u32::from(digit - b'0')));
        }
        let id = match self.marks.note(field, self.lines) {
            Some(b',') => fast_float2::parse::<f64, _>(with_point(field)),
            _ => fast_float2::parse(field),
        };
        let Some(id) = id.ok().filter(|id| *id >= 0.0 && id.fract() == 0.0) else {
            return Err(Fault::unexpected("a node id from 0 up, in plain digits", field));
        };
        let rows = extent("rows", (id as u128).saturating_add(1))?;
        // R writes 1e+05 only where that is exact and shorter. C's %g rounds to 1.23457e+06.
        let digits = (id as u32).checked_ilog10().map_or(1, |log| log as usize + 1);
        let mantissa = field.iter().take_while(|byte| !b"eE".contains(byte));
        if field.len() > digits && mantissa.filter(|byte| byte.is_ascii_digit()).count() < digits {
            let found = format!("the node id {} may have been rounded", quote(field));
            return Err(ambiguous(found, "write ids with all their digits"));
        }
        Ok(rows as u32 - 1)
    }

    fn weight(&mut self, field: &[u8]) -> Result<f64, Fault> {
        // Only integers can be exact: a decimal fraction is rounded whatever it is read as.
        let is_integer = field.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'-'));
        let fit = if is_integer { self.fit } else { Fit::Type(self.fit.dtype()) };
        match self.marks.note(field, self.lines) {
            Some(b',') if fast_float2::parse::<f64, _>(with_point(field)).is_ok() => {
                parse_value(&with_point(field), false, fit)
            }
            _ => parse_value(field, false, fit).map_err(|fault| match fault {
                Fault::Unexpected { .. } | Fault::Comma { .. } => {
                    Fault::unexpected("a weight, with no unit or thousands separator", field)
                }
                other => other,
            }),
        }
    }
}
