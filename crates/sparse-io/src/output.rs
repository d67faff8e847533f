//! Output files that appear whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use crate::{Error, Fault};

/// Runs `write` on a file beside `path`, which takes the place of `path` once it is complete.
///
/// # Errors
/// If `write` fails or the file cannot be written. Whatever was at `path` is then intact.
pub fn write_whole<E: Into<Fault>>(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> Result<(), E>,
) -> Result<(), Error> {
    let fill = |file: &File| {
        let mut writer = BufWriter::with_capacity(1 << 16, file);
        write(&mut writer).map_err(Into::into)?;
        Ok(writer.flush()?)
    };
    replace(path, fill).map_err(|fault| fault.in_file(path))
}

fn replace(path: &Path, fill: impl FnOnce(&File) -> Result<(), Fault>) -> Result<(), Fault> {
    let old = fs::metadata(path).ok();
    let target = match &old {
        // A pipe or a device must be written to, not replaced.
        Some(old) if !old.is_file() => return fill(&File::create(path)?),
        // A symbolic link stays one.
        Some(_) => fs::canonicalize(path)?,
        None => std::path::absolute(path)?,
    };
    // Opening it ourselves gives it ordinary permissions; a temporary file's are private.
    let draft = tempfile::Builder::new()
        .suffix(".part")
        .make_in(target.parent().unwrap_or(&target), |draft| File::create_new(draft))?;
    if let Some(old) = old {
        draft.as_file().set_permissions(old.permissions())?;
    }
    fill(draft.as_file())?;
    draft.as_file().sync_all()?;
    draft.persist(&target).map_err(io::Error::from)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_write_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("old"), "kept").unwrap();
        for name in ["old", "new"] {
            let result = write_whole(&folder.path().join(name), |writer| {
                writer.write_all(&[0; 100_000])?;
                Err(io::Error::from(io::ErrorKind::StorageFull))
            });
            assert!(matches!(result.unwrap_err().fault(), Fault::Io(_)));
        }
        assert_eq!(fs::read(folder.path().join("old")).unwrap(), b"kept");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
