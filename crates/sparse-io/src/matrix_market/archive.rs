//! Finds the matrix in a tar archive, such as a download from the SuiteSparse collection.

use std::collections::HashSet;
use std::io::{self, Read};
use std::path::Path;

use crate::compression::{Stream, blame, open};
use crate::error::list;
use crate::{Error, Fault, foreign};

/// Reads a member, whose name comes first, and says whether to check the rest of the archive.
type Reader<'a> = &'a mut dyn FnMut(&str, &mut Stream<'_>) -> Result<bool, Error>;

/// Streams the archive's matrix to `read`.
pub(super) fn read_matrix(path: &Path, read: Reader<'_>) -> Result<(), Error> {
    let Err(members) = scan(path, &is_named_as_folder, read)? else { return Ok(()) };
    // Only the whole list tells which member it is, and a pipe cannot be read again.
    let chosen = choose(&members).map_err(|fault| fault.in_file(path))?;
    if path.is_file() && scan(path, &|name| name == chosen, read)?.is_ok() {
        return Ok(());
    }
    Err(undecided(&members).in_file(path))
}

/// Reads the one member that is wanted. If there is none, it gives the names of all.
fn scan(
    path: &Path,
    is_wanted: &dyn Fn(&str) -> bool,
    read: Reader<'_>,
) -> Result<Result<(), Vec<String>>, Error> {
    const BLOCK_BYTES: u64 = 512;
    let in_file = |fault| blame(fault, path, |fault| fault.in_file(path));
    let failed = |error: io::Error| in_file(error.into());
    let mut stream = open(path).map_err(in_file)?;
    let (mut members, mut found) = (Vec::new(), None);
    while let Some((name, size)) = advance(&mut stream, is_wanted, &mut members).map_err(failed)? {
        if let Some(first) = found {
            return Err(undecided(&[first, name]).in_file(path));
        }
        let mut member = (&mut stream).take(size);
        let outcome = read(&name, &mut member);
        // A member that is cut short is blamed on the archive, whatever its last line looks like.
        if member.limit() > 0 && io::BufRead::fill_buf(&mut member).is_ok_and(<[u8]>::is_empty) {
            return Err(failed(io::ErrorKind::UnexpectedEof.into()));
        }
        if !outcome? {
            return Ok(Ok(()));
        }
        let padding = size.wrapping_neg() % BLOCK_BYTES;
        stream.read_exact(&mut vec![0; padding as usize]).map_err(failed)?;
        found = Some(name);
    }
    // The checksum comes last.
    io::copy(&mut stream, &mut io::sink()).map_err(failed)?;
    Ok(found.map(drop).ok_or(members))
}

/// Stops at the first byte of the next wanted member, and gives its name and size. The parser
/// reads that from `stream`, because tar's own reader cannot move between threads.
fn advance(
    stream: &mut Stream<'_>,
    is_wanted: &dyn Fn(&str) -> bool,
    members: &mut Vec<String>,
) -> io::Result<Option<(String, u64)>> {
    for entry in tar::Archive::new(stream).entries()? {
        let entry = entry?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).trim_start_matches("./").to_owned();
        // macOS keeps a file's attributes in a second member, named with this prefix.
        let is_metadata = name.rsplit('/').next().is_some_and(|file| file.starts_with("._"));
        if entry.header().entry_type().is_file() && !is_metadata {
            if is_wanted(&name) {
                return Ok(Some((name, entry.size())));
            }
            members.push(name);
        }
    }
    Ok(None)
}

/// A Matrix Market member's name without its extension.
fn stem(name: &str) -> Option<&str> {
    let (stem, extension) = name.rsplit_once('.')?;
    ["mtx", "mm"].iter().any(|known| extension.eq_ignore_ascii_case(known)).then_some(stem)
}

/// The collection's rule: the matrix is `NAME/NAME.mtx`.
fn is_named_as_folder(name: &str) -> bool {
    let mut parts = stem(name).unwrap_or_default().rsplit('/');
    parts.next() == parts.next()
}

/// The only Matrix Market member that is not a companion, as `NAME_b.mtx` is of `NAME.mtx`.
/// A Rutherford-Boeing download has such companions too, beside `NAME.rb`.
fn choose(members: &[String]) -> Result<&str, Fault> {
    let refusal = |name: &String| foreign::refusal(Path::new(name), "unpack it and ");
    let matrices = members.iter().filter(|name| stem(name).is_some() || refusal(name).is_some());
    let stems: HashSet<_> = matrices.filter_map(|name| Some(name.rsplit_once('.')?.0)).collect();
    let is_main = |stem: &str| !stem.match_indices('_').any(|(at, _)| stems.contains(&stem[..at]));
    let mut mains = members.iter().filter(|name| stem(name).is_some_and(is_main));
    match (mains.next(), mains.next()) {
        (Some(only), None) => Ok(only),
        (None, _) => Err(members.iter().find_map(refusal).unwrap_or_else(|| undecided(members))),
        _ => Err(undecided(members)),
    }
}

fn undecided(members: &[String]) -> Fault {
    let matrices: Vec<_> = members.iter().filter(|name| stem(name).is_some()).cloned().collect();
    let remedy = "unpack it, and name the file to read".to_owned();
    if matrices.is_empty() {
        let found = format!("the archive has no .mtx file, and its files are {}", list(members));
        return Fault::Unsupported { found, remedy };
    }
    Fault::Ambiguous { found: format!("the archive's matrix may be {}", list(&matrices)), remedy }
}
