//! A file that gets its name only when it is complete.

use std::fs::File;
use std::io;
use std::path::Path;

use tempfile::{Builder, NamedTempFile};

use crate::Fault;

pub(super) enum Draft {
    /// It vanishes however the process ends. Not every file system has these.
    #[cfg(target_os = "linux")]
    Unnamed(File),
    Hidden(NamedTempFile),
}

/// Makes the hidden names of unfinished outputs.
pub(super) fn hidden_names() -> Builder<'static, 'static> {
    let mut names = Builder::new();
    names.suffix(".part");
    names
}

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

impl Draft {
    /// An empty file on the file system of `target`, which is an absolute path.
    pub(super) fn beside(target: &Path) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        if let Some(file) = linux::unnamed_file(folder_of(target)) {
            return Ok(Self::Unnamed(file));
        }
        // Opening it ourselves gives it ordinary permissions; a temporary file's are private.
        hidden_names().make_in(folder_of(target), |name| File::create_new(name)).map(Self::Hidden)
    }

    pub(super) fn file(&self) -> &File {
        match self {
            #[cfg(target_os = "linux")]
            Self::Unnamed(file) => file,
            Self::Hidden(file) => file.as_file(),
        }
    }

    /// Takes the owner, permissions and extended attributes of the file that it will replace.
    pub(super) fn inherit(&self, old: &File) -> Result<(), Fault> {
        inherit(self.file(), old)
    }

    /// Gives it its name, in place of any file that has it.
    pub(super) fn persist(self, target: &Path) -> io::Result<()> {
        self.file().sync_all()?;
        let hidden = match self {
            // A link cannot replace a file, so the draft has a hidden name for a moment.
            #[cfg(target_os = "linux")]
            Self::Unnamed(file) => {
                let link = |name: &Path| linux::link(&file, name);
                hidden_names().make_in(folder_of(target), link)?.into_temp_path()
            }
            Self::Hidden(file) => file.into_temp_path(),
        };
        Ok(hidden.persist(target)?)
    }
}

fn inherit(new: &File, old: &File) -> Result<(), Fault> {
    let before = old.metadata()?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        let now = new.metadata()?;
        if (now.uid(), now.gid()) != (before.uid(), before.gid()) {
            fchown(new, Some(before.uid()), Some(before.gid())).map_err(|_| {
                Fault::WouldReplace {
                    found: "has an owner or group that you cannot give to its replacement",
                    remedy: "remove it first, or choose another name",
                }
            })?;
        }
    }
    #[cfg(target_os = "linux")]
    linux::copy_attributes(old, new);
    Ok(new.set_permissions(before.permissions())?)
}

#[cfg(target_os = "linux")]
mod linux {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;
    use std::path::{Path, PathBuf};

    use rustix::fs::{self, AtFlags, CWD, OFlags, XattrFlags};

    fn handle(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }

    pub(super) fn unnamed_file(folder: &Path) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = fs::open(folder, flags, 0o666.into()).ok()?.into();
        handle(&file).exists().then_some(file)
    }

    pub(super) fn link(file: &File, name: &Path) -> io::Result<()> {
        Ok(fs::linkat(CWD, handle(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }

    /// They hold the access control list. Those that only the system may set are its to choose.
    pub(super) fn copy_attributes(old: &File, new: &File) {
        /// Linux's limit on the list of names, and on each value.
        const MAX_BYTES: usize = 64 << 10;
        let (mut names, mut value) = (vec![0_u8; MAX_BYTES], vec![0_u8; MAX_BYTES]);
        // The folder's default list may let in users whom the old file kept out.
        _ = fs::fremovexattr(new, "system.posix_acl_access");
        let listed = fs::flistxattr(old, &mut names[..]).unwrap_or(0);
        for name in names[..listed].split(|&byte| byte == 0) {
            if let Ok(len) = fs::fgetxattr(old, name, &mut value[..]) {
                _ = fs::fsetxattr(new, name, &value[..len], XattrFlags::empty());
            }
        }
    }
}
