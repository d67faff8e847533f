//! Matrix Market files.
//!
//! The text is cut into chunks of whole lines. One batch of chunks is parsed in parallel while the
//! next is read or inflated, and the results are accepted in file order.

mod archive;
mod assemble;
mod chunks;
mod entries;
mod header;
mod words;
mod write;

use std::path::Path;

use sparse_format::{Csr, Dtype, Element, Shape};

use crate::compression::{Stream, blame, is_archive, open};
use crate::export::Export;
use crate::fit::Fit;
use crate::limits::Holding;
use crate::source::{ending, has_ending};
use crate::{Error, Fault};
pub(crate) use assemble::Listing;
pub(crate) use chunks::parse_chunks;
pub(crate) use entries::Entries;
pub(crate) use header::{Field, Symmetry, next_line};
use header::{Header, Storage};
pub(crate) use words::value as parse_value;
pub(crate) use write::write;

/// Small enough to be parsed from the L2 cache. It is also the limit on a line's length.
const CHUNK_BYTES: usize = 256 << 10;

/// Reads a real, complex, integer or pattern matrix, on the current rayon pool. A name that ends in `.gz`
/// or `.bz2` is decompressed on the way, and a `.tar.gz` or `.tgz` archive gives its matrix.
///
/// Symmetric and Hermitian storage is expanded, duplicates are summed, and listed zeros are kept.
///
/// # Errors
/// Names the line and cause of the file's first fault. Values that do not fit `T`, and sizes past
/// the limits or the available memory, are refused.
pub fn read_matrix_market<T: Element>(path: impl AsRef<Path>) -> Result<Csr<T>, Error> {
    read(path.as_ref(), Fit::of::<T>()).map(|(matrix, _)| matrix)
}

/// Writes a general coordinate file, on the current rayon pool. A name that ends in `.gz` is
/// compressed on the way. Each value reads back as an `f64` that is exactly equal to it.
///
/// # Errors
/// If the name stands for bzip2 or an archive, or the file cannot be written. An old file at `path`
/// is then left as it was.
pub fn write_matrix_market<T: Element>(
    path: impl AsRef<Path>,
    matrix: &Csr<T>,
) -> Result<(), Error> {
    let path = path.as_ref();
    // The reader goes by these names, so it could not read the file back.
    if is_archive(path) || has_ending(path, ".bz2") {
        let found = format!("a name that ends in {} stands for another kind of file", ending(path));
        let remedy = "end it in .mtx or .mtx.gz".to_owned();
        return Err(Fault::Unsupported { found, remedy }.in_file(path));
    }
    write(path, &Export::new(matrix), &mut |_, _| {})
}

pub(crate) fn read<T: Element>(path: &Path, fit: Fit) -> Result<(Csr<T>, Field), Error> {
    let mut blocks = Vec::new();
    let (listing, field) = stream(path, fit, Holding::Small, &mut |entries, _| {
        blocks.push(entries.narrow()?);
        Ok(())
    })?;
    Ok((listing.to_csr(&blocks).map_err(|fault| fault.in_file(path))?, field))
}

pub(crate) fn stream(
    path: &Path,
    fit: Fit,
    holding: Holding,
    sink: Sink<'_>,
) -> Result<(Listing, Field), Error> {
    parse(path, fit, holding, Some(sink)).map(|header| (header.listing(), header.field))
}

pub(crate) fn shape(path: &Path) -> Option<Shape> {
    Some(header(path)?.shape)
}

pub(crate) fn is_complex(path: &Path) -> bool {
    header(path).is_some_and(|header| header.field == Field::Complex)
}

fn header(path: &Path) -> Option<Header> {
    parse(path, Fit::Type(Dtype::Cf64), Holding::Part, None).ok()
}

/// Takes each chunk's entries in file order, so that the parser is compiled for `f64` alone. It is
/// also told whether they may have mirror images.
pub(crate) type Sink<'a> = &'a mut dyn FnMut(Entries<f64>, bool) -> Result<(), Fault>;

/// Reads the header, and then the entries if there is a sink for them.
fn parse(
    path: &Path,
    fit: Fit,
    holding: Holding,
    mut sink: Option<Sink<'_>>,
) -> Result<Header, Error> {
    let mut found = None;
    let mut parse = |text: &mut Stream<'_>, line: &mut u64| {
        let header = found.insert(Header::read(text, line, fit, holding)?);
        let Some(sink) = &mut sink else { return Ok(false) };
        holding.check_memory(least_peak_bytes(header))?;
        read_entries(header, text, line, sink).map(|()| true)
    };
    let mut line = 0;
    if is_archive(path) {
        archive::read_matrix(path, &mut |name, text| {
            parse(text, &mut line)
                .map_err(|fault| blame(fault, path, |fault| fault.in_member(path, name, line)))
        })?;
    } else {
        let outcome = open(path).and_then(|mut text| parse(&mut text, &mut line));
        outcome.map_err(|fault| blame(fault, path, |fault| fault.at_line(path, line)))?;
    }
    Ok(found.expect("every success has read a header"))
}

/// The listed entries and the finished matrix. Mirror images are only known later.
fn least_peak_bytes(header: &Header) -> u64 {
    let entry = 8 + 4 + 2 * header.fit.dtype().size() as u64;
    4 * (header.shape.rows() as u64 + 1) + entry * header.entries as u64
}

/// Reads all that follows the header. `line` counts the lines read, up to the one at fault.
fn read_entries(
    header: &Header,
    text: &mut Stream<'_>,
    line: &mut u64,
    sink: Sink<'_>,
) -> Result<(), Fault> {
    let mut cells = header.array_cells();
    let (declared, mut room) = (header.entries, header.entries);
    let parse = |text: &[u8]| Entries::parse(header, text, declared);
    parse_chunks(text, line, parse, |text, (mut lines, mut result), line| {
        // Only now is the room left for this chunk known, and so which fault is first.
        if !result.as_ref().is_ok_and(|entries| entries.values.len() <= room) {
            (lines, result) = Entries::parse(header, text, room);
        }
        *line += lines;
        let mut entries = result?;
        if header.storage == Storage::Array {
            entries.place(&mut cells);
        }
        room -= entries.values.len();
        if entries.values.is_empty() {
            Ok(())
        } else {
            sink(entries, header.symmetry != Symmetry::General)
        }
    })?;
    if room == 0 { Ok(()) } else { Err(Fault::TooFewEntries { declared, found: declared - room }) }
}
