//! Tests of the public API, in one binary so that it links once.

mod checkpoints;
mod collection;
#[cfg(feature = "complex")]
mod complex;
mod conversion;
mod edge_lists;
mod eight_bit;
mod folders;
mod fuzz;
mod generators;
mod large_files;
mod matrix_market;
mod npy;
mod npz;
mod packed;
mod pruning;
mod quantised;
mod roles;
mod smtx;
mod source;

use std::path::{Path, PathBuf};

use sparse_format::{Csr, Element};
use sparse_io::{Error, Source, read_matrix_market};

/// Runs `action` on a temporary file.
fn with_file<R>(name: &str, bytes: impl AsRef<[u8]>, action: impl FnOnce(PathBuf) -> R) -> R {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    action(path)
}

/// An error's message, from the file's name on.
fn message(error: &Error, path: &Path) -> String {
    let folder = format!("{}{}", path.parent().unwrap().display(), std::path::MAIN_SEPARATOR);
    error.to_string().strip_prefix(&folder).unwrap().to_owned()
}

fn read_named<T: Element>(name: &str, bytes: impl AsRef<[u8]>) -> Result<Csr<T>, String> {
    with_file(name, bytes, |path| read_matrix_market(&path).map_err(|error| message(&error, &path)))
}

fn read_source<T: Element>(name: &str, bytes: impl AsRef<[u8]>) -> Result<Csr<T>, String> {
    with_file(name, bytes, |path| {
        Source::new(&path)
            .and_then(|source| source.read_csr())
            .map_err(|error| message(&error, &path))
    })
}

fn read(bytes: impl AsRef<[u8]>) -> Result<Csr<f64>, String> {
    read_named("a.mtx", bytes)
}

fn dense(a: &Csr<f64>) -> Vec<Vec<f64>> {
    let mut rows: Vec<_> = (0..a.shape().rows()).map(|_| vec![0.0; a.shape().cols()]).collect();
    a.triplets().for_each(|(row, col, value)| rows[row][col] = value);
    rows
}

fn on_threads<R: Send>(threads: usize, action: impl FnOnce() -> R + Send) -> R {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(action)
}

/// Overwrites, inserts or removes a few bytes.
fn mutate(bytes: &[u8], alphabet: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..random.usize(1..4) {
        let (at, byte) = (random.usize(..bytes.len()), *random.choice(alphabet).unwrap());
        match random.u8(..3) {
            0 => bytes[at] = byte,
            1 => bytes.insert(at, byte),
            _ => drop(bytes.remove(at)),
        }
    }
    bytes
}

#[test]
fn errors_cross_threads_and_say_everything_once() {
    let error: Box<dyn std::error::Error + Send + Sync> =
        read_matrix_market::<f64>("missing.mtx").unwrap_err().into();
    assert!(error.to_string().starts_with("missing.mtx: "), "{error}");
    assert!(error.source().is_none());

    use sparse_io::*;
    fn check<T: std::fmt::Debug + Send + Sync + 'static>() {}
    check::<(Checkpoint, Conversion, DenseArray<f32>, Generator, Pruning, PrunedTensor, Source)>();
}
