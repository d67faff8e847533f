//! Matrix formats that are not read, and how to convert them.

use std::path::Path;

use crate::Fault;
use crate::compression::{Compression, plain_name};

const ELSEWHERE: &str = "download the Matrix Market form from sparse.tamu.edu, which has the \
                         Harwell-Boeing collection, or use SuiteSparse's RBread in MATLAB";

/// Says what a file is and how to convert it, if its name tells. `first` is any step before that.
pub(crate) fn refusal(path: &Path, first: &str) -> Option<Fault> {
    let extension = plain_name(path).extension()?.as_encoded_bytes().to_ascii_lowercase();
    let name = path.to_string_lossy();
    // Adding to the whole name spares a Matrix Market file of the same matrix beside it.
    let output = format!("{:?}", format!("{name}.mtx"));
    let python = |mode: &str, read: &dyn Fn(&str) -> String| {
        let (module, input) = match Compression::of(path) {
            Some(Compression::Gzip) => ("gzip, ", format!("gzip.open({name:?}, {mode:?})")),
            Some(Compression::Bzip2) => ("bz2, ", format!("bz2.open({name:?}, {mode:?})")),
            None => ("", format!("{name:?}")),
        };
        format!("import {module}scipy.io as io; {}", read(&input))
    };
    let boeing = "a Harwell-Boeing or Rutherford-Boeing file";
    let (format, remedy) = match extension[..] {
        [b'm', b'a', b't'] => {
            let line = python("rb", &|input| {
                format!(
                    "m = io.loadmat({input}, simplify_cells=True); \
                     io.mmwrite({output}, m.get(\"Problem\", m)[\"A\"])"
                )
            });
            let remedy = format!(
                "{first}convert it in Python, with your variable's name for A (SciPy does not \
                 read -v7.3 files, so save those again with -v7): {line}"
            );
            ("a MATLAB file", remedy)
        }
        [b'h' | b'r', b'b'] | [b'r' | b'i', b'u', b'a'] => {
            let line = python("rt", &|input| format!("io.mmwrite({output}, io.hb_read({input}))"));
            let remedy = format!(
                "{first}convert it with SciPy, which reads only unsymmetric types without \
                 right-hand sides (for others, {ELSEWHERE}): {line}"
            );
            (boeing, remedy)
        }
        [b'r', b's' | b'r', b'a'] => {
            let remedy = format!(
                "SciPy's hb_read does not read this type, so {ELSEWHERE}; or {first}convert \
                 it in R: Matrix::writeMM(Matrix::readHB({name:?}), {output})"
            );
            (boeing, remedy)
        }
        // A type code gives the kind of value, the symmetry, and assembled or elemental storage.
        [b'r' | b'c' | b'i' | b'p' | b'q', b's' | b'u' | b'h' | b'z' | b'r', b'a' | b'e'] => {
            (boeing, format!("SciPy's hb_read does not read this type, so {ELSEWHERE}"))
        }
        _ => return None,
    };
    let verb = if first.is_empty() { "is" } else { "holds" };
    Some(Fault::Unsupported { found: format!("this {verb} {format}, which is not read"), remedy })
}
