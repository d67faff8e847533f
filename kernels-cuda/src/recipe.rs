//! Runs nvcc once per module, through a cache keyed by content.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fs, panic, thread};

use crate::error::{BuildError, at};
use crate::{ARCHITECTURES_VARIABLE, CACHE_VARIABLE, NVCC_VARIABLE};
use crate::{architectures, source_dir, sources};

const FLAGS: &[&str] = &[
    "--fatbin",
    "--std=c++17",
    "--Werror=all-warnings",
    "--threads=0",
    // The emulator reads kernel names and parameter sizes from the embedded machine code.
    "--no-compress",
];

/// ptxas reports these as mere information. The first costs most of a kernel's speed.
const FATAL_REMARKS: &[&str] = &["instructions are serialized", "'setmaxnreg' ignored"];

/// One compiled `.cu` file.
#[derive(Clone, Debug)]
pub struct Fatbin {
    module: String,
    source: PathBuf,
    path: PathBuf,
    cache_entry: PathBuf,
    only_architecture: Option<String>,
}

impl Fatbin {
    /// The source file's name without `.cu`.
    pub fn module(&self) -> &str {
        &self.module
    }

    /// The fatbin, in the output folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The module's `.cu` file.
    pub fn source(&self) -> &Path {
        &self.source
    }

    /// False if the module confines itself to another architecture than this one, such as `sm_80`.
    pub fn has_code_for(&self, architecture: &str) -> bool {
        self.only_architecture.as_ref().is_none_or(|only| architectures::admits(only, architecture))
    }

    /// A folder unique to this fatbin's content, with a copy of it and each architecture's PTX.
    pub fn cache_entry(&self) -> &Path {
        &self.cache_entry
    }
}

/// How to compile the kernels. Starts from the variables in the [crate documentation](crate).
#[derive(Clone, Debug)]
pub struct Recipe {
    nvcc: PathBuf,
    cache: Option<PathBuf>,
    architectures: String,
    modules: PathBuf,
}

impl Recipe {
    /// Reads the environment. An empty variable counts as unset.
    pub fn from_env() -> Self {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        Self {
            nvcc: variable(NVCC_VARIABLE).map_or("nvcc".into(), PathBuf::from),
            cache: variable(CACHE_VARIABLE).map(PathBuf::from),
            architectures: variable(ARCHITECTURES_VARIABLE)
                .map_or(architectures::DEFAULT.into(), |list| list.to_string_lossy().into()),
            modules: source_dir().into(),
        }
    }

    /// Uses this compiler.
    #[must_use]
    pub fn nvcc(self, nvcc: impl Into<PathBuf>) -> Self {
        Self { nvcc: nvcc.into(), ..self }
    }

    /// Keeps results in this folder, which any number of builds may share at once.
    #[must_use]
    pub fn cache(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache: Some(folder.into()), ..self }
    }

    /// Compiles for a list such as `sm_80,sm_90a`.
    #[must_use]
    pub fn architectures(self, list: impl Into<String>) -> Self {
        Self { architectures: list.into(), ..self }
    }

    /// Compiles the `.cu` files of another folder, which may include this package's headers.
    #[must_use]
    pub fn modules(self, folder: impl Into<PathBuf>) -> Self {
        Self { modules: folder.into(), ..self }
    }

    /// Writes `out_dir/<module>.fatbin` for every module, and lists them in path order.
    ///
    /// A module that confines itself to an architecture outside the list gets an empty file, and
    /// is not listed.
    ///
    /// # Errors
    /// If nvcc is missing, an architecture is unknown, nvcc prints an error or a warning, or a
    /// file cannot be read or written.
    pub fn build(&self, out_dir: &Path) -> Result<Vec<Fatbin>, BuildError> {
        let job = Job {
            recipe: self,
            architecture_flags: architectures::flags(&self.architectures)?,
            version: self.run(Command::new(&self.nvcc).arg("--version"))?.stdout,
            cache: self.cache.clone().unwrap_or_else(|| out_dir.join("cache")),
            out_dir,
        };
        for folder in [out_dir, &job.cache] {
            fs::create_dir_all(folder).map_err(at(folder))?;
        }
        let modules = sources::modules(&self.modules)?;
        thread::scope(|scope| {
            let builds: Vec<_> =
                modules.iter().map(|source| scope.spawn(|| job.build_module(source))).collect();
            builds
                .into_iter()
                .map(|build| build.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
                .filter_map(Result::transpose)
                .collect()
        })
    }

    fn run(&self, nvcc: &mut Command) -> Result<Output, BuildError> {
        nvcc.output().map_err(|cause| BuildError::NvccMissing { nvcc: self.nvcc.clone(), cause })
    }
}

/// What the modules of one build share.
struct Job<'a> {
    recipe: &'a Recipe,
    architecture_flags: Vec<String>,
    version: Vec<u8>,
    cache: PathBuf,
    out_dir: &'a Path,
}

impl Job<'_> {
    fn build_module(&self, source: &Path) -> Result<Option<Fatbin>, BuildError> {
        let module = source.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let file_name = format!("{module}.fatbin");
        let path = self.out_dir.join(&file_name);
        let text = fs::read_to_string(source).map_err(at(source))?;
        let only = architectures::only_one_of(&text);
        let flags = match only {
            None => self.architecture_flags.clone(),
            Some(only) => architectures::confined_flags(&self.recipe.architectures, only)?,
        };
        if flags.is_empty() {
            return fs::write(&path, []).map(|()| None).map_err(at(&path));
        }
        let cache_entry = loop {
            let key = self.key(source, &flags)?;
            let entry = self.cache.join(format!("{module}-{key:016x}"));
            if entry.is_dir() {
                break entry;
            }
            let scratch = tempfile::tempdir_in(&self.cache).map_err(at(&self.cache))?;
            self.compile(source, &flags, scratch.path(), &file_name)?;
            // A source saved during the compile must not be filed under its old content.
            if self.key(source, &flags)? == key {
                // An entry appears whole. Losing a race for it leaves an equal one in place.
                let renamed = fs::rename(scratch.path(), &entry);
                if !entry.is_dir() {
                    renamed.map_err(at(&entry))?;
                }
            }
        };
        copy_whole(&cache_entry.join(&file_name), self.out_dir, &path).map_err(at(&path))?;
        let only_architecture = only.map(String::from);
        Ok(Some(Fatbin { module, source: source.into(), path, cache_entry, only_architecture }))
    }

    fn key(&self, source: &Path, flags: &[String]) -> Result<u64, BuildError> {
        let mut hasher = DefaultHasher::new();
        (&self.version, FLAGS, flags).hash(&mut hasher);
        sources::hash_module(source, &mut hasher)?;
        Ok(hasher.finish())
    }

    fn compile(
        &self,
        source: &Path,
        flags: &[String],
        folder: &Path,
        file_name: &str,
    ) -> Result<(), BuildError> {
        let mut nvcc = Command::new(&self.recipe.nvcc);
        nvcc.args(FLAGS).args(flags).arg("-I").arg(source_dir());
        nvcc.args(["--keep", "--keep-dir"]).arg(folder);
        nvcc.arg("-o").arg(folder.join(file_name)).arg(source);
        let output = self.recipe.run(&mut nvcc)?;
        let log: String = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into();
        if !output.status.success() || FATAL_REMARKS.iter().any(|remark| log.contains(remark)) {
            return Err(BuildError::Compile { file: source.into(), log });
        }
        remove_intermediates(folder).map_err(at(folder))
    }
}

/// Keeps the PTX, since only it records the blocks per multiprocessor that a kernel asks for.
fn remove_intermediates(folder: &Path) -> std::io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if !path.extension().is_some_and(|extension| extension == "ptx" || extension == "fatbin") {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

/// Copies through a temporary file in `folder`, so that no reader of `to` sees half of it.
fn copy_whole(from: &Path, folder: &Path, to: &Path) -> std::io::Result<()> {
    let copy = tempfile::NamedTempFile::new_in(folder)?;
    fs::copy(from, &copy)?;
    copy.persist(to)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_compiler_says_what_to_install() {
        let out = tempfile::tempdir().unwrap();
        let error = Recipe::from_env().nvcc(out.path().join("nvcc")).build(out.path()).unwrap_err();
        assert!(matches!(error, BuildError::NvccMissing { .. }));
        assert!(error.to_string().contains("pip install"), "{error}");
    }
}
