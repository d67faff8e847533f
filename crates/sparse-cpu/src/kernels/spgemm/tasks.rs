//! Shares the rows of a product among threads, by their number of multiplications.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::Result;
use super::operand::Rows;
use crate::Cpu;
use crate::runtime::memory::{Shared, zeroed};
use crate::runtime::pool;

/// What a row, and an entry of A, cost besides their multiplications, in multiplications.
const ROW_COST: u64 = 16;
const ENTRY_COST: u64 = 4;
const MIN_THREAD_COST: u64 = 8_000;
/// The time of a multiplication varies several times over, so threads take small tasks as they go.
const TASKS_PER_THREAD: u64 = 32;
/// A result that is too large is noticed only between tasks.
const MAX_TASK_COST: u64 = 1 << 25;

pub(super) struct Tasks {
    pub threads: usize,
    pub multiplications: u64,
    /// Where each task starts, and the last ends.
    edges: Vec<usize>,
}

impl Tasks {
    /// A has as many columns as B has rows.
    pub fn new(cpu: &Cpu, a: Rows<'_>, b: Rows<'_>) -> Result<Self> {
        let (threads, mut costs) = (a.threads(cpu), zeroed::<u32>(a.count())?);
        let to = Shared(costs.as_mut_ptr());
        let parts = pool::try_map(threads, threads, |part| {
            let cost = |row: usize| {
                let entries = &a.columns[a.span(row)];
                let terms =
                    entries.iter().map(|&inner| b.span(inner as usize).len() as u64).sum::<u64>();
                let cost: u64 = ROW_COST + ENTRY_COST * entries.len() as u64 + terms;
                // SAFETY: parts have disjoint rows.
                unsafe { *to.at(row) = cost.min(u32::MAX.into()) as u32 };
                terms
            };
            Ok(a.share(threads, part).map(cost).sum::<u64>())
        })?;
        let multiplications = parts.iter().sum();
        let total = costs.iter().map(|&cost| u64::from(cost)).sum::<u64>();
        let threads = (total / MIN_THREAD_COST).clamp(1, cpu.threads() as u64);
        let step = (total / (threads * TASKS_PER_THREAD)).clamp(MIN_THREAD_COST / 2, MAX_TASK_COST);
        let (mut edges, mut filled) = (vec![0], 0);
        for (row, &cost) in costs.iter().enumerate() {
            filled += u64::from(cost);
            if filled >= step || row + 1 == costs.len() {
                edges.push(row + 1);
                filled = 0;
            }
        }
        Ok(Self { threads: threads as usize, multiplications, edges })
    }

    /// Calls `work` for each thread, with its number and the tasks that it takes.
    pub fn run(&self, work: &(dyn Fn(usize, Taken<'_>) + Sync)) {
        let next = AtomicUsize::new(0);
        pool::run(self.threads, self.threads, &|thread| work(thread, Taken(self, &next)));
    }

    /// Likewise, for work that gives a result or fails.
    pub fn try_map<R: Send>(&self, work: impl Fn(Taken<'_>) -> Result<R> + Sync) -> Result<Vec<R>> {
        let next = AtomicUsize::new(0);
        pool::try_map(self.threads, self.threads, |_| work(Taken(self, &next)))
    }

    /// The share of the work that lies in the tasks before this row.
    pub fn share_before(&self, row: usize) -> f64 {
        self.edges.partition_point(|&edge| edge < row) as f64 / (self.edges.len() - 1) as f64
    }
}

/// Gives the rows of each task to one thread.
pub(super) struct Taken<'a>(&'a Tasks, &'a AtomicUsize);

impl Iterator for Taken<'_> {
    type Item = Range<usize>;

    fn next(&mut self) -> Option<Range<usize>> {
        let task = self.1.fetch_add(1, Relaxed);
        self.0.edges.get(task..task + 2).map(|edges| edges[0]..edges[1])
    }
}
