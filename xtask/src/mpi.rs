//! The environment in which anything with the `mpi` feature is built and run.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::{pip, shell};

pub const FEATURE: &str = "--features=sparse-mpi/mpi";
/// The tests need MPICH's launcher, which runs as root and with more ranks than cores.
const MPICH_WHEELS: &[&str] = &["mpich==5.0.*"];
/// The `mpi` crate reads MPI's header with it.
const LIBCLANG_WHEELS: &[&str] = &["libclang==18.*"];

/// Installs MPICH unless it has been, and puts a command where it finds that first.
pub fn apply_to(command: &mut Command) -> Result<&mut Command> {
    let mpich = pip::install_with_libraries("mpich", MPICH_WHEELS)?;
    let libclang = pip::install("libclang", LIBCLANG_WHEELS)?.join("clang/native");
    // That wheel lacks the compiler's own headers, such as stddef.h.
    let headers = shell::read(Command::new("cc").arg("-print-file-name=include"))?;
    command.env("MPICC", mpich.join("bin/mpicc")).env("LIBCLANG_PATH", libclang);
    command.env("BINDGEN_EXTRA_CLANG_ARGS", format!("-isystem {}", headers.trim()));
    prepend(command, "PATH", mpich.join("bin"))?;
    prepend(command, "LD_LIBRARY_PATH", mpich.join("lib"))
}

/// Puts a folder before those that a command's variable would have.
pub fn prepend<'a>(
    command: &'a mut Command,
    variable: &str,
    folder: PathBuf,
) -> Result<&'a mut Command> {
    let set = command.get_envs().find(|own| own.0 == variable).and_then(|own| own.1);
    let others = set.map(OsString::from).or_else(|| env::var_os(variable));
    let folders = [folder].into_iter().chain(others.iter().flat_map(env::split_paths));
    Ok(command.env(variable, env::join_paths(folders)?))
}
