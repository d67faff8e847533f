//! The CUDA sources of `sparse-kernels`, and the nvcc recipe that its build script follows.
//!
//! **This crate has no API.** Depend on `sparse-dispatch` or `sparse-kernels` with the `cuda` feature.
//! The sources and the hidden items here may change in any release. These variables will not:
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `NVCC` | The compiler, CUDA 12.5 to 13.0 | `nvcc` on `PATH` |
//! | `SPARSE_CUDA_ARCHS` | Architectures; the first also ships as PTX for later cards | `sm_80,sm_90a` |
//! | `SPARSE_KERNEL_CACHE` | A folder for compiled kernels, which builds may share | Inside the build |
//!
//! An empty variable counts as unset. The build never probes for a GPU.
#![forbid(unsafe_code)]

mod architectures;
mod error;
mod recipe;
mod sources;

use std::path::Path;

#[doc(hidden)]
pub use error::BuildError;
#[doc(hidden)]
pub use recipe::{Fatbin, Recipe};

const NVCC_VARIABLE: &str = "NVCC";
const CACHE_VARIABLE: &str = "SPARSE_KERNEL_CACHE";
const ARCHITECTURES_VARIABLE: &str = "SPARSE_CUDA_ARCHS";

/// The include root. It has a folder for each family of kernels. Each `.cu` file there is one
/// module, whose fatbin takes the file's name. A line `// architecture: sm_90a` in the file
/// confines the module to that architecture. With `sm_89 or later`, it is always built for sm_89 too.
#[doc(hidden)]
pub fn source_dir() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/cuda"))
}

/// Does a build script's work: writes `out_dir/<module>.fatbin` for every module, and tells Cargo
/// when those could change.
#[doc(hidden)]
pub fn build_for_cargo(out_dir: &Path) -> Result<(), BuildError> {
    println!("cargo::rerun-if-changed={}", source_dir().display());
    for variable in [NVCC_VARIABLE, ARCHITECTURES_VARIABLE] {
        println!("cargo::rerun-if-env-changed={variable}");
    }
    Recipe::from_env().build(out_dir).map(drop)
}
