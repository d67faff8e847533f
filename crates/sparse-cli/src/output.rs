//! Checks on the files that a command is asked to write.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::builder::{PathBufValueParser, TypedValueParser};

/// Files of matrices and models, which have no registered media type.
const OF_THE_FIELD: [&str; 25] = [
    "ckpt",
    "edgelist",
    "edges",
    "el",
    "feather",
    "gguf",
    "h5",
    "hb",
    "hdf5",
    "mat",
    "mm",
    "mtx",
    "npy",
    "npz",
    "onnx",
    "parquet",
    "pickle",
    "pkl",
    "pt",
    "pth",
    "rb",
    "rsa",
    "rua",
    "safetensors",
    "smtx",
];

/// Takes the name of a file of one kind.
pub fn named(kind: &'static str) -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(move |path| check_kind(&path, kind).map(|()| path))
}

/// Refuses a name that promises another kind of file, since it would mislead.
pub fn check_kind(path: &Path, kind: &str) -> Result<(), String> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let media_type = mime_guess::from_ext(&extension).first_raw();
    let names_a_kind = OF_THE_FIELD.contains(&&*extension)
        || media_type.is_some_and(|it| it != "application/octet-stream");
    match names_a_kind && extension != kind {
        true => Err(format!("this writes a .{kind} file, not .{extension}")),
        false => Ok(()),
    }
}

/// Refuses an output that is one of the inputs, by whatever name.
pub fn check_not_input(output: &Path, inputs: impl IntoIterator<Item = PathBuf>) -> Result<()> {
    // A terminal or a socket can be read and written without harm.
    if output.is_file()
        && let Some(input) = inputs.into_iter().find(|input| is_same_file(input, output))
    {
        let (output, input) = (output.display(), input.display());
        bail!("writing {output} would replace the input {input}; choose another name");
    }
    Ok(())
}

/// Where a command's report goes: standard output, unless its output file goes there.
pub fn report_stream(output: Option<&Path>) -> Box<dyn Write> {
    let is_taken = |path: &Path| {
        is_same_file(path, "/dev/stdout".as_ref()) && !is_same_file(path, "/dev/null".as_ref())
    };
    if output.is_some_and(is_taken) { Box::new(io::stderr()) } else { Box::new(io::stdout()) }
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    #[cfg(unix)]
    let identity = |path: &Path| {
        use std::os::unix::fs::MetadataExt;
        path.metadata().ok().map(|found| (found.dev(), found.ino()))
    };
    #[cfg(not(unix))]
    let identity = |path: &Path| path.canonicalize().ok();
    identity(one).is_some_and(|one| Some(one) == identity(other))
}
