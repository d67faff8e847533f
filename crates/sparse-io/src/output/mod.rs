//! Output files and folders that appear whole or not at all.

mod destination;
mod draft;
mod folder;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use self::destination::Destination;
use self::draft::Draft;
pub(crate) use self::folder::FolderDraft;
use crate::{Error, Fault};

/// Runs `write` on a file beside `path`, which takes the place of `path` once it is complete. A pipe,
/// a device or an open descriptor is written to directly.
///
/// # Errors
/// If `write` fails or the file cannot be written. A file that was at `path` is then intact.
pub fn write_whole<E: Into<Fault>>(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> Result<(), E>,
) -> Result<(), Error> {
    let outcome = Destination::of(path).and_then(|destination| match destination {
        Destination::Stream(stream) => fill(&stream, write),
        Destination::File { target, old } => {
            let draft = Draft::beside(&target)?;
            if let Some(old) = old {
                draft.inherit(&old)?;
            }
            fill(draft.file(), write)?;
            Ok(draft.persist(&target)?)
        }
    });
    outcome.map_err(|fault| fault.in_file(path))
}

fn fill<E: Into<Fault>>(
    file: &File,
    write: impl FnOnce(&mut BufWriter<&File>) -> Result<(), E>,
) -> Result<(), Fault> {
    let mut writer = BufWriter::with_capacity(1 << 16, file);
    write(&mut writer).map_err(Into::into)?;
    Ok(writer.flush()?)
}

#[cfg(all(test, target_os = "linux"))]
mod tests;
