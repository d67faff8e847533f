//! Nested loops that step through two buffers at once.

use crate::List;

/// An offset or a stride, in the source and in the destination.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Offsets {
    pub from: usize,
    pub to: usize,
}

impl Offsets {
    pub const ADJACENT: Self = Self { from: 1, to: 1 };

    /// Where `steps` of `stride` lead from here.
    #[inline]
    pub fn advanced(self, stride: Self, steps: usize) -> Self {
        Self { from: self.from + stride.from * steps, to: self.to + stride.to * steps }
    }

    #[inline]
    pub fn times(self, steps: usize) -> Self {
        Self::default().advanced(self, steps)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Loop {
    pub count: usize,
    pub stride: Offsets,
}

/// A box of elements whose offsets are linear in the loop counters. The first loop is innermost.
#[derive(Clone, Debug, Default)]
pub(super) struct Nest {
    pub start: Offsets,
    pub loops: List<Loop>,
}

impl Nest {
    /// The same elements in the destination's order, in as few loops as possible.
    pub fn simplified(mut self) -> Self {
        self.loops.retain(|level| level.count != 1);
        self.loops.sort_unstable_by_key(|level| level.stride.to);
        self.loops.dedup_by(|outer, inner| {
            let continues = outer.stride == inner.stride.times(inner.count);
            if continues {
                inner.count *= outer.count;
            }
            continues
        });
        self
    }

    /// Removes the innermost loop if it has `stride`, and returns its count. Otherwise returns 1.
    pub fn take_run(&mut self, stride: Offsets) -> usize {
        match self.loops.first() {
            Some(level) if level.stride == stride => self.loops.remove(0).count,
            _ => 1,
        }
    }

    /// Shortens a loop to a multiple of `step`, and returns the elements cut off, if any.
    pub fn cut_tail(&mut self, level: usize, step: usize) -> Option<Self> {
        let Loop { count, stride } = self.loops[level];
        let kept = count - count % step;
        (kept < count).then(|| {
            let mut tail = self.clone();
            tail.start = self.start.advanced(stride, kept);
            tail.loops[level].count = count - kept;
            self.loops[level].count = kept;
            tail
        })
    }

    /// Visits the offsets of every element.
    pub fn for_each(&self, mut visit: impl FnMut(Offsets)) {
        let Some((inner, outer)) = self.loops.split_first() else { return visit(self.start) };
        let mut counters = List::from_elem(0, outer.len());
        loop {
            let start = (outer.iter().zip(&counters))
                .fold(self.start, |start, (level, &steps)| start.advanced(level.stride, steps));
            (0..inner.count).for_each(|steps| visit(start.advanced(inner.stride, steps)));
            let has_more = |&level: &usize| counters[level] + 1 < outer[level].count;
            let Some(level) = (0..outer.len()).find(has_more) else { return };
            counters[level] += 1;
            counters[..level].fill(0);
        }
    }

    /// Writes `value` to every element of a nest whose source strides are all zero.
    pub fn fill<T: Copy>(self, destination: &mut [T], value: T) {
        let mut nest = self.simplified();
        let run = nest.take_run(Offsets { from: 0, to: 1 });
        nest.for_each(|at| destination[at.to..][..run].fill(value));
    }
}
