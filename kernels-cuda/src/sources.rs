//! Finds the families and hashes what each is compiled from.

use std::fs;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};

use crate::error::{BuildError, at};

/// The `.cu` files directly in `root`, in name order.
pub(crate) fn families(root: &Path) -> Result<Vec<PathBuf>, BuildError> {
    Ok(entries(root)?.into_iter().filter(|path| has_extension(path, "cu")).collect())
}

/// Hashes the name and content of a file, but not its location, so that checkouts share a cache.
pub(crate) fn hash_file(path: &Path, hasher: &mut impl Hasher) -> Result<(), BuildError> {
    (path.file_name(), fs::read(path).map_err(at(path))?).hash(hasher);
    Ok(())
}

/// Hashes every `.cuh` file under `folder`.
pub(crate) fn hash_headers(folder: &Path, hasher: &mut impl Hasher) -> Result<(), BuildError> {
    for path in entries(folder)? {
        if path.is_dir() {
            path.file_name().hash(hasher);
            hash_headers(&path, hasher)?;
        } else if has_extension(&path, "cuh") {
            hash_file(&path, hasher)?;
        }
    }
    Ok(())
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found == extension)
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>, BuildError> {
    let mut paths: Vec<_> = fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
        .map_err(at(folder))?;
    paths.sort();
    Ok(paths)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check_has_one_body(folder: &Path) {
        for path in entries(folder).unwrap() {
            if path.is_file() {
                let text = fs::read_to_string(&path).unwrap();
                let mut words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
                let word = words.find(|word| ["SPARSE_EMULATOR", "asm", "__asm__"].contains(word));
                assert_eq!(word, None, "{}", path.display());
            } else if !path.ends_with("ptx") {
                check_has_one_body(&path);
            }
        }
    }

    /// Otherwise the emulator would test other code than a card runs.
    #[test]
    fn only_the_wrappers_hold_ptx_or_an_emulator_branch() {
        check_has_one_body(crate::source_dir());
    }
}
