//! Divides strips of rows and panels of columns among threads.

use std::ops::Range;
use std::slice::ChunksExactMut;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::runtime::pool;

/// Their sums take up to 192 KiB of L2.
pub(crate) const MAX_TASK_STRIPS: usize = 96;
/// Each task copies its panel of X, which fewer strips would not repay.
const MIN_TASK_STRIPS: usize = 16;

/// Calls `task` with each strip and the columns of each panel once, on a thread for each of the
/// `workspaces`. `strips` is not zero.
pub(crate) fn run<E: Send>(
    strips: usize,
    (width, panel_width): (usize, usize),
    workspaces: ChunksExactMut<'_, E>,
    task: impl Fn(&mut [E], Range<usize>, Range<usize>) + Sync,
) {
    let queue = Queue::new(strips, width.div_ceil(panel_width), workspaces.len());
    pool::for_each(workspaces.len(), workspaces, |workspace| {
        while let Some((strips, panel)) = queue.claim() {
            task(workspace, strips, panel * panel_width..width.min((panel + 1) * panel_width));
        }
    });
}

/// Hands out tasks that shrink toward the end, so that threads of any speeds finish together.
///
/// It goes through all panels for one block of strips before the next, while those weights are cached.
struct Queue {
    /// Counts strips of panels.
    claimed: AtomicUsize,
    strips: usize,
    panels: usize,
    block_strips: usize,
    threads: usize,
}

impl Queue {
    fn new(strips: usize, panels: usize, threads: usize) -> Self {
        let block_strips = strips.div_ceil(strips.div_ceil(MAX_TASK_STRIPS));
        Self { claimed: AtomicUsize::new(0), strips, panels, block_strips, threads }
    }

    /// Some strips and a panel.
    fn claim(&self) -> Option<(Range<usize>, usize)> {
        let mut task = None;
        let _ = self.claimed.fetch_update(Relaxed, Relaxed, |claimed| {
            task = self.task_after(claimed);
            task.as_ref().map(|(strips, _)| claimed + strips.len())
        });
        task
    }

    fn task_after(&self, claimed: usize) -> Option<(Range<usize>, usize)> {
        let total = self.strips * self.panels;
        if claimed == total {
            return None;
        }
        let block_start = claimed / (self.block_strips * self.panels) * self.block_strips;
        let block_len = self.block_strips.min(self.strips - block_start);
        let within = claimed - block_start * self.panels;
        let (panel, first) = (within / block_len, block_start + within % block_len);
        let least = MIN_TASK_STRIPS.min(total.div_ceil(self.threads));
        let share = (total - claimed).div_ceil(self.threads).max(least);
        Some((first..(first + share).min(block_start + block_len), panel))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_strip_of_each_panel_is_claimed_once_and_no_task_is_over_a_fair_share() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let (strips, panels) = (random.usize(1..400), random.usize(1..6));
            let threads = random.usize(1..70);
            let queue = Queue::new(strips, panels, threads);
            let tasks: Vec<_> = std::iter::from_fn(|| queue.claim()).collect();
            let mut claims = vec![vec![0; strips]; panels];
            for (strips, panel) in &tasks {
                assert!((1..=MAX_TASK_STRIPS).contains(&strips.len()));
                claims[*panel][strips.clone()].iter_mut().for_each(|count| *count += 1);
            }
            assert_eq!(claims, vec![vec![1; strips]; panels]);
            let fair = (strips * panels).div_ceil(threads);
            assert!(tasks.iter().all(|(strips, _)| strips.len() <= fair));
        }
    }
}
