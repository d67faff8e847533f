//! The processor being measured.

use std::{fmt, fs};

use sparse_dispatch::Cpu;

/// What a figure depends on.
#[derive(Clone, serde::Serialize)]
pub struct Machine {
    processor: String,
    instruction_set: &'static str,
    /// How many our products use.
    pub threads: usize,
    /// Known only on Linux.
    pub last_level_cache_bytes: Option<usize>,
}

impl Machine {
    /// This one.
    pub fn detect() -> Self {
        let cpuinfo = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let model =
            cpuinfo.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
        let cache_bytes = |index| {
            let path = format!("/sys/devices/system/cpu/cpu0/cache/index{index}/size");
            Some(
                fs::read_to_string(path).ok()?.trim().strip_suffix('K')?.parse::<usize>().ok()?
                    << 10,
            )
        };
        let cpu = Cpu::new();
        Self {
            processor: model.map_or("an unnamed processor", |(_, name)| name.trim()).to_owned(),
            instruction_set: cpu.instruction_set(),
            threads: cpu.threads(),
            last_level_cache_bytes: (0..8).filter_map(cache_bytes).max(),
        }
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { processor, instruction_set, threads, last_level_cache_bytes } = self;
        write!(formatter, "{processor}, {instruction_set}, {threads} threads")?;
        last_level_cache_bytes
            .map_or(Ok(()), |bytes| write!(formatter, ", {} MiB of last-level cache", bytes >> 20))
    }
}
