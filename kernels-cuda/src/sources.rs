//! Finds the modules and hashes what each is compiled from.

use std::fs;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};

use crate::error::{BuildError, at};

/// The `.cu` files in `root` and its folders, in the order of their paths.
pub(crate) fn modules(root: &Path) -> Result<Vec<PathBuf>, BuildError> {
    let within = |path: PathBuf| if path.is_dir() { entries(&path) } else { Ok(vec![path]) };
    let files = entries(root)?.into_iter().map(within).collect::<Result<Vec<_>, _>>()?.concat();
    Ok(files.into_iter().filter(|path| path.extension().is_some_and(|end| end == "cu")).collect())
}

/// Hashes the names and contents of `source` and the headers that it reaches, but not their
/// location, so that checkouts share a cache. Quoted includes are looked for as nvcc does.
pub(crate) fn hash_module(source: &Path, hasher: &mut impl Hasher) -> Result<(), BuildError> {
    let mut files = vec![source.to_owned()];
    let mut next = 0;
    while let Some(file) = files.get(next).cloned() {
        let text = fs::read_to_string(&file).map_err(at(&file))?;
        (file.file_name(), &text).hash(hasher);
        for name in text.lines().filter_map(quoted_include) {
            let places = [file.with_file_name(name), crate::source_dir().join(name)];
            let found = places.into_iter().find_map(|place| place.canonicalize().ok());
            files.extend(found.filter(|header| !files.contains(header)));
        }
        next += 1;
    }
    Ok(())
}

fn quoted_include(line: &str) -> Option<&str> {
    let directive = line.trim_start().strip_prefix('#')?.trim_start();
    directive.strip_prefix("include")?.split('"').nth(1)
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

    #[test]
    fn a_module_changes_with_the_headers_it_reaches_and_no_others() {
        let folder = tempfile::tempdir().unwrap();
        let write = |name, text| fs::write(folder.path().join(name), text).unwrap();
        let key = || {
            let mut hasher = std::hash::DefaultHasher::new();
            hash_module(&folder.path().join("module.cu"), &mut hasher).unwrap();
            hasher.finish()
        };
        write("module.cu", "#include \"near.cuh\"\n");
        write("near.cuh", "  # include \"far.cuh\"\n");
        write("far.cuh", "#include \"near.cuh\"\n");
        let first = key();
        write("other.cuh", "");
        assert_eq!(key(), first);
        write("far.cuh", "");
        assert_ne!(key(), first);
    }

    /// Otherwise the emulator would test other code than a card runs.
    #[test]
    fn only_the_wrappers_hold_ptx_or_an_emulator_branch() {
        check_has_one_body(crate::source_dir());
    }
}
