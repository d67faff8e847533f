//! Loads NVIDIA's libraries at run time, from PyTorch's wheels or the toolkit.

use std::env;
use std::ffi::c_int;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, anyhow};
use libloading::Library;
use sparse_dispatch::Dtype;

use crate::Worker;

const FIND_WHEELS: &str = "import nvidia; print(*nvidia.__path__, sep='\\n')";

/// Where to look, in order. The last is empty, which leaves the search to the loader.
pub fn folders(worker: &Worker) -> Vec<PathBuf> {
    if let Some(stand_ins) = &worker.arguments.rehearse {
        return vec![stand_ins.clone()];
    }
    let wheels = Command::new("python3").args(["-c", FIND_WHEELS]).output();
    let wheels = wheels.map(|output| String::from_utf8_lossy(&output.stdout).into_owned());
    let inside = |root: &str| {
        ["cu13/lib", "cusparse/lib", "cublas/lib"].map(|lib| PathBuf::from(root).join(lib))
    };
    let toolkit = PathBuf::from(env::var_os("CUDA_HOME").unwrap_or("/usr/local/cuda".into()));
    let wheels = wheels.iter().flat_map(|roots| roots.lines()).flat_map(inside);
    wheels.chain([toolkit.join("lib64"), PathBuf::new()]).collect()
}

/// The first of `files` that loads. It stays loaded for the rest of the process.
pub fn open(folders: &[PathBuf], files: &[&str]) -> Result<&'static Library> {
    let mut failure = anyhow!("{} is not installed", files[0]);
    for path in files.iter().flat_map(|file| folders.iter().map(move |folder| folder.join(file))) {
        // SAFETY: these are NVIDIA's libraries or their stand-ins, which may be loaded at any time.
        match unsafe { Library::new(&path) } {
            Ok(library) => return Ok(Box::leak(Box::new(library))),
            Err(error) if path.is_file() => failure = error.into(),
            Err(_) => {}
        }
    }
    Err(failure)
}

/// A `cudaDataType`.
pub fn data_type(dtype: Dtype) -> c_int {
    match dtype {
        Dtype::F64 => 1,
        Dtype::F16 => 2,
        Dtype::Bf16 => 14,
        _ => 0,
    }
}

/// Declares a struct of a library's functions, each of which returns a status that is 0 on success.
/// Its methods turn any other into an error that names the function.
macro_rules! functions {
    ($api:ident: $($name:ident($($argument:ident: $type:ty),*);)*) => {
        #[allow(non_snake_case)]
        pub struct $api {
            $($name: unsafe extern "C" fn($($type),*) -> c_int,)*
        }

        #[allow(non_snake_case, clippy::too_many_arguments)]
        impl $api {
            pub fn find(library: &'static libloading::Library) -> Result<Self> {
                // SAFETY: the types are those of NVIDIA's header, against which the rehearsal's
                // stand-in is compiled, and the library is never unloaded.
                unsafe { Ok(Self { $($name: *library.get(stringify!($name).as_bytes())?,)* }) }
            }

            $(pub unsafe fn $name(&self, $($argument: $type),*) -> Result<()> {
                // SAFETY: the caller keeps the function's own contract.
                let status = unsafe { (self.$name)($($argument),*) };
                anyhow::ensure!(status == 0, "{} gave status {status}", stringify!($name));
                Ok(())
            })*
        }
    };
}
pub(super) use functions;
