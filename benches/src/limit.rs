//! The least time in which this machine could do a product.
//!
//! That is the longer of two measured times. One is of reading as many bytes as the converted matrix
//! and X hold, in order, while writing as many as Y holds. Its working set is the product's, so it
//! lives in the same level of the caches. The other is of the arithmetic alone, in registers.

use std::sync::Barrier;
use std::thread;

use anyhow::Result;
use sparse_dispatch::{CsrPattern, Dtype, Element};

use crate::machine::Machine;
use crate::pages::Pages;
use crate::probes::{self, Line, MOVERS, Mover};
use crate::timing::{least, median, sample, settle};

/// After this many rounds, only the fastest way to move the bytes is timed.
const OPEN_ROUNDS: usize = 2;

/// What one product cannot avoid.
#[derive(Clone, Copy, serde::Serialize)]
pub struct Work {
    read_bytes: usize,
    written_bytes: usize,
    operations: usize,
    /// How many copies of the matrix take turns, so that none stays in the cache.
    copies: usize,
    #[serde(skip)]
    x_row_bytes: usize,
    /// The bytes of a vector register that one multiplication takes.
    #[serde(skip)]
    lane_bytes: usize,
}

impl Work {
    /// For `nnz` entries against an X of this width.
    pub fn new<T: Element>(
        read_bytes: usize,
        written_bytes: usize,
        nnz: usize,
        width: usize,
    ) -> Self {
        // An exact product of two bytes has 16 bits.
        let lane_bytes = if T::DTYPE == Dtype::I8 { 2 } else { size_of::<T::Accumulator>() };
        let (operations, x_row_bytes) = (2 * nnz * width, width * size_of::<T>());
        Self { read_bytes, written_bytes, operations, copies: 1, x_row_bytes, lane_bytes }
    }

    /// Leaves out the rows of X that no entry meets.
    pub fn without_unused_x(self, pattern: &CsrPattern) -> Self {
        let mut is_unused = vec![true; pattern.shape().cols()];
        pattern.columns().iter().for_each(|&col| is_unused[col as usize] = false);
        let unused = is_unused.into_iter().filter(|&is_unused| is_unused).count();
        Self { read_bytes: self.read_bytes - unused * self.x_row_bytes, ..self }
    }

    /// For products that rotate through so many copies of the matrix.
    pub fn rotating(self, copies: usize) -> Self {
        Self { copies, ..self }
    }
}

/// How near a product came to the limit.
#[derive(Clone, serde::Serialize)]
pub struct Limit {
    /// The least possible time.
    pub seconds: f64,
    /// That time over the product's.
    pub share: f64,
    /// Which limit is the nearer: `bytes` or `operations`.
    pub bound_by: &'static str,
    /// The measured bandwidth at this working set.
    pub bytes_per_second: f64,
    /// The measured peak for this type.
    pub operations_per_second: f64,
    #[serde(flatten)]
    work: Work,
}

impl Limit {
    /// The measured rate that sets it, with its unit.
    pub fn rate(&self) -> String {
        match self.bound_by {
            "bytes" => format!("{:.0} GB/s", self.bytes_per_second / 1e9),
            _ => format!("{:.0} Gop/s", self.operations_per_second / 1e9),
        }
    }
}

/// Measures a limit. Its rounds go between the product's, because a shared machine's speed drifts.
pub struct Gauge {
    work: Work,
    /// Each thread's lines to read, and then to write.
    buffers: Vec<Pages<u8>>,
    read_lines: usize,
    moving: [Vec<f64>; MOVERS.len()],
    computing: Vec<f64>,
}

impl Gauge {
    /// Allocates a working set like that of `work`.
    pub fn new(machine: &Machine, work: Work) -> Result<Self> {
        let lines = [work.read_bytes, work.written_bytes]
            .map(|bytes| (bytes * work.copies).div_ceil(machine.threads * size_of::<Line>()));
        let bytes = (lines[0] + lines[1]) * size_of::<Line>();
        let buffer = |_| {
            let mut buffer = Pages::zeroed(bytes)?;
            // Untouched pages would all be one page of zeros.
            buffer.fill(1);
            Ok(buffer)
        };
        let buffers = (0..machine.threads).map(buffer).collect::<Result<_>>()?;
        Ok(Self {
            work,
            buffers,
            read_lines: lines[0],
            moving: Default::default(),
            computing: Vec::new(),
        })
    }

    /// Takes one more sample of each time.
    pub fn round(&mut self) {
        settle();
        let is_open = self.computing.len() < OPEN_ROUNDS;
        let fastest = self.fastest_mover();
        for index in (0..MOVERS.len()).filter(|&index| is_open || index == fastest) {
            let seconds = self.time_mover(MOVERS[index]);
            self.moving[index].push(seconds / self.work.copies as f64);
        }
        let seconds = on_all_threads(&mut self.buffers, |_| probes::multiply_and_add());
        self.computing.push(seconds);
    }

    fn fastest_mover(&self) -> usize {
        let best = |&index: &usize| least(self.moving[index].iter().copied().take(OPEN_ROUNDS));
        (0..MOVERS.len()).min_by(|left, right| best(left).total_cmp(&best(right))).unwrap_or(0)
    }

    fn time_mover(&mut self, mover: Mover) -> f64 {
        let read = self.read_lines;
        on_all_threads(&mut self.buffers, |buffer| {
            let (input, output) = bytemuck::cast_slice_mut(buffer).split_at_mut(read);
            mover(input, output);
        })
    }

    /// The limit, by the medians of the rounds so far, for a product that took `product_seconds`.
    pub fn limit(&self, product_seconds: f64) -> Limit {
        let Work { read_bytes, written_bytes, operations, lane_bytes, .. } = self.work;
        let moving = median(&self.moving[self.fastest_mover()]);
        let probed = self.buffers.len() * probes::OPERATIONS * size_of::<f32>() / lane_bytes;
        let operations_per_second = probed as f64 / median(&self.computing);
        let computing = operations as f64 / operations_per_second;
        let seconds = moving.max(computing);
        Limit {
            seconds,
            share: seconds / product_seconds,
            bound_by: if moving >= computing { "bytes" } else { "operations" },
            bytes_per_second: (read_bytes + written_bytes) as f64 / moving,
            operations_per_second,
            work: self.work,
        }
    }
}

/// The time of one `call` on each buffer, all at once, if a faster thread could help a slower one.
fn on_all_threads(buffers: &mut [Pages<u8>], call: impl Fn(&mut [u8]) + Sync) -> f64 {
    let (count, ready) = (buffers.len(), Barrier::new(buffers.len()));
    let rate = |buffer: &mut Pages<u8>| {
        ready.wait();
        sample(|| call(buffer)).recip()
    };
    let (own, others) = buffers.split_first_mut().expect("there is at least one thread");
    thread::scope(|scope| {
        let others: Vec<_> = others.iter_mut().map(|buffer| scope.spawn(|| rate(buffer))).collect();
        let own = rate(own);
        count as f64 / others.into_iter().fold(own, |sum, other| sum + other.join().unwrap())
    })
}

#[cfg(test)]
mod tests {
    use sparse_dispatch::{Csr, bf16};

    use super::*;

    #[test]
    fn the_limit_is_the_longer_of_the_two_times() {
        let a = Csr::new((1, 5), vec![0, 2], vec![1, 4], vec![1.0; 2]).unwrap();
        let work = Work::new::<bf16>(1000, 200, 2, 50).without_unused_x(a.pattern());
        assert_eq!((work.read_bytes, work.operations), (700, 200));

        let mut gauge = Gauge::new(&Machine::detect(), work).unwrap();
        gauge.moving[..2].clone_from_slice(&[vec![5.0, 4.0], vec![3.0, 9.0, 3.0]]);
        // The time of the probe at so many operations a second.
        let probe_at = |rate: f64| vec![(gauge.buffers.len() * probes::OPERATIONS) as f64 / rate];
        for (computing, bound_by, share) in
            [(probe_at(128.0), "bytes", 0.375), (probe_at(32.0), "operations", 0.78125)]
        {
            gauge.computing = computing;
            let limit = gauge.limit(8.0);
            assert_eq!((limit.bound_by, limit.share), (bound_by, share));
            assert_eq!(limit.bytes_per_second, 300.0);
        }
    }
}
