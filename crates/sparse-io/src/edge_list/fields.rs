//! Splits one line of an edge list.

/// What lies between the fields of a line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Separator {
    /// Any run of spaces and tabs.
    Blanks,
    /// Each one ends a field, which may be empty.
    Byte(u8),
}

impl Separator {
    /// The separator of a line of numbers. A comma after some other one is a decimal comma.
    pub(super) fn of(line: &[u8]) -> Self {
        let line = without_comment(line);
        let mut unquoted = line.split(|&byte| byte == b'"').step_by(2).flatten();
        // After two commas, a semicolon or a pipe is part of a label.
        let marks =
            unquoted.clone().take_while(|&&byte| byte != b'{').filter(|byte| b",;|".contains(byte));
        if let Some(&byte) = marks.take(2).find(|&&byte| byte != b',') {
            return Self::Byte(byte);
        }
        let first = Self::Blanks.split(line).take(2).collect::<Vec<_>>();
        let starts_with_id =
            first.first().is_some_and(|word| is_number(word) && !word.contains(&b','));
        let is_blank = starts_with_id && first.get(1).is_some_and(|word| !word.starts_with(b","));
        if !is_blank && unquoted.any(|&byte| byte == b',') {
            Self::Byte(b',')
        } else {
            Self::Blanks
        }
    }

    pub(super) fn split(self, line: &[u8]) -> Fields<'_> {
        Fields { separator: self, rest: Some(line) }
    }

    /// The fields up to the last that is not empty. Spreadsheets pad rows with empty ones.
    pub(super) fn fields(self, line: &[u8]) -> Vec<&[u8]> {
        let mut fields: Vec<_> = self.split(without_comment(line)).collect();
        fields.truncate(fields.iter().rposition(|field| !field.is_empty()).map_or(0, |at| at + 1));
        fields
    }
}

/// A line's fields, without their quotes and outer blanks.
pub(super) struct Fields<'a> {
    separator: Separator,
    rest: Option<&'a [u8]>,
}

impl<'a> Iterator for Fields<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let mut text = self.rest.take()?;
        let separator = self.separator;
        let ends = |byte: u8| match separator {
            Separator::Blanks => byte.is_ascii_whitespace(),
            Separator::Byte(separator) => byte == separator,
        };
        while let [first, rest @ ..] = text
            && first.is_ascii_whitespace()
            && separator != Separator::Byte(*first)
        {
            text = rest;
        }
        let enclosed = match text {
            [] if separator == Separator::Blanks => return None,
            // networkx writes an edge's attributes last, and does not quote them.
            [b'{', ..] => return Some(text.trim_ascii_end()),
            [b'"', ..] => {
                let mut is_open = false;
                text.iter().position(|&byte| {
                    is_open ^= byte == b'"';
                    !is_open && ends(byte)
                })
            }
            _ => text.iter().position(|&byte| ends(byte)),
        };
        self.rest = enclosed.map(|end| &text[end + 1..]);
        Some(match text[..enclosed.unwrap_or(text.len())].trim_ascii_end() {
            [b'"', inner @ .., b'"'] | [b'\'', inner @ .., b'\''] => inner.trim_ascii(),
            field => field,
        })
    }
}

/// The text of a line that is all comment. Excel quotes one that holds a separator.
pub(super) fn comment(line: &[u8]) -> Option<&[u8]> {
    const FAILED_FORMULAS: [&[u8]; 6] = [b"N/A", b"REF!", b"VALUE!", b"DIV/0!", b"NAME?", b"NUM!"];
    match line.trim_ascii() {
        [b'#', text @ ..] if FAILED_FORMULAS.iter().any(|name| text.starts_with(name)) => None,
        [b'#' | b'%', text @ ..] | [b'"', b'#' | b'%', text @ ..] => Some(text),
        _ => None,
    }
}

/// Whether a line has only blanks, separators and quotes.
pub(super) fn is_empty(line: &[u8]) -> bool {
    line.iter().all(|byte| byte.is_ascii_whitespace() || b",;|\"".contains(byte))
}

/// The line up to a comment that follows a blank. The sign in `50 %` is a unit, not a comment.
pub(super) fn without_comment(line: &[u8]) -> &[u8] {
    let (mut is_quoted, mut seen) = (false, 0);
    let start = memchr::memchr2_iter(b'#', b'%', line).find(|&at| {
        is_quoted ^= line[seen..at].iter().filter(|&&byte| byte == b'"').count() % 2 == 1;
        seen = at;
        let is_text =
            || line[at + 1..].trim_ascii_start().first().is_some_and(u8::is_ascii_alphabetic);
        !is_quoted
            && line[..at].last().is_some_and(u8::is_ascii_whitespace)
            && (line[at] == b'#' || is_text())
    });
    // Within networkx's attributes, these are ordinary characters.
    start.map(|start| &line[..start]).filter(|before| !before.contains(&b'{')).unwrap_or(line)
}

/// Whether a field is a number, with either decimal mark.
pub(super) fn is_number(field: &[u8]) -> bool {
    fast_float2::parse::<f64, _>(with_point(field)).is_ok()
}

pub(super) fn with_point(number: &[u8]) -> Vec<u8> {
    number.iter().map(|&byte| if byte == b',' { b'.' } else { byte }).collect()
}

/// The text of the weight in a Python dictionary, such as `{'weight': np.float64(2.5)}`.
pub(super) fn weight_attribute(attributes: &[u8]) -> Option<&[u8]> {
    let (mut depth, mut quote) = (0, None);
    let mut items = attributes.get(1..attributes.len() - 1)?.split(|&byte| {
        match (quote, byte) {
            (None, b'\'' | b'"') => quote = Some(byte),
            (None, b'{' | b'[' | b'(') => depth += 1,
            (None, b'}' | b']' | b')') => depth -= 1,
            _ if quote == Some(byte) => quote = None,
            _ => {}
        }
        byte == b',' && depth == 0 && quote.is_none()
    });
    let value = items.find_map(|item| {
        let (key, value) = item.split_at(memchr::memchr(b':', item)?);
        let letters = key.iter().filter(|byte| !b" '\"".contains(byte)).map(u8::to_ascii_lowercase);
        letters.eq(*b"weight").then(|| value[1..].trim_ascii())
    })?;
    Some(match value {
        [b'n', b'p', b'.', call @ .., b')'] => call.splitn(2, |&byte| byte == b'(').last()?,
        [b'\'', inner @ .., b'\''] => inner,
        value => value,
    })
}
