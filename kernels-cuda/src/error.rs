use std::io;
use std::path::{Path, PathBuf};

/// Why the kernels could not be built.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// The compiler could not be started.
    #[error(
        "cannot run the CUDA compiler `{}`: {cause}\n\
         Install the CUDA toolkit (12.5 to 13.0), or NVIDIA's wheels with\n    \
         pip install --target DIR \"cuda-toolkit[nvcc,cudart,cccl,crt,nvvm]==13.0.*\"\n\
         and set NVCC=DIR/nvidia/cu13/bin/nvcc",
        nvcc.display()
    )]
    #[non_exhaustive]
    NvccMissing {
        /// The program that was tried.
        nvcc: PathBuf,
        /// What the operating system said.
        cause: io::Error,
    },
    /// The architecture list holds something other than a supported `sm_` name.
    #[error("`{name}` is not an architecture of sm_80 or later; write a list like sm_80,sm_90a")]
    #[non_exhaustive]
    Architecture {
        /// The offending item.
        name: String,
    },
    /// The compiler reported an error or a warning.
    #[error("nvcc failed on {}:\n{log}", file.display())]
    #[non_exhaustive]
    Compile {
        /// The module's source file.
        file: PathBuf,
        /// Everything the compiler printed.
        log: String,
    },
    /// A source, the cache or the output folder could not be used.
    #[error("{}: {cause}", path.display())]
    #[non_exhaustive]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the operating system said.
        cause: io::Error,
    },
}

/// Attaches `path` to an I/O error.
pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> BuildError {
    |cause| BuildError::Io { path: path.to_owned(), cause }
}
