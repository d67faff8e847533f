//! Copying a nest in the longest runs that its two buffers share.

use super::nest::{Loop, Nest, Offsets};
use super::transpose::Transposer;

// One buffer leads: a block visits it in order, and the other in several interleaved streams.
// The figures come from the `repack_speed` example.

/// What a block takes of the leading buffer's fastest loops, so that whole cache lines are used.
const LEAD_BYTES: usize = 256;
/// The limits on the runs in those bytes, each of which is a stream for the prefetcher to follow.
const MIN_STREAMS: usize = 4;
const MAX_STREAMS: usize = 32;
/// The most runs in a block, so that their table stays in the first-level cache.
const BLOCK_RUNS: usize = 512;

/// Picks one buffer's half of a stride.
type Side = fn(Offsets) -> usize;

/// The two buffers, and scratch that outlives one nest.
pub(super) struct Copier<'a, T> {
    source: &'a [T],
    destination: &'a mut [T],
    transposer: Transposer<T>,
    /// Where each run of a block starts, relative to the block.
    runs: Vec<Offsets>,
}

impl<'a, T: Copy> Copier<'a, T> {
    pub fn new(source: &'a [T], destination: &'a mut [T]) -> Self {
        Self { source, destination, transposer: Transposer::new(), runs: Vec::new() }
    }

    pub fn copy(&mut self, nest: Nest) {
        let mut nest = nest.simplified();
        if Transposer::<T>::suits(&nest) {
            if let Some(tail) = self.transposer.copy(nest, self.source, self.destination) {
                self.copy(tail);
            }
        } else {
            let run = nest.take_run(Offsets::ADJACENT);
            self.copy_blocks(nest, run);
        }
    }

    /// Copies `run` adjacent elements at each offset of `nest`.
    fn copy_blocks(&mut self, mut nest: Nest, run: usize) {
        let mut block = Nest::default();
        let (lead, follower) = sides(&nest);
        let streams = (LEAD_BYTES / (run * size_of::<T>()).max(1)).clamp(MIN_STREAMS, MAX_STREAMS);
        for (side, mut room) in [(lead, streams), (follower, BLOCK_RUNS / streams)] {
            while let Some(level) = fastest(&nest, side)
                && room > 1
            {
                let taken = nest.loops[level].count.min(room);
                if let Some(mut tail) = nest.cut_tail(level, taken) {
                    tail.loops.extend_from_slice(&block.loops);
                    self.copy_blocks(tail.simplified(), run);
                }
                let Loop { count, stride } = nest.loops.remove(level);
                block.loops.push(Loop { count: taken, stride });
                if count > taken {
                    let rest = Loop { count: count / taken, stride: stride.times(taken) };
                    nest.loops.insert(level, rest);
                }
                room /= taken;
            }
        }
        self.runs.clear();
        block.loops.sort_unstable_by_key(|level| lead(level.stride));
        nest.loops.sort_unstable_by_key(|level| lead(level.stride));
        block.for_each(|at| self.runs.push(at));
        nest.for_each(|at| {
            let (source, destination) = (&self.source[at.from..], &mut self.destination[at.to..]);
            // A length known at compile time becomes a few moves, where `memcpy` is a call.
            match run {
                1 => copy_runs(source, destination, &self.runs, 1),
                2 => copy_runs(source, destination, &self.runs, 2),
                4 => copy_runs(source, destination, &self.runs, 4),
                8 => copy_runs(source, destination, &self.runs, 8),
                16 => copy_runs(source, destination, &self.runs, 16),
                32 => copy_runs(source, destination, &self.runs, 32),
                _ => copy_runs(source, destination, &self.runs, run),
            }
        });
    }
}

/// The leading side and the other. The streams that lie furthest apart are the ones to keep few.
fn sides(nest: &Nest) -> (Side, Side) {
    let (from, to): (Side, Side) = (|stride| stride.from, |stride| stride.to);
    let spread = |lead, other: Side| fastest(nest, lead).map(|at| other(nest.loops[at].stride));
    if spread(from, to) > spread(to, from) { (from, to) } else { (to, from) }
}

fn fastest(nest: &Nest, side: Side) -> Option<usize> {
    (0..nest.loops.len()).min_by_key(|&level| side(nest.loops[level].stride))
}

#[inline(always)]
fn copy_runs<T: Copy>(source: &[T], destination: &mut [T], runs: &[Offsets], len: usize) {
    for at in runs {
        destination[at.to..at.to + len].copy_from_slice(&source[at.from..at.from + len]);
    }
}
