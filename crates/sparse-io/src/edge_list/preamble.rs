//! The comments, titles and header before the first edge, and what they say of the rest.

use std::collections::VecDeque;

use super::ambiguous;
use super::columns::{Columns, ends_in_time, is_header};
use super::fields::{Separator, comment, is_empty, is_number};
use crate::Fault;
use crate::compression::Stream;
use crate::error::quote;
use crate::matrix_market::next_line;

/// The most titles before a header, and the most comments that are searched for one.
const KEPT_LINES: usize = 16;

/// What the file says of its edges, from the least sure to the most.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Direction {
    #[default]
    Unstated,
    /// The word "undirected" comes up, in a sentence that may mean anything.
    Doubtful,
    /// Each pair is listed once, or else every pair is listed both ways.
    Undirected,
    Directed,
    /// KONECT's `sym`: every line is an undirected edge of its own.
    EachUndirected,
}

pub(super) struct Layout {
    pub(super) separator: Separator,
    pub(super) columns: Columns,
    pub(super) direction: Direction,
    /// The weight's column holds networkx's dictionaries.
    pub(super) has_attributes: bool,
}

/// A line's number and its text.
type Line = (u64, Vec<u8>);

#[derive(Default)]
struct Preamble {
    comments: VecDeque<Vec<u8>>,
    titles: Vec<Line>,
    direction: Direction,
    is_konect: bool,
}

/// Reads through the first edges, and gives their lines back. `line` is left at any fault.
pub(super) fn read(text: &mut Stream<'_>, line: &mut u64) -> Result<(Layout, Vec<Line>), Fault> {
    let mut preamble = Preamble::default();
    let mut first = loop {
        let Some(content) = preamble.next_content(text, line)? else {
            return Err(preamble.no_edges(line));
        };
        let fields = Separator::of(&content).fields(&content);
        let follows_header =
            preamble.titles.last().is_some_and(|(_, title)| is_header(&split_alone(title)));
        let numbers = fields.iter().filter(|field| is_number(field)).count();
        if follows_header || numbers >= 2 || fields.first().is_some_and(|field| is_number(field)) {
            break (*line, content);
        }
        if preamble.titles.len() == KEPT_LINES {
            return Err(preamble.no_edges(line));
        }
        preamble.note_direction(&content);
        preamble.titles.push((*line, content));
    };
    preamble.titles.retain(|(_, text)| !is_title(text));
    let mut second = None;
    if preamble.titles.is_empty() && counts_columns(&first.1) {
        second = Preamble::default().next_content(text, line)?.map(|content| (*line, content));
        *line = first.0;
        if let Some((_, next)) = &second
            && is_pandas_header(&first.1, next)?
        {
            preamble.titles.push(first);
            first = second.take().expect("it was just matched");
        }
    }
    *line = first.0;
    let layout = preamble.layout(&first.1, line)?;
    Ok((layout, [first].into_iter().chain(second).collect()))
}

impl Preamble {
    /// The next line that is neither empty nor a comment.
    fn next_content(
        &mut self,
        text: &mut Stream<'_>,
        line: &mut u64,
    ) -> Result<Option<Vec<u8>>, Fault> {
        loop {
            let content = next_line(text, line, is_empty)?;
            if let Some(comment) = comment(&content) {
                self.note_comment(comment)?;
            } else if !matches!(
                content.trim_ascii(),
                [b's', b'e', b'p', b'=', ..] | [b'"', b's', b'e', b'p', b'=', ..]
            ) {
                return Ok(Some(content).filter(|content| !content.is_empty()));
            }
        }
    }

    fn note_comment(&mut self, comment: &[u8]) -> Result<(), Fault> {
        const KONECT_WEIGHTS: [&str; 6] =
            ["weighted", "positive", "signed", "dynamic", "rating", "multi"];
        let words = words(comment);
        let is_konect = words.len() == 2 && KONECT_WEIGHTS.iter().any(|it| words[1].contains(it));
        match words.first().map(String::as_str) {
            Some("matrixmarket") => {
                let found = "this is a Matrix Market file, but its name is that of an edge list";
                let remedy = "rename it to .mtx, before any .gz or .bz2".into();
                return Err(Fault::Unsupported { found: found.into(), remedy });
            }
            Some("bip") if is_konect => {
                return Err(ambiguous(
                    "the graph is bipartite, so one id stands for two nodes",
                    "change bip to asym to take the first ids as rows and the second as columns",
                ));
            }
            Some("sym") if is_konect => {
                (self.is_konect, self.direction) = (true, Direction::EachUndirected)
            }
            Some("asym") if is_konect => {
                (self.is_konect, self.direction) = (true, Direction::Directed)
            }
            _ => self.note_direction(comment),
        }
        if self.comments.len() == KEPT_LINES {
            self.comments.pop_front();
        }
        self.comments.push_back(comment.to_vec());
        Ok(())
    }

    /// SNAP's directed graphs also say that "each unordered pair of nodes is saved once", though
    /// they list each direction apart. So only the opening words count.
    fn note_direction(&mut self, text: &[u8]) {
        let words = words(text);
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        let said = match words[..] {
            ["undirected"] | ["undirected", "graph" | "network", ..] => Direction::Undirected,
            ["directed"] | ["directed", "graph" | "network", ..] => Direction::Directed,
            _ if words.contains(&"undirected") => Direction::Doubtful,
            _ => Direction::Unstated,
        };
        self.direction = self.direction.max(said);
    }

    fn no_edges(&self, line: &mut u64) -> Fault {
        let Some((number, text)) = self.titles.get(1).or(self.titles.first()) else {
            return Fault::unexpected("an edge, such as \"0 1\"", b"");
        };
        *line = *number;
        Fault::unexpected("edges whose node ids are whole numbers from 0 up", text.trim_ascii())
    }

    fn layout(&self, first_line: &[u8], line: &mut u64) -> Result<Layout, Fault> {
        let mut separator = Separator::of(first_line);
        let tabs =
            |line: &[u8]| line.trim_ascii_end().iter().filter(|&&byte| byte == b'\t').count();
        // Under a header, a tab-separated field may be empty or hold spaces.
        if let Some((_, header)) = self.titles.last()
            && tabs(header) > 0
            && (separator == Separator::Blanks || !header.contains(&b','))
            && (1..=tabs(header)).contains(&tabs(first_line))
            && !header.windows(2).any(|pair| pair == b"\t\t")
        {
            separator = Separator::Byte(b'\t');
        }
        let first = separator.fields(first_line);
        let has_attributes = first.len() == 3 && first[2].starts_with(b"{");
        let columns = if has_attributes {
            Columns { are_named: true, ..Columns::unnamed(&first)? }
        } else if let Some((number, header)) = self.titles.last() {
            *line = *number;
            self.header_columns(header, first_line, separator)?
        } else if self.is_konect && first.len() == 4 {
            Columns::named(&[b"source", b"target", b"weight", b"time"], &first)?
        } else if let Some(names) = self.commented_header(first.len()) {
            Columns::named(&names, &first)?
        } else {
            Columns { are_named: self.is_konect, ..Columns::unnamed(&first)? }
        };
        let direction = match columns.direction.map(|column| first[column]) {
            Some([b'u' | b'U', ..]) => Direction::Undirected,
            Some(_) => Direction::Directed,
            None => self.direction,
        };
        Ok(Layout { separator, columns, direction, has_attributes })
    }

    fn header_columns(
        &self,
        header: &[u8],
        first_line: &[u8],
        separator: Separator,
    ) -> Result<Columns, Fault> {
        let (mut names, first) = (separator.fields(header), separator.fields(first_line));
        if names.len() == 1 {
            names = split_alone(header);
        }
        // Anything else may be an edge with a mistake in it, which must not be passed over.
        let is_id = |name: &&[u8]| is_number(name) || name.first().is_some_and(u8::is_ascii_digit);
        let are_names = counts_columns(header) || !names.iter().any(is_id);
        if !is_header(&names) && (self.titles.len() > 1 || !are_names) {
            let expected =
                "node ids that are whole numbers from 0 up, or a header such as source,target";
            return Err(Fault::unexpected(expected, header.trim_ascii()));
        }
        // R quotes the row names that its header leaves out, and pandas indents the header.
        let is_indented = |line: &[u8]| line.first().is_some_and(u8::is_ascii_whitespace);
        let has_index = first_line.starts_with(b"\"1\"") && !first_line.ends_with(b"\"")
            || is_indented(header) && first_line.starts_with(b"0");
        if names.len() + 1 == first.len() && has_index {
            names.insert(0, b"");
        }
        if names.len() < first.len() || separator == Separator::Blanks && names.len() > first.len()
        {
            let (header, names, fields) = (quote(header.trim_ascii()), names.len(), first.len());
            return Err(ambiguous(
                format!(
                    "the header {header} has {names} names, but the first edge has {fields} fields"
                ),
                "name every column, or start the line with # if it is a title",
            ));
        }
        Columns::named(&names, &first)
    }

    /// SNAP and `numpy.savetxt` write the header as a comment.
    fn commented_header(&self, count: usize) -> Option<Vec<&[u8]>> {
        let after_label =
            self.comments.iter().rev().filter_map(|it| it.rsplit(|&byte| byte == b':').next());
        after_label
            .map(split_alone)
            .find(|names| names.len() == count && (is_header(names) || ends_in_time(names)))
    }
}

/// The fields of a line of names, by whichever separator it has.
fn split_alone(line: &[u8]) -> Vec<&[u8]> {
    let byte = b";|,\t".iter().find(|byte| line.trim_ascii().contains(byte));
    byte.map_or(Separator::Blanks, |&byte| Separator::Byte(byte)).fields(line)
}

/// Whether a line is one cell of words, which can be neither a header nor an edge.
fn is_title(line: &[u8]) -> bool {
    let [only] = split_alone(line)[..] else { return false };
    String::from_utf8_lossy(only).starts_with(char::is_alphabetic)
}

fn words(text: &[u8]) -> Vec<String> {
    let words = text.split(|byte| !byte.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.map(|word| String::from_utf8_lossy(word).to_ascii_lowercase()).collect()
}

/// Whether a line is `0,1` or the like, which is how pandas names columns that have no names.
fn counts_columns(line: &[u8]) -> bool {
    let fields = Separator::of(line).fields(line);
    let names = fields.strip_prefix(&[&b""[..]]).unwrap_or(&fields);
    names.len() >= 2
        && names.iter().zip(0..).all(|(name, at): (_, u32)| *name == at.to_string().as_bytes())
}

/// Tells such a header from the edge (0, 1) by the line after it, where that can be done.
fn is_pandas_header(line: &[u8], next: &[u8]) -> Result<bool, Fault> {
    let separator = Separator::of(line);
    let (names, fields) = (separator.fields(line), separator.fields(next));
    let has_index = match separator {
        Separator::Blanks => {
            line[0].is_ascii_whitespace()
                && next.starts_with(b"0")
                && fields.len() == names.len() + 1
        }
        Separator::Byte(_) => {
            names[0].is_empty() && fields.first().is_some_and(|it| !it.is_empty())
        }
    };
    let has_float_ids = fields.len() >= 2
        && fields[..2].iter().all(|id| id.ends_with(b".0") || id.ends_with(b",0"));
    // A writer that gives later weights as 1.0 would have given the first as 2.0.
    let is_odd =
        fields.get(..2) == Some(&[b"0", b"1"]) || matches!(fields[..], [_, _, [.., b'.', b'0']]);
    if separator == Separator::Byte(b',') && !has_index && !has_float_ids && is_odd {
        return Err(ambiguous(
            format!("{} may be an edge or pandas' names for the columns", quote(line.trim_ascii())),
            "put a header such as source,target,weight above an edge, or in place of the names",
        ));
    }
    Ok(has_index || has_float_ids)
}
