//! How a persistent grid shares out tiles of equally many steps: the host side of `common/shares.cuh`.

/// Tiles are cut only if whole ones would keep less than this share of the workers busy, since adding
/// up their parts takes time too.
const BUSY_ENOUGH: f64 = 0.9;

/// The counters at the start of every scratch, which are zero between kernels. No grid that cuts
/// tiles has more teams than this.
pub const COUNTERS: usize = 1024;

/// A kernel's workers, which are blocks or clusters, and what they would rather not do.
#[derive(Clone, Copy, Debug)]
pub struct Workers {
    pub count: usize,
    /// A smaller share would save less than it takes to add it to the others.
    pub least_share: usize,
    /// For each cut tile.
    pub counters: usize,
}

/// Mirrors the end of `Shares`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Shares {
    whole_tiles: u32,
    cut_tiles: u32,
    steps: u32,
    share: u32,
}

impl Workers {
    /// No memory holds a Y of 2^31 tiles, and no matrix has so many steps.
    pub fn share_out(self, tiles: usize, steps: usize) -> Shares {
        let tiles = tiles.min(i32::MAX as usize);
        let whole =
            Shares { whole_tiles: tiles as u32, cut_tiles: 0, steps: steps as u32, share: 1 };
        let cut = tiles % self.count;
        let is_countable = cut * steps <= i32::MAX as usize && cut * self.counters <= COUNTERS;
        if !self.may_cut(tiles, steps) || whole.busy(self) >= BUSY_ENOUGH || !is_countable {
            return whole;
        }
        let share = (cut * steps).div_ceil(self.count).max(self.least_share) as u32;
        Shares { whole_tiles: (tiles - cut) as u32, cut_tiles: cut as u32, share, ..whole }
    }

    /// Whether that could happen to this many tiles or more.
    fn may_cut(self, tiles: usize, steps: usize) -> bool {
        let rounds = (tiles / self.count) as f64;
        tiles > 0 && steps >= 2 * self.least_share && rounds < BUSY_ENOUGH * (rounds + 1.0)
    }

    /// Enough slots for any number of tiles from `fewest` to `most`.
    pub fn most_slots(self, fewest: usize, most: usize, steps: usize) -> usize {
        if !self.may_cut(fewest.min(most), steps) {
            return 0;
        }
        let cut = most.min(self.count);
        cut + (cut * steps).div_ceil(self.least_share).min(self.count)
    }
}

impl Shares {
    /// Those that have any work.
    pub fn workers(self, all: Workers) -> usize {
        if self.whole_tiles > 0 { all.count.min(self.whole_tiles as usize) } else { self.sharers() }
    }

    fn sharers(self) -> usize {
        (self.cut_tiles * self.steps).div_ceil(self.share) as usize
    }

    /// At most this many parts of tiles pass through the scratch.
    pub fn slots(self) -> usize {
        self.sharers() + self.cut_tiles as usize
    }

    /// The most parts of any one tile.
    pub fn largest_team(self) -> usize {
        if self.cut_tiles == 0 { 0 } else { 1 + (self.steps - 1).div_ceil(self.share) as usize }
    }

    /// The steps of the worker that has most.
    pub fn longest(self, all: Workers) -> f64 {
        let whole = (self.whole_tiles as usize).div_ceil(all.count) as f64 * f64::from(self.steps);
        whole + f64::from(if self.cut_tiles > 0 { self.share } else { 0 })
    }

    /// The workers' mean number of steps, over that.
    pub fn busy(self, all: Workers) -> f64 {
        let steps = f64::from(self.whole_tiles + self.cut_tiles) * f64::from(self.steps);
        steps.max(1.0) / (all.count as f64 * self.longest(all).max(1.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_poorly_filled_last_round_is_cut() {
        let workers = Workers { count: 132, least_share: 8, counters: 1 };
        let shares = |tiles, steps| {
            let own @ Shares { whole_tiles, cut_tiles, share, .. } =
                workers.share_out(tiles, steps);
            (whole_tiles, cut_tiles, share, own.workers(workers))
        };
        assert_eq!(shares(32, 64), (0, 32, 16, 128));
        assert_eq!(shares(3 * 132 + 52, 64), (396, 52, 26, 132));
        assert_eq!(shares(128, 64), (128, 0, 1, 128));
        assert_eq!(shares(1, 64), (0, 1, 8, 8));
        assert_eq!(shares(1, 15), (1, 0, 1, 1));
    }

    #[test]
    fn slots_for_a_range_of_tiles_serve_each_number_in_it() {
        let workers = Workers { count: 12, least_share: 2, counters: 1 };
        for (fewest, steps) in
            [1, 5, 100, 108].into_iter().flat_map(|own| [3, 4, 9, 64].map(|steps| (own, steps)))
        {
            let mut needed = 0;
            for tiles in fewest..200 {
                needed = needed.max(workers.share_out(tiles, steps).slots());
                assert!(workers.most_slots(fewest, tiles, steps) >= needed, "{tiles} of {steps}");
            }
        }
    }
}
