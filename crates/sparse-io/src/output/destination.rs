//! What an output's path leads to, and whether that may be written.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::draft::folder_of;
use crate::Fault;

pub(super) enum Destination {
    /// A pipe, a device or an open descriptor, which is written to and never replaced.
    Stream(File),
    /// A file to make or replace, at the end of any symbolic links.
    File { target: PathBuf, old: Option<File> },
}

impl Destination {
    pub(super) fn of(path: &Path) -> Result<Self, Fault> {
        let target = follow_links(path)?;
        let found = match fs::symlink_metadata(&target) {
            Ok(found) => found,
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok(Self::File { target, old: None });
            }
            Err(error) => return Err(error.into()),
        };
        // A rename would ignore the file's permissions, and the administrator may ignore them too.
        if found.permissions().readonly() {
            let (found, remedy) = ("is read-only", "make it writable, or choose another name");
            return Err(Fault::WouldReplace { found, remedy });
        }
        if is_descriptor(&target) {
            return Ok(Self::Stream(open_descriptor(&target)?));
        }
        let file = File::options().write(true).open(&target)?;
        Ok(if found.is_file() {
            Self::File { target, old: Some(file) }
        } else {
            Self::Stream(file)
        })
    }
}

/// Where symbolic links lead, whether or not anything is there. It stops at a descriptor.
pub(super) fn follow_links(path: &Path) -> io::Result<PathBuf> {
    // The system refuses a loop, and a stranger's link in a shared folder.
    if let Err(error) = fs::metadata(path)
        && error.kind() != io::ErrorKind::NotFound
    {
        return Err(error);
    }
    let mut path = std::path::absolute(path)?;
    while let Ok(next) = fs::read_link(&path)
        && !is_descriptor(&path)
    {
        path.set_file_name(next);
    }
    Ok(path)
}

/// Whether this is a name such as `/dev/fd/1`, which `/dev/stdout` links to.
fn is_descriptor(path: &Path) -> bool {
    let Ok(folder) = fs::canonicalize(folder_of(path)) else { return false };
    folder.ends_with("fd") && (folder.starts_with("/proc") || folder.starts_with("/dev"))
}

/// Writes on from where the descriptor's owner left off.
fn open_descriptor(path: &Path) -> io::Result<File> {
    #[cfg(unix)]
    {
        use std::os::fd::AsFd;
        // Opening these again would give them a position of their own, and fails for a socket.
        let is_ours = fs::canonicalize(folder_of(path))? == fs::canonicalize("/dev/fd")?;
        if is_ours && path.ends_with("1") {
            return Ok(io::stdout().as_fd().try_clone_to_owned()?.into());
        }
        if is_ours && path.ends_with("2") {
            return Ok(io::stderr().as_fd().try_clone_to_owned()?.into());
        }
    }
    File::options().append(true).open(path)
}
