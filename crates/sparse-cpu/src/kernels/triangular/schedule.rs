//! Orders a triangle's rows, and predicts what that order costs on one thread or on several.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use sparse_format::backend::Triangle;

use super::Result;
use crate::Cpu;
use crate::runtime::memory::{collect, held, push, zeroed};
use crate::runtime::pool;
use crate::runtime::runs::Run;
use crate::simd::QUAD;

// The constants come from `cargo xtask bench solve`.

/// A block's part of X stays in L2, and its levels are wide enough to fill slices.
const BLOCK_ROWS: usize = 16 << 10;
/// Threads start one after another, so each needs several blocks to make up for that.
const BLOCKS_PER_THREAD: usize = 3;
/// Fewer rows and entries than this are solved before another thread has started.
const MIN_THREAD_WORK: usize = 16 << 10;

/// Nanoseconds for an entry, for a row in a slice, for a row alone, and for a run.
const ENTRY: f64 = 0.5;
const SLICED_ROW: f64 = 1.2;
const LONE_ROW: f64 = 3.0;
const RUN: f64 = 3.0;
/// For passing a word from core to core, and the least that a stage lasts to make that rare.
const SIGNAL: f64 = 100.0;
const MIN_STAGE: f64 = 1000.0;
/// For fetching a row of X that another block wrote.
const FOREIGN_ROW: f64 = 1.0;

/// Adjacent rows. Unsafe code relies on each coming after those of its own block that it reads, and on
/// its stage needing the level of any other.
pub(super) struct Block {
    pub first_row: usize,
    /// Its part of the pattern's entries, and of the slots.
    pub entries: Range<usize>,
    /// Distances from its first row, in the order solved.
    pub rows: Vec<u16>,
    pub columns: Vec<u32>,
    pub runs: Vec<Run>,
    pub stages: Vec<Stage>,
}

/// The runs between two signals.
#[derive(Clone, Copy)]
pub(super) struct Stage {
    pub runs: usize,
    /// Earlier blocks must have solved every level below this one.
    pub needs: u32,
    /// After it, this block has solved every level below this one.
    pub reaches: u32,
    nanoseconds: f64,
}

pub(super) struct Schedule {
    pub threads: usize,
    /// In the order solved.
    pub blocks: Vec<Block>,
}

impl Schedule {
    /// Each block finds the earlier ones solved, so its levels are its own, and few.
    pub fn serial(cpu: &Cpu, triangle: &Triangle<'_>) -> Result<Self> {
        let levels = |rows: Range<usize>| {
            let (pattern, mut levels) = (triangle.pattern(), zeroed::<u32>(rows.len())?);
            for turn in 0..rows.len() {
                let own = if triangle.is_lower() { turn } else { rows.len() - 1 - turn };
                let columns = pattern.columns()[pattern.row_range(rows.start + own)].iter();
                let inside =
                    columns.filter_map(|&col| levels.get((col as usize).wrapping_sub(rows.start)));
                levels[own] = inside.max().map_or(0, |level| level + 1);
            }
            Block::new(triangle, rows, &levels, f64::INFINITY)
        };
        Ok(Self { threads: 1, blocks: blocks(cpu, triangle, 1, levels)? })
    }

    /// For threads, unless there is too little work for two.
    pub fn shared(cpu: &Cpu, triangle: &Triangle<'_>) -> Result<Option<Self>> {
        let threads = (work(triangle) / MIN_THREAD_WORK).min(cpu.threads());
        if threads < 2 {
            return Ok(None);
        }
        let block = |rows: Range<usize>| {
            Block::new(triangle, rows.clone(), &triangle.levels()[rows], MIN_STAGE)
        };
        let blocks = blocks(cpu, triangle, BLOCKS_PER_THREAD * threads, block)?;
        // More threads than gain anything would only wait.
        let mut best = Self { threads, blocks };
        let least = best.nanoseconds();
        while best.threads > 2 && best.nanoseconds_on(best.threads.div_ceil(2).max(2)) < 1.1 * least
        {
            best.threads = best.threads.div_ceil(2).max(2);
        }
        Ok(Some(best))
    }

    pub fn nanoseconds(&self) -> f64 {
        self.nanoseconds_on(self.threads)
    }

    /// Plays the solve through.
    fn nanoseconds_on(&self, threads: usize) -> f64 {
        let signal = if threads > 1 { SIGNAL } else { 0.0 };
        let mut idle_from: BinaryHeap<_> = (0..threads).map(|_| Reverse(0_u64)).collect();
        // When the block before told of each level.
        let mut before = vec![(0.0, u32::MAX)];
        for block in &self.blocks {
            let told = |level| before[before.partition_point(|&(_, own)| own < level)].0;
            let mut now = idle_from.pop().expect("there is a thread").0 as f64;
            let mut own = Vec::new();
            for stage in &block.stages {
                now = now.max(told(stage.needs) + signal) + stage.nanoseconds + signal;
                let known = before[..before.partition_point(|&(when, _)| when <= now)].last();
                own.push((now, stage.reaches.min(known.map_or(0, |&(_, level)| level))));
            }
            now = now.max(told(u32::MAX));
            own.push((now, u32::MAX));
            idle_from.push(Reverse(now as u64));
            before = own;
        }
        before[before.len() - 1].0
    }
}

fn work(triangle: &Triangle<'_>) -> usize {
    triangle.pattern().nnz() + 2 * triangle.levels().len()
}

/// Cuts the rows into at least so many blocks of equal work, and makes each.
fn blocks(
    cpu: &Cpu,
    triangle: &Triangle<'_>,
    least: usize,
    make: impl Fn(Range<usize>) -> Result<Block> + Sync,
) -> Result<Vec<Block>> {
    let (offsets, size) = (triangle.pattern().offsets(), triangle.levels().len());
    let (before, mut edges) = (|row: usize| offsets[row] as usize + 2 * row, vec![0]);
    let share = work(triangle).div_ceil(least.max(size.div_ceil(BLOCK_ROWS)));
    for row in 1..=size {
        let first = edges[edges.len() - 1];
        if row == size || row - first == 2 * BLOCK_ROWS || before(row) - before(first) >= share {
            push(&mut edges, row)?;
        }
    }
    let threads = pool::threads_for(4 * work(triangle), cpu.threads());
    let mut blocks = pool::try_map(threads, edges.len() - 1, |at| make(edges[at]..edges[at + 1]))?;
    if !triangle.is_lower() {
        blocks.reverse();
    }
    Ok(blocks)
}

impl Block {
    /// It has no columns yet. A stage ends at the first level that makes it last so long.
    fn new(
        triangle: &Triangle<'_>,
        rows: Range<usize>,
        levels: &[u32],
        least: f64,
    ) -> Result<Self> {
        let (pattern, offsets) = (triangle.pattern(), triangle.pattern().offsets());
        let entries_of = |key: &u64| pattern.row_range(rows.start + usize::from(*key as u16));
        let key = |(own, &level): (usize, &u32)| {
            let len = pattern.row_range(rows.start + own).len().min(0xffff);
            u64::from(level) << 32 | (len << 16 | own) as u64
        };
        let mut keys = collect(levels.iter().enumerate().map(key))?;
        keys.sort_unstable();
        let (mut runs, mut stages) = (Vec::new(), Vec::<Stage>::new());
        for level in keys.chunk_by(|left, right| left >> 32 == right >> 32) {
            let needs = (level[0] >> 32) as u32;
            if stages.last().is_none_or(|last| last.nanoseconds >= least) {
                stages.last_mut().into_iter().for_each(|last| last.reaches = needs);
                push(&mut stages, Stage { runs: 0, needs, reaches: u32::MAX, nanoseconds: 0.0 })?;
            }
            let stage = stages.last_mut().expect("there is one by now");
            stage.needs = needs;
            for equal in
                level.chunk_by(|left, right| entries_of(left).len() == entries_of(right).len())
            {
                let run =
                    Run { len: entries_of(&equal[0]).len() as u32, count: equal.len() as u32 };
                let alone = (equal.len() % QUAD) as f64;
                let is_foreign =
                    |col: &&u32| least.is_finite() && !rows.contains(&(**col as usize));
                let foreign =
                    pattern.columns()[entries_of(&equal[0])].iter().filter(is_foreign).count();
                stage.nanoseconds += RUN
                    + ENTRY * run.entries() as f64
                    + (LONE_ROW - SLICED_ROW) * alone
                    + (SLICED_ROW + FOREIGN_ROW * foreign.min(2) as f64) * equal.len() as f64;
                stage.runs += 1;
                push(&mut runs, run)?;
            }
        }
        runs.shrink_to_fit();
        Ok(Self {
            first_row: rows.start,
            entries: offsets[rows.start] as usize..offsets[rows.end] as usize,
            rows: collect(keys.iter().map(|&key| key as u16))?,
            columns: Vec::new(),
            runs,
            stages,
        })
    }

    /// Writes its columns, and what each of its slots takes. A unit diagonal has none.
    pub fn pack(&mut self, triangle: &Triangle<'_>, slots: &mut [u32], diagonal: &mut [u32]) {
        let (pattern, mut first) = (triangle.pattern(), 0);
        let mut rows = self.rows.iter().map(|&own| self.first_row + usize::from(own));
        diagonal
            .iter_mut()
            .zip(rows.clone())
            .for_each(|(slot, row)| *slot = (pattern.nnz() + row) as u32);
        for run in &self.runs {
            for (index, row) in rows.by_ref().take(run.count as usize).enumerate() {
                let ((start, stride), entries) = (run.place(index), pattern.row_range(row));
                for turn in 0..entries.len() {
                    let entry = if triangle.is_lower() {
                        entries.start + turn
                    } else {
                        entries.end - 1 - turn
                    };
                    let place = first + start + turn * stride;
                    (slots[place], self.columns[place]) = (entry as u32, pattern.columns()[entry]);
                }
            }
            first += run.entries();
        }
    }

    pub fn held_bytes(&self) -> usize {
        held(&self.rows) + held(&self.columns) + held(&self.runs) + held(&self.stages)
    }
}
