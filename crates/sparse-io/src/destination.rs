//! Keeps a writer from filling a file with bytes that its name does not promise.

use std::path::Path;

use crate::compression::{Compression, is_archive, plain_name};
use crate::source::{FileType, extension, has_ending};
use crate::{Error, Fault, foreign};

/// Refuses a name that stands for another format or compression. An unknown name is the caller's.
pub(crate) fn check_name(path: &Path, written: FileType) -> Result<(), Error> {
    let (is_text, plain) = (written == FileType::MatrixMarket, plain_name(path));
    let is_packed = match Compression::of(path) {
        Some(compression) => !is_text || compression != Compression::Gzip,
        None => [".xz", ".zst", ".zip"].iter().any(|ending| has_ending(path, ending)),
    };
    let is_other = FileType::of(plain).is_some_and(|named| named != written)
        && !(is_text && has_ending(plain, ".txt"));
    if !is_packed && !is_other && !is_archive(path) && foreign::refusal(path, "").is_none() {
        return Ok(());
    }
    let endings = match written {
        FileType::MatrixMarket => ".mtx or .mtx.gz",
        FileType::Npz => ".npz",
        _ => ".npy",
    };
    let found = format!("a name that ends in {} stands for another kind of file", ending(path));
    Err(Fault::Unsupported { found, remedy: format!("end it in {endings}") }.in_file(path))
}

/// A path's extension for a message, with the one before it if it is that of a compression.
pub(crate) fn ending(path: &Path) -> String {
    let plain = plain_name(path);
    if plain == path { extension(path) } else { extension(plain) + &extension(path) }
}
