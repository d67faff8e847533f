//! The processor: its instruction set, and how many of its threads to use.

use std::sync::LazyLock;

use fearless_simd::Level;

use crate::CpuError;
use crate::pool::MAX_THREADS;

/// The CPU back end. It is cheap to make and to clone: all of them share one set of threads.
#[derive(Clone, Debug)]
pub struct Cpu {
    pub(crate) level: Level,
    threads: usize,
}

impl Cpu {
    /// Uses the widest instructions this processor has, and every core the process may run on.
    pub fn new() -> Self {
        static CORES: LazyLock<usize> =
            LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
        Self { level: Level::new(), threads: CORES.min(MAX_THREADS) }
    }

    /// Uses at most this many threads, counting the caller's.
    ///
    /// # Errors
    /// If `threads` is 0 or over 1,024.
    pub fn with_threads(self, threads: usize) -> Result<Self, CpuError> {
        if !(1..=MAX_THREADS).contains(&threads) {
            return Err(CpuError::Threads { threads, limit: MAX_THREADS });
        }
        Ok(Self { threads, ..self })
    }

    /// The most threads that a product will use.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// The name of the instruction set in use, such as `avx2`.
    pub fn instruction_set(&self) -> &'static str {
        match self.level {
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            Level::Avx512(_) => "avx512",
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            Level::Avx2(_) => "avx2",
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            Level::Sse4_2(_) => "sse4.2",
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            Level::Sse2(_) => "sse2",
            #[cfg(target_arch = "aarch64")]
            Level::Neon(_) => "neon",
            _ => "portable",
        }
    }

    /// This back end with each instruction set it can run, widest first, for checking them all.
    pub fn each_instruction_set(&self) -> Vec<Self> {
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        let narrower = [
            self.level.as_avx2().map(Level::Avx2),
            self.level.as_sse4_2().map(Level::Sse4_2),
            self.level.as_sse2().map(Level::Sse2),
        ];
        #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
        let narrower = [None];
        let levels = std::iter::once(self.level).chain(narrower.into_iter().flatten());
        let mut all: Vec<_> = levels.map(|level| Self { level, threads: self.threads }).collect();
        all.dedup_by_key(|cpu| cpu.instruction_set());
        all
    }
}

impl Default for Cpu {
    fn default() -> Self {
        Self::new()
    }
}
