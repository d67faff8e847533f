//! The two ways in which kernels count their work: a few columns of X at a time, or by tiles of Y.

use sparse_format::Format;
use sparse_format::backend::{Profile, miss_share};

use super::shares::Workers;
use super::{PANEL_COLUMNS, SECTOR_BYTES};
use crate::DeviceInfo;
use crate::cost::{Load, Unit};

/// The profile of a matrix that is converted to X's type when it is packed.
pub fn widened<'a>(profile: &Profile<'a>) -> Profile<'a> {
    let element = input_bytes(profile);
    let bytes = profile.bytes + profile.stored * (element - profile.element);
    Profile { dtype: profile.input, element, bytes, ..*profile }
}

/// The bytes of an element of X.
fn input_bytes(profile: &Profile<'_>) -> f64 {
    profile.input.size() as f64
}

/// The share of the scattered reads of X that miss the L2 cache, of which X gets half.
pub fn far_share(profile: &Profile<'_>, device: &DeviceInfo) -> f64 {
    miss_share(profile.reach * profile.width * input_bytes(profile), device.l2_bytes() as f64 / 2.0)
}

/// A kernel that reads the matrix once for each panel of X, and X through an index for each entry.
pub struct ByColumn {
    pub launches: f64,
    /// The columns of X in one pass.
    pub panel: usize,
    /// For one pass.
    pub threads: f64,
    pub longest_chain: f64,
    /// The reads and instructions that it spends, over those that it needs.
    pub waste: f64,
}

impl ByColumn {
    /// One launch that gives each row to a thread.
    pub fn by_rows(profile: &Profile<'_>) -> Self {
        Self {
            launches: 1.0,
            panel: PANEL_COLUMNS,
            threads: profile.rows,
            longest_chain: profile.longest_row,
            waste: 1.0,
        }
    }

    /// Each thread takes a `share` of the entries and rows, and a second launch joins split rows.
    pub fn by_entries(profile: &Profile<'_>, share: usize, waste: f64) -> Self {
        let threads = (profile.nnz + profile.rows) / share as f64;
        Self {
            launches: 2.0,
            panel: PANEL_COLUMNS,
            threads,
            longest_chain: 2.0 * share as f64,
            waste,
        }
    }

    pub fn load(self, profile: &Profile<'_>, device: &DeviceInfo) -> Load {
        let Profile { nnz, stored, bytes, width, .. } = *profile;
        let element = input_bytes(profile);
        let panel = if width > 1.0 { self.panel as f64 } else { 1.0 };
        let (passes, sector) = ((width / panel).ceil(), SECTOR_BYTES as f64);
        // In a row-major X, each entry finds its whole panel in a sector of its own.
        let gathered = match width > 1.0 && profile.has_contiguous_rows {
            true => passes * nnz * sector,
            false => {
                width * nnz * (profile.scattered * sector + (1.0 - profile.scattered) * element)
            }
        };
        // Counted from the loops in `docs/cuda-kernels.md`.
        let instructions = 2.0 + 6.0 * panel;
        Load {
            streamed: passes * bytes + gathered * far_share(profile, device),
            reread: gathered + passes * bytes * (self.waste - 1.0),
            operations: passes * stored * self.waste * instructions,
            threads: self.threads * passes,
            ..Load::of(profile, self.launches, self.longest_chain)
        }
    }
}

/// A kernel whose thread blocks each compute a tile of Y.
pub struct ByTiles {
    /// The rows and columns of a tile.
    pub tile: (usize, usize),
    pub unit: Unit,
    /// To fill idle multiprocessors, it splits A's columns into parts no shorter than this.
    pub shortest_split: usize,
    /// Or else it shares out steps of this many columns among these workers.
    pub shared_steps: Option<(usize, Workers)>,
    /// How many blocks share each tile of X.
    pub cluster: usize,
    /// The bytes of A that it fetches, over those that it needs.
    pub waste: f64,
}

impl ByTiles {
    pub fn new(tile: (usize, usize), unit: Unit, shortest_split: usize) -> Self {
        Self { tile, unit, shortest_split, shared_steps: None, cluster: 1, waste: 1.0 }
    }

    pub fn in_shares(tile: (usize, usize), unit: Unit, step: usize, workers: Workers) -> Self {
        Self { shared_steps: Some((step, workers)), ..Self::new(tile, unit, usize::MAX) }
    }

    pub fn load(self, profile: &Profile<'_>, device: &DeviceInfo) -> Load {
        let Profile { format, rows, cols, stored, bytes, width, .. } = *profile;
        let element = input_bytes(profile);
        let (height, breadth) = (self.tile.0 as f64, self.tile.1 as f64);
        let (down, across) = ((rows / height).ceil().max(1.0), (width / breadth).ceil());
        let (tiles, multiprocessors) = (down * across, device.multiprocessors().max(1) as f64);
        let splits =
            (multiprocessors / tiles).min(cols / self.shortest_split as f64).floor().max(1.0);
        // Where tiles are equal, the last wave of blocks takes as long as a full one.
        let waves = tiles * splits / multiprocessors;
        let mut busy =
            if format == Format::TwoFour { waves / waves.ceil() } else { waves.min(1.0) };
        let mut partial_sums = if splits > 1.0 { 8.0 * splits * rows * width } else { 0.0 };
        let mut chain = profile.longest_row / splits / 256.0;
        if let Some((step, workers)) = self.shared_steps {
            let tiles = (down / self.cluster as f64).ceil() * across;
            let shares = workers.share_out(tiles as usize, (cols as usize).div_ceil(step).max(1));
            busy = shares.busy(workers);
            chain = chain.min(shares.longest(workers));
            // All wait as long as the worker that writes two parts, and then reads a whole team's.
            let parts = shares.largest_team() + if shares.slots() > 0 { 2 } else { 0 };
            partial_sums =
                parts as f64 * 4.0 * height * breadth.min(width) * multiprocessors * busy;
        }
        let x_rows = match format {
            Format::Bsr(size) => {
                let density = (stored / (rows * cols).max(1.0)).min(1.0);
                cols * (1.0 - (1.0 - density).powf((height / size as f64).max(1.0)))
            }
            _ => cols,
        };
        let x_bytes = down / self.cluster as f64 * x_rows * across * breadth * element;
        let padded_rows = (down * height / rows.max(1.0)).min(2.0);
        Load {
            streamed: self.waste * bytes / busy.sqrt(),
            reread: ((across - 1.0) * self.waste * bytes + x_bytes + partial_sums) / busy,
            operations: stored * padded_rows * across * breadth / busy,
            unit: self.unit,
            threads: f64::INFINITY,
            ..Load::of(profile, splits.min(2.0), 8.0 + chain)
        }
    }
}

impl Load {
    /// The start of a count, for a layout as large as the format's plain form.
    pub(crate) fn of(profile: &Profile<'_>, launches: f64, longest_chain: f64) -> Self {
        let Profile { stored, bytes, .. } = *profile;
        Self { stored, bytes, launches, longest_chain, ..Self::default() }
    }
}
