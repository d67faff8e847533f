//! The names of output files.

use std::path::PathBuf;

use clap::builder::{PathBufValueParser, TypedValueParser};

const KNOWN: [&str; 9] = ["csv", "gz", "mm", "mtx", "npy", "npz", "png", "safetensors", "smtx"];

/// Takes the name of a file of one kind. A name that promises another kind is refused, since it
/// would mislead, and may be the input's.
pub fn named(kind: &'static str) -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(move |path| {
        let extension = path.extension().unwrap_or_default();
        match KNOWN.iter().find(|&&known| known != kind && extension.eq_ignore_ascii_case(known)) {
            Some(other) => Err(format!("this writes a .{kind} file, not .{other}")),
            None => Ok(path),
        }
    })
}
