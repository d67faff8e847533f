//! Matrix Market files.
//!
//! The text is cut into chunks of whole lines. One batch of chunks is parsed in parallel while the
//! next is read or inflated, and the results are accepted in file order.

mod assemble;
mod chunks;
mod entries;
mod header;
mod words;
mod write;

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use rayon::prelude::*;
use sparse_format::{Csr, Element, Shape};

use crate::export::Export;
use crate::fit::Fit;
use crate::limits::check_memory;
use crate::source::has_ending;
use crate::{Error, Fault};
use chunks::{Batch, Chunks};
use entries::Entries;
pub(crate) use header::Field;
use header::{Header, Storage};
pub(crate) use write::write;

/// Small enough to be parsed from the L2 cache. It is also the limit on a line's length.
const CHUNK_BYTES: usize = 256 << 10;

/// Reads a real, integer or pattern matrix, on the current rayon pool. A name that ends in `.gz`
/// is inflated on the way.
///
/// Symmetric storage is expanded, duplicates are summed, and listed zeros are kept.
///
/// # Errors
/// Names the line and cause of the file's first fault. Complex matrices, values that do not fit
/// `T`, and sizes past the limits or the available memory are all refused.
pub fn read_matrix_market<T: Element>(path: impl AsRef<Path>) -> Result<Csr<T>, Error> {
    read(path.as_ref(), Fit::of::<T>()).map(|(matrix, _)| matrix)
}

/// Writes a general coordinate file, on the current rayon pool. A name that ends in `.gz` is
/// compressed on the way. Each value reads back as an `f64` that is exactly equal to it.
///
/// # Errors
/// If the file cannot be written. An old file at `path` is then left as it was.
pub fn write_matrix_market<T: Element>(
    path: impl AsRef<Path>,
    matrix: &Csr<T>,
) -> Result<(), Error> {
    write(path.as_ref(), &Export::new(matrix), &mut |_, _| {})
}

pub(crate) fn read<T: Element>(path: &Path, fit: Fit) -> Result<(Csr<T>, Field), Error> {
    let mut blocks = Vec::new();
    let header = parse(path, fit, &mut |entries| {
        blocks.push(entries.narrow()?);
        Ok(())
    })?;
    let matrix = assemble::to_csr(&header, &blocks).map_err(|fault| fault.in_file(path))?;
    Ok((matrix, header.field))
}

pub(crate) fn shape(path: &Path) -> Option<Shape> {
    Some(Header::read(&mut open(path).ok()?, &mut 0, Fit::Exact).ok()?.shape)
}

/// Takes each chunk's entries in file order, so that the parser is compiled for `f64` alone.
type Sink<'a> = &'a mut dyn FnMut(Entries<f64>) -> Result<(), Fault>;

fn parse(path: &Path, fit: Fit, sink: Sink<'_>) -> Result<Header, Error> {
    let mut line = 0;
    let mut parse = || {
        let mut text = open(path)?;
        let header = Header::read(&mut text, &mut line, fit)?;
        check_memory(least_peak_bytes(&header))?;
        read_entries(&header, &mut text, &mut line, sink)?;
        Ok(header)
    };
    parse().map_err(|fault| match fault {
        // The system's errors have a code, so this one is the decoder's.
        Fault::Io(error) if error.raw_os_error().is_none() && has_ending(path, ".gz") => {
            let what = "the gzip data is damaged or cut short, or is not gzip";
            Fault::Damaged { what, cause: error.to_string() }.in_file(path)
        }
        Fault::Io(_) => fault.in_file(path),
        _ => fault.at_line(path, line),
    })
}

fn open(path: &Path) -> Result<Box<dyn BufRead + Send>, Fault> {
    let file = BufReader::with_capacity(1 << 16, File::open(path)?);
    Ok(match has_ending(path, ".gz") {
        true => Box::new(BufReader::new(MultiGzDecoder::new(file))),
        false => Box::new(file),
    })
}

/// The listed entries and the finished matrix. Mirror images are only known later.
fn least_peak_bytes(header: &Header) -> u64 {
    let entry = 8 + 4 + 2 * header.fit.dtype().size() as u64;
    4 * (header.shape.rows() as u64 + 1) + entry * header.entries as u64
}

/// Reads all that follows the header. `line` counts the lines read, up to the one at fault.
fn read_entries(
    header: &Header,
    text: &mut (dyn BufRead + Send),
    line: &mut u64,
    sink: Sink<'_>,
) -> Result<(), Fault> {
    let mut chunks = Chunks::new(text);
    let (mut batch, mut next) = (Batch::default(), Batch::default());
    let mut cells = header.array_cells();
    let mut room = header.entries;
    chunks.refill(&mut batch);
    loop {
        let parse = |text: &Vec<u8>| Entries::parse(header, text, room);
        let ((), parsed): (_, Vec<_>) = rayon::join(
            || chunks.refill(&mut next),
            || batch.texts.par_iter().map(parse).collect(),
        );
        for (text, (mut lines, mut result)) in batch.texts.iter().zip(parsed) {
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
            if !entries.values.is_empty() {
                sink(entries)?;
            }
        }
        match batch.end.take() {
            None => std::mem::swap(&mut batch, &mut next),
            Some(Ok(())) if room == 0 => return Ok(()),
            Some(Ok(())) => {
                let declared = header.entries;
                return Err(Fault::TooFewEntries { declared, found: declared - room });
            }
            Some(Err(fault)) => {
                *line += 1;
                return Err(fault);
            }
        }
    }
}
