//! The `.smtx` patterns of the Deep Learning Matrix Collection: sizes, row offsets and columns.

use std::path::Path;

use sparse_format::{Csr, Element};

use crate::limits::{check_memory, extent, reserve, zeroed};
use crate::{Error, Fault};

/// Reads a line `rows, cols, nnz`, a line of row offsets and a line of zero-based columns. Every
/// entry is 1.
///
/// # Errors
/// Names the line that is malformed, or the offset or column that does not fit the sizes.
pub fn read_smtx<T: Element>(path: impl AsRef<Path>) -> Result<Csr<T>, Error> {
    let path = path.as_ref();
    let text = read_text(path).map_err(|fault| fault.in_file(path))?;
    let text = text.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&text);
    let lines = text.split(|&byte| byte == b'\n').zip(1..);
    let mut lines = lines.filter(|(line, _)| !line.trim_ascii().is_empty());
    let mut next_line = |what, declared| match lines.next() {
        Some((line, number)) => {
            numbers(line, what, declared).map_err(|fault| fault.at_line(path, number))
        }
        None => numbers(b"", what, declared).map_err(|fault| fault.in_file(path)),
    };
    let sizes = next_line("sizes (rows, columns, entries)", 3)?;
    let [rows, cols, nnz] = [0, 1, 2].map(|size| sizes[size] as usize);
    let (offsets, columns) = (next_line("row offsets", rows + 1)?, next_line("columns", nnz)?);
    if let Some((line, number)) = lines.next() {
        return Err(Fault::unexpected("the end of the file", line).at_line(path, number));
    }
    let assemble = || {
        let mut ones = zeroed(nnz)?;
        ones.fill(T::from_f64(1.0));
        let csr = sparse_format::assembly::sorted_csr(
            (rows, cols),
            offsets,
            columns,
            ones,
            sparse_format::assembly::Excess::Saturate,
        )?;
        // Summing them and dropping them are both plausible readings.
        let repeated =
            (csr.nnz() < nnz).then(|| csr.triplets().find(|entry| entry.2.to_f64() > 1.0));
        repeated.flatten().map_or(Ok(csr), |(row, col, _)| Err(Fault::Repeated { row, col }))
    };
    assemble().map_err(|fault| fault.in_file(path))
}

fn read_text(path: &Path) -> Result<Vec<u8>, Fault> {
    check_memory(path.metadata()?.len())?;
    let text = std::fs::read(path)?;
    if let [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] | [0, ..] | [_, 0, ..] = text[..] {
        return Err(Fault::Encoding { found: "is UTF-16 or binary", remedy: "save it as UTF-8" });
    }
    if !text.contains(&b'\n') && text.contains(&b'\r') {
        let (found, remedy) = ("ends its lines with CR alone", "save it with LF or CRLF");
        return Err(Fault::Encoding { found, remedy });
    }
    Ok(text)
}

/// The `declared` numbers of a line, between spaces or commas.
fn numbers(line: &[u8], what: &'static str, declared: usize) -> Result<Vec<u32>, Fault> {
    let mut numbers = Vec::new();
    // The line's length vouches for this much, whatever the header says.
    reserve(&mut numbers, declared.min(line.len().div_ceil(2)))?;
    let words = line.split(|&byte| byte.is_ascii_whitespace() || byte == b',');
    let mut found = 0;
    for word in words.filter(|word| !word.is_empty()) {
        let number = str::from_utf8(word).ok().and_then(|word| word.parse().ok());
        let number = number.ok_or_else(|| Fault::unexpected("a whole number from 0 up", word))?;
        let number = extent("rows, columns or entries", number)?;
        found += 1;
        if found <= declared {
            numbers.push(number as u32);
        }
    }
    if found == declared { Ok(numbers) } else { Err(Fault::WrongCount { what, declared, found }) }
}
