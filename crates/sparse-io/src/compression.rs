//! Streams that a file's name says are compressed.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use bzip2::bufread::MultiBzDecoder;
use flate2::bufread::MultiGzDecoder;

use crate::source::has_ending;
use crate::{Error, Fault};

pub(crate) type Stream<'a> = dyn BufRead + Send + 'a;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Compression {
    Gzip,
    Bzip2,
}

impl Compression {
    pub(crate) fn of(path: &Path) -> Option<Self> {
        let known = [(".gz", Self::Gzip), (".tgz", Self::Gzip), (".bz2", Self::Bzip2)];
        known.into_iter().find(|(ending, _)| has_ending(path, ending)).map(|known| known.1)
    }
}

/// The name that the file would have once it is decompressed.
pub(crate) fn plain_name(path: &Path) -> &Path {
    let is_suffixed = has_ending(path, ".gz") || has_ending(path, ".bz2");
    path.file_stem().filter(|_| is_suffixed).map_or(path, Path::new)
}

pub(crate) fn open(path: &Path) -> Result<Box<Stream<'static>>, Fault> {
    let file = BufReader::with_capacity(1 << 16, File::open(path)?);
    Ok(match Compression::of(path) {
        Some(Compression::Gzip) => Box::new(BufReader::new(MultiGzDecoder::new(file))),
        Some(Compression::Bzip2) => Box::new(BufReader::new(MultiBzDecoder::new(file))),
        None => Box::new(file),
    })
}

/// Blames the whole file for a failure to read it, and leaves any other fault to `place`.
pub(crate) fn blame(fault: Fault, path: &Path, place: impl FnOnce(Fault) -> Error) -> Error {
    let Fault::Io(error) = &fault else { return place(fault) };
    let what = match Compression::of(path) {
        // The system's errors have a code, and a decoder's have none.
        _ if error.raw_os_error().is_some() => return fault.in_file(path),
        _ if is_archive(path) => {
            "the archive is damaged or cut short, or is not what its name says"
        }
        Some(Compression::Gzip) => "the gzip data is damaged or cut short, or is not gzip",
        Some(Compression::Bzip2) => "the bzip2 data is damaged or cut short, or is not bzip2",
        None => return fault.in_file(path),
    };
    // The tar reader quotes the bytes that it could not read.
    Fault::Damaged { what, cause: error.to_string().escape_debug().collect() }.in_file(path)
}

pub(crate) fn is_archive(path: &Path) -> bool {
    has_ending(plain_name(path), ".tar") || has_ending(path, ".tgz")
}
