//! The processor: its instruction set, and how many of its threads to use.

use crate::CpuError;
use crate::runtime::memory::zeroed_huge_pages;
use crate::runtime::pool::{MAX_THREADS, cores};
use crate::simd::{INSTRUCTION_SETS, Level};

/// The CPU back end. It is cheap to make and to clone: all of them share one set of threads.
///
/// Those threads take only the cores that other calls leave. A call from inside a rayon pool uses
/// that pool's idle threads instead, and may allocate a few words to invite each.
#[derive(Clone, Debug)]
pub struct Cpu {
    pub(crate) level: Level,
    threads: usize,
}

impl Cpu {
    /// Uses the best instruction set this processor has, and every core the process may run on.
    ///
    /// If `OMP_NUM_THREADS` or `RAYON_NUM_THREADS` names fewer threads, it uses the least of them.
    pub fn new() -> Self {
        let limits = ["OMP_NUM_THREADS", "RAYON_NUM_THREADS"]
            .into_iter()
            .filter_map(|name| thread_limit(&std::env::var(name).ok()?));
        Self { level: Level::best(), threads: limits.fold(cores(), usize::min) }
    }

    /// Uses at most this many threads, counting the caller's, whatever the environment says.
    ///
    /// # Errors
    /// If `threads` is 0 or over 1,024.
    pub fn with_threads(self, threads: usize) -> Result<Self, CpuError> {
        if !(1..=MAX_THREADS).contains(&threads) {
            return Err(CpuError::Threads { threads, limit: MAX_THREADS });
        }
        Ok(Self { threads, ..self })
    }

    /// Uses the best instruction set that this processor has, up to the one named.
    ///
    /// From the best down, those of x86-64 are `avx512bf16`, `avx512`, `avx2` and `sse2`, and those of
    /// aarch64 are `neondot` and `neon`.
    ///
    /// # Errors
    /// If this architecture has no instruction set of that name.
    pub fn with_max_instruction_set(self, name: &str) -> Result<Self, CpuError> {
        let allowed =
            || INSTRUCTION_SETS.iter().skip_while(|set| !set.name.eq_ignore_ascii_case(name));
        let level =
            Level::available().find(|level| allowed().any(|set| set == level.instruction_set()));
        level.map(|level| Self { level, ..self }).ok_or_else(|| CpuError::InstructionSet {
            name: name.to_owned(),
            choices: INSTRUCTION_SETS.iter().map(|set| set.name).collect(),
        })
    }

    /// The most threads that a product will use.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// The name of the instruction set in use, such as `avx2`.
    pub fn instruction_set(&self) -> &'static str {
        self.level.instruction_set().name
    }

    /// Zeros, in huge pages where they fit, which are far cheaper to touch first. It is not API.
    #[doc(hidden)]
    pub fn zeroed<T: bytemuck::Zeroable>(&self, len: usize) -> Result<Vec<T>, CpuError> {
        zeroed_huge_pages(len)
    }

    /// This back end with each instruction set it can run, best first, for checking them all. It is
    /// not API.
    #[doc(hidden)]
    pub fn each_instruction_set(&self) -> Vec<Self> {
        Level::available().map(|level| Self { level, threads: self.threads }).collect()
    }
}

/// OpenMP takes a list, whose first number is for the outermost level.
fn thread_limit(text: &str) -> Option<usize> {
    text.split(',').next()?.trim().parse().ok().filter(|&threads| threads > 0)
}

impl Default for Cpu {
    fn default() -> Self {
        Self::new()
    }
}
