//! The processor being measured, and its limits.

use std::hint::black_box;
use std::sync::Barrier;
use std::time::Instant;
use std::{fs, thread};

use sparse_dispatch::Cpu;

use crate::race::{SETTLE, median};

#[derive(Clone, serde::Serialize)]
pub struct Machine {
    pub processor: String,
    pub instruction_set: &'static str,
    pub threads: usize,
    pub last_level_cache_bytes: Option<usize>,
}

impl Machine {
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

    /// Bytes a second that `product` moves, and that all threads read from a buffer of that size.
    /// They are timed in turns, because a shared machine's bandwidth drifts.
    pub fn bandwidths(&self, bytes: usize, rounds: u16, mut product: impl FnMut()) -> (f64, f64) {
        let buffer = vec![1_u64; bytes / size_of::<u64>()];
        // How many streams the prefetchers like best varies, so the limit is the best of these.
        let readers: [fn(&[u64]) -> u64; 3] = [read::<1>, read::<2>, read::<4>];
        let (mut products, mut reads) = (Vec::new(), readers.map(|_| Vec::new()));
        for _ in 0..rounds {
            for (reader, reads) in readers.into_iter().zip(&mut reads) {
                reads.push(self.time_on_all_threads(&buffer, reader));
                let start = Instant::now();
                product();
                products.push(start.elapsed().as_secs_f64());
                thread::sleep(SETTLE);
            }
        }
        let fastest_read = reads.into_iter().map(median).fold(f64::INFINITY, f64::min);
        (bytes as f64 / median(products), bytes as f64 / fastest_read)
    }

    fn time_on_all_threads(&self, buffer: &[u64], reader: fn(&[u64]) -> u64) -> f64 {
        let shares = buffer.chunks(buffer.len().div_ceil(self.threads));
        let ready = Barrier::new(shares.len());
        // One pass over a small buffer would time little but the cold start.
        let passes = (32_usize << 20).div_ceil(size_of_val(buffer));
        let timed = |share| {
            ready.wait();
            let start = Instant::now();
            (0..passes).for_each(|_| _ = black_box(reader(black_box(share))));
            start.elapsed().as_secs_f64() / passes as f64
        };
        thread::scope(|scope| {
            let threads: Vec<_> = shares.map(|share| scope.spawn(move || timed(share))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).fold(0.0, f64::max)
        })
    }
}

fn read<const STREAMS: usize>(words: &[u64]) -> u64 {
    let (lines, _) = words.as_chunks::<8>();
    let length = lines.len() / STREAMS;
    let mut sums = [0; 8];
    for line in 0..length {
        for stream in 0..STREAMS {
            sums.iter_mut().zip(lines[stream * length + line]).for_each(|(sum, word)| *sum ^= word);
        }
    }
    sums.into_iter().fold(0, |all, sum| all ^ sum)
}
