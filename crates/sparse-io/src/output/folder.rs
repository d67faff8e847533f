//! A folder whose files appear together.

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use super::destination::follow_links;
use super::draft::{Draft, folder_of, hidden_names};
use crate::{Error, Fault};

/// The files of a folder that is new or empty. Until it is persisted, none of them has a name.
pub(crate) struct FolderDraft {
    /// As the user wrote it, for messages.
    path: PathBuf,
    target: PathBuf,
    exists: bool,
    files: Vec<(PathBuf, Draft)>,
    /// Each name, and the file to copy there. They may be too many to hold open, so they are copied last.
    copies: Vec<(PathBuf, PathBuf)>,
}

impl FolderDraft {
    pub(crate) fn new(path: &Path) -> Result<Self, Error> {
        let check = || {
            // Without its last slash, a link's name is that of the link.
            let target = follow_links(path.components().as_path())?;
            match fs::read_dir(&target).map(|mut entries| entries.next().is_none()) {
                Ok(true) => Ok((target, true)),
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok((target, false)),
                Err(error) if error.kind() != io::ErrorKind::NotADirectory => Err(error.into()),
                Ok(false) | Err(_) => Err(Fault::WouldReplace {
                    found: "already exists, and is not an empty folder",
                    remedy: "remove it first, or choose another name",
                }),
            }
        };
        let (target, exists) = check().map_err(|fault| fault.in_file(path))?;
        Ok(Self { path: path.to_owned(), target, exists, files: Vec::new(), copies: Vec::new() })
    }

    /// Writes the file that will have this name within the folder.
    pub(crate) fn add<E: Into<Fault>>(
        &mut self,
        name: &Path,
        write: impl FnOnce(&mut BufWriter<&File>) -> Result<(), E>,
    ) -> Result<(), Error> {
        // A folder that exists may be a mount point, with a file system of its own.
        let neighbour = if self.exists { self.target.join("draft") } else { self.target.clone() };
        let draft = Draft::beside(&neighbour).map_err(|io| Fault::from(io).in_file(&self.path))?;
        super::fill(draft.file(), write).map_err(|fault| fault.in_file(&self.path.join(name)))?;
        self.files.push((name.to_owned(), draft));
        Ok(())
    }

    pub(crate) fn add_copy(&mut self, name: &Path, original: PathBuf) -> Result<(), Error> {
        File::open(&original).map_err(|error| Fault::from(error).in_file(&original))?;
        self.copies.push((name.to_owned(), original));
        Ok(())
    }

    pub(crate) fn persist(self) -> Result<(), Error> {
        let Self { path, target, exists, files, copies } = self;
        let persist = || {
            // This is the slow part, and an interruption here leaves nothing behind.
            files.iter().try_for_each(|(_, draft)| draft.file().sync_all())?;
            let staging =
                hidden_names().tempdir_in(if exists { &target } else { folder_of(&target) })?;
            let place = |name| {
                let place = staging.path().join(name);
                fs::create_dir_all(folder_of(&place)).map(|()| place)
            };
            for (name, original) in copies {
                let mut copy = File::create_new(place(name)?)?;
                io::copy(&mut File::open(original)?, &mut copy)?;
                copy.sync_all()?;
            }
            for (name, draft) in files {
                draft.persist(&place(name)?)?;
            }
            if !exists {
                return fs::rename(staging.path(), &target);
            }
            // The user's own folder stays, with its owner and permissions.
            let entries = fs::read_dir(staging.path())?.collect::<io::Result<Vec<_>>>()?;
            entries.iter().try_for_each(|it| fs::rename(it.path(), target.join(it.file_name())))
        };
        persist().map_err(|error| Fault::from(error).in_file(&path))
    }
}
