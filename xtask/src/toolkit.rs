//! Finds or installs NVIDIA's compiler and disassembler.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use kernels_cuda::Recipe;

use crate::{pip, shell};

/// Later compilers write PTX that a CUDA 13.0 driver refuses.
const COMPILER_WHEELS: &[&str] = &["cuda-toolkit[nvcc,cudart,cccl,crt,nvvm]==13.0.*"];
const DISASSEMBLER_WHEELS: &[&str] =
    &["nvidia-cuda-cuobjdump==13.2.*", "nvidia-cuda-nvdisasm==13.2.*"];
const WHEEL_PROGRAMS: &str = "nvidia/cu13/bin";
/// The first release with `mma.sp::ordered_metadata`.
const OLDEST_NVCC: (u32, u32) = (12, 5);

/// A CUDA compiler, and the cache of what it has built.
pub struct Toolkit {
    pub nvcc: PathBuf,
    pub cache: PathBuf,
}

impl Toolkit {
    /// Takes `NVCC`, or else a recent enough `nvcc` on `PATH`, or else installs one.
    pub fn set_up() -> Result<Self> {
        let nvcc = if let Some(name) = env::var_os("NVCC").filter(|name| !name.is_empty()) {
            let nvcc = on_path(name.as_ref()).map_or_else(|| std::path::absolute(name), Ok)?;
            ensure!(is_recent(&nvcc)?, "NVCC is {}, but CUDA 12.5 is needed", nvcc.display());
            nvcc
        } else if let Some(nvcc) = on_path("nvcc".as_ref())
            && is_recent(&nvcc)?
        {
            nvcc
        } else {
            pip::install("nvcc", COMPILER_WHEELS)?.join(WHEEL_PROGRAMS).join("nvcc")
        };
        let cache = shell::path_variable("SPARSE_KERNEL_CACHE")
            .unwrap_or_else(|| shell::target_dir().join("kernel-cache"));
        Ok(Self { nvcc, cache })
    }

    /// The recipe that the build script of `sparse-kernels` follows too.
    pub fn recipe(&self) -> Recipe {
        Recipe::from_env().nvcc(&self.nvcc).cache(&self.cache)
    }

    /// The `cuobjdump` beside the compiler, or else an installed one.
    pub fn cuobjdump(&self) -> Result<PathBuf> {
        let beside = |program| self.nvcc.with_file_name(program);
        if beside("cuobjdump").exists() && beside("nvdisasm").exists() {
            return Ok(beside("cuobjdump"));
        }
        Ok(pip::install("cuobjdump", DISASSEMBLER_WHEELS)?.join(WHEEL_PROGRAMS).join("cuobjdump"))
    }
}

fn on_path(program: &Path) -> Option<PathBuf> {
    let path = env::var_os("PATH")?;
    env::split_paths(&path).map(|folder| folder.join(program)).find(|path| path.is_file())
}

fn is_recent(nvcc: &Path) -> Result<bool> {
    let banner = shell::read(Command::new(nvcc).arg("--version"))?;
    Ok(release(&banner).is_some_and(|release| release >= OLDEST_NVCC))
}

fn release(banner: &str) -> Option<(u32, u32)> {
    let (version, _) = banner.split_once("release ")?.1.split_once(',')?;
    let (major, minor) = version.split_once('.')?;
    Some((major.parse().ok()?, minor.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_release_is_read_from_the_banner() {
        assert_eq!(release("Cuda compilation tools, release 12.10, V12.10.4"), Some((12, 10)));
        assert_eq!(release("gcc 12.2"), None);
    }

    #[cfg(feature = "cuda")]
    #[test]
    fn the_cache_follows_content_and_survives_a_race() {
        use std::{fs, thread};

        let folder = tempfile::tempdir().unwrap();
        let file = |name| folder.path().join(name);
        fs::create_dir_all(file("cuda/common")).unwrap();
        let kernel = r#"extern "C" __global__ void fill(int* out) { BODY; }"#;
        fs::write(file("cuda/fill.cu"), format!("#include \"common/body.cuh\"\n{kernel}")).unwrap();
        let recipe = Toolkit::set_up().unwrap().recipe().architectures("sm_80");
        let recipe = recipe.modules(file("cuda")).cache(file("cache"));
        let set_body =
            |body| fs::write(file("cuda/common/body.cuh"), format!("#define BODY {body}"));
        let build = || recipe.build(&file("out")).map(|built| fs::read(built[0].path()).unwrap());

        set_body("*out = 1").unwrap();
        let first = thread::scope(|scope| {
            [scope.spawn(build), scope.spawn(build)].map(|build| build.join().unwrap().unwrap())
        });
        assert_eq!(first[0], first[1]);
        assert_eq!(fs::read_dir(file("cache")).unwrap().count(), 1);

        set_body("*out = 2").unwrap();
        assert_ne!(build().unwrap(), first[0]);
        set_body("*out = 1").unwrap();
        assert_eq!(build().unwrap(), first[0]);
        assert_eq!(fs::read_dir(file("cache")).unwrap().count(), 2);

        set_body("int unused").unwrap();
        assert!(build().unwrap_err().to_string().contains("never referenced"));
    }
}
