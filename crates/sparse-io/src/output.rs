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
    let folder = target.parent().unwrap_or(&target);
    let complete = |file: &File| -> Result<(), Fault> {
        if let Some(old) = old {
            file.set_permissions(old.permissions())?;
        }
        fill(file)?;
        Ok(file.sync_all()?)
    };
    let mut names = tempfile::Builder::new();
    names.suffix(".part");

    #[cfg(target_os = "linux")]
    if let Some((file, handle)) = unnamed_file(folder) {
        use rustix::fs::{AtFlags, CWD, linkat};
        complete(&file)?;
        // A link cannot replace a file, so the draft has a name for a moment.
        let link = |draft: &Path| Ok(linkat(CWD, &handle, CWD, draft, AtFlags::SYMLINK_FOLLOW)?);
        return Ok(names
            .make_in(folder, link)?
            .persist(&target)
            .map_err(|failure| failure.error)?);
    }
    // Opening it ourselves gives it ordinary permissions; a temporary file's are private.
    let draft = names.make_in(folder, |draft| File::create_new(draft))?;
    complete(draft.as_file())?;
    draft.persist(&target).map_err(io::Error::from)?;
    Ok(())
}

/// A file that vanishes however the process ends, and a path to link it by. Not every file system
/// has these.
#[cfg(target_os = "linux")]
fn unnamed_file(folder: &Path) -> Option<(File, String)> {
    use std::os::fd::AsRawFd;

    use rustix::fs::{OFlags, open};

    let file =
        open(folder, OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC, 0o666.into()).ok()?;
    let handle = format!("/proc/self/fd/{}", file.as_raw_fd());
    Path::new(&handle).exists().then(|| (file.into(), handle))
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
                // A process that was killed now would leave nothing behind either.
                #[cfg(target_os = "linux")]
                if unnamed_file(folder.path()).is_some() {
                    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
                }
                Err(io::Error::from(io::ErrorKind::StorageFull))
            });
            assert!(matches!(result.unwrap_err().fault(), Fault::Io(_)));
        }
        assert_eq!(fs::read(folder.path().join("old")).unwrap(), b"kept");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
