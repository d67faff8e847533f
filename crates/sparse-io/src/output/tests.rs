//! Whatever is at an output's path, nothing is lost.

use std::fs::{self, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

use rustix::fs::{XattrFlags, getxattr, setxattr};

use super::*;

fn write(path: &Path) -> Result<(), Error> {
    write_whole(path, |writer| writer.write_all(b"new"))
}

fn names(folder: &Path) -> Vec<String> {
    let name = |entry: io::Result<fs::DirEntry>| entry.unwrap().file_name().into_string().unwrap();
    let mut names: Vec<_> = fs::read_dir(folder).unwrap().map(name).collect();
    names.sort();
    names
}

#[test]
fn a_failed_write_leaves_the_old_file_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("old"), "kept").unwrap();
    let is_unnamed = matches!(Draft::beside(&folder.path().join("a")), Ok(Draft::Unnamed(_)));
    for name in ["old", "new"] {
        let result = write_whole(&folder.path().join(name), |writer| {
            writer.write_all(&[0; 100_000])?;
            // A process that was killed now would leave nothing behind either.
            assert!(!is_unnamed || names(folder.path()) == ["old"]);
            Err(io::Error::from(io::ErrorKind::StorageFull))
        });
        assert!(matches!(result.unwrap_err().fault(), Fault::Io(_)));
    }
    assert_eq!(fs::read(folder.path().join("old")).unwrap(), b"kept");
    assert_eq!(names(folder.path()), ["old"]);
}

#[test]
fn a_read_only_file_is_refused_even_through_a_link() {
    let folder = tempfile::tempdir().unwrap();
    let [file, link] = ["file", "link"].map(|name| folder.path().join(name));
    fs::write(&file, "kept").unwrap();
    fs::set_permissions(&file, Permissions::from_mode(0o444)).unwrap();
    symlink("file", &link).unwrap();
    for path in [&file, &link] {
        assert!(write(path).unwrap_err().to_string().contains("is read-only"));
    }
    assert_eq!(fs::read(file).unwrap(), b"kept");
}

#[test]
fn links_stay_links_and_their_end_is_written() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name| folder.path().join(name);
    fs::create_dir(at("sub")).unwrap();
    for (link, to) in [("a", "sub/b"), ("sub/b", "c"), ("lost", "absent/c"), ("loop", "loop")] {
        symlink(to, at(link)).unwrap();
    }
    write(&at("a")).unwrap();
    assert_eq!(fs::read(at("sub/c")).unwrap(), b"new");
    assert!(write(&at("lost")).is_err() && write(&at("loop")).is_err());
    assert!(["a", "sub/b", "lost", "loop"].iter().all(|link| at(link).is_symlink()));
}

#[test]
fn a_replaced_file_keeps_its_owner_permissions_and_attributes() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a");
    fs::write(&path, "old").unwrap();
    fs::set_permissions(&path, Permissions::from_mode(0o640)).unwrap();
    // Only the administrator can give a file away, and not every file system has attributes.
    _ = chown(&path, Some(1234), Some(567));
    _ = setxattr(&path, "user.note", b"mine", XattrFlags::empty());
    let describe = || {
        let (found, mut note) = (path.metadata().unwrap(), [0_u8; 4]);
        _ = getxattr(&path, "user.note", &mut note[..]);
        (found.uid(), found.gid(), found.mode(), note)
    };
    let before = describe();
    write(&path).unwrap();
    assert_eq!((describe(), fs::read(&path).unwrap()), (before, b"new".into()));
}

#[test]
fn an_open_descriptor_is_appended_to() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("log");
    fs::write(&path, "old ").unwrap();
    let name = |file: &File| format!("/dev/fd/{}", file.as_raw_fd());
    let (log, input) = (File::options().append(true).open(&path), File::open(&path));
    let (log, input) = (log.unwrap(), input.unwrap());
    write(name(&log).as_ref()).unwrap();
    assert!(write(name(&input).as_ref()).unwrap_err().to_string().contains("is read-only"));
    assert_eq!(fs::read(path).unwrap(), b"old new");
}

#[test]
fn a_folder_appears_whole_and_replaces_nothing() {
    let root = tempfile::tempdir().unwrap();
    let at = |name| root.path().join(name);
    let draft = |name| {
        let mut draft = FolderDraft::new(&at(name))?;
        for file in ["a", "sub/b"] {
            draft.add(file.as_ref(), |writer| writer.write_all(file.as_bytes()))?;
        }
        Ok::<_, Error>(draft)
    };
    drop(draft("dropped").unwrap());
    assert!(names(root.path()).is_empty());

    fs::create_dir(at("empty")).unwrap();
    symlink("linked", at("link")).unwrap();
    for name in ["new/", "empty", "link/"] {
        draft(name).unwrap().persist().unwrap();
        assert_eq!(names(&at(name)), ["a", "sub"]);
        assert_eq!(fs::read(at(name).join("sub/b")).unwrap(), b"sub/b");
    }
    assert_eq!(at("new").metadata().unwrap().mode(), at("empty").metadata().unwrap().mode());
    for taken in ["new", "new/a"] {
        assert!(draft(taken).err().unwrap().to_string().contains("already exists"));
    }
    assert_eq!(names(root.path()), ["empty", "link", "linked", "new"]);
}
