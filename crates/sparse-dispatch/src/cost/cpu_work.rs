//! Counts what each CPU kernel does in one product.

use sparse_cpu::internal::Kind;
use sparse_format::{Dtype, Format};

use super::{Sizes, Workload, miss_share};
use crate::Stats;
use crate::select::Offer;
use crate::stats::TILE;

pub(super) const LANES: f64 = 8.0;
/// The stretch of a scattered x that `sell-8` takes at a time, if each row has a few entries in it.
const SELL_PANEL_BYTES: f64 = 262_144.0;
/// What a row costs `csr-pairs`, which takes it out of order, in rows of `csr-wide`.
const PAIRED_ROW: f64 = 1.1;
/// `csr-wide` writes a Y of this size past the caches, at least in part.
const STREAMED_BYTES: f64 = 10e6;

/// What one product does.
#[derive(Default)]
pub(super) struct Work {
    /// The row of `RATES`.
    pub model: &'static str,
    pub bytes: f64,
    /// How many times the matrix is read.
    pub passes: f64,
    /// Inner steps, of up to three kinds that each have their own rate.
    pub steps: [f64; 3],
    /// Vectors or elements of Y that are finished.
    pub stores: f64,
    /// Loop exits that follow no pattern, in one pass.
    pub surprises: f64,
    /// The reads of X that an index steers, in one pass, and the bytes of each.
    pub gathers: (f64, f64),
    /// The most columns that those spread over at a time, if the kernel limits that.
    pub panel: Option<f64>,
    /// Bytes of Y that are fetched only to be overwritten, where a rival streams past the cache.
    pub refetched: f64,
    /// Elements of X and Y that are copied.
    pub staged: f64,
    /// The most threads that it can keep busy.
    pub parallelism: f64,
    pub repacks: bool,
}

impl Work {
    pub fn of(Offer { kernel, format }: Offer, workload: &Workload<'_>, sizes: Sizes) -> Self {
        let stats = workload.stats;
        let counter = Counter {
            stats,
            sizes,
            has_contiguous_rows: workload.operand.has_contiguous_rows,
            bytes: sizes.plain_bytes(format, stats),
            sum_bytes: sizes.element.max(4.0),
        };
        let (name, is_double) = (kernel.name(), stats.dtype() == Dtype::F64);
        let side = if let Format::Bsr(size) = format { size as f64 } else { 1.0 };
        match Kind::of(kernel) {
            Kind::Csr => counter.csr(),
            Kind::CsrWide => counter.along_rows(false),
            Kind::CsrPairs => counter.along_rows(true),
            Kind::Sell => counter.sell(),
            Kind::Ell | Kind::Hyb | Kind::Csr5 => counter.padded(name, format),
            Kind::BlockSpmv => counter.small_blocks(name, side),
            Kind::SizedBlocks => counter.blocks(false, side),
            Kind::GeneralBlocks => counter.blocks(true, side),
            Kind::EightBit => {
                let work = counter.streamed(name, 24.0);
                // Only `i8` has vector code.
                let slowness = if stats.dtype() == Dtype::I8 { 1.0 } else { 30.0 };
                Self { steps: work.steps.map(|steps| slowness * steps), ..work }
            }
            Kind::TwoFourNarrow => counter.streamed(name, if is_double { 4.0 } else { 8.0 }),
            Kind::TwoFourWide => {
                // A panel is 256 bytes wide, and is cut short only by whole quarters.
                let quarter = 64.0 / counter.sum_bytes;
                let sizes = Sizes { width: (sizes.width / quarter).ceil() * quarter, ..sizes };
                Counter { sizes, ..counter }.by_panel(name, 4.0 * quarter)
            }
            Kind::Dense => counter.blocks(is_double, LANES),
        }
    }
}

struct Counter<'a> {
    stats: &'a Stats,
    sizes: Sizes,
    has_contiguous_rows: bool,
    /// The size of the format in its plain form.
    bytes: f64,
    sum_bytes: f64,
}

impl Counter<'_> {
    /// One column at a time, each through a contiguous copy unless it is one already.
    fn by_column(&self, model: &'static str, steps: [f64; 3]) -> Work {
        let Sizes { rows, cols, nnz, width, element, .. } = self.sizes;
        let is_staged = element < 4.0 || width > 1.0 && self.has_contiguous_rows;
        Work {
            model,
            bytes: self.bytes,
            passes: width,
            steps: steps.map(|steps| steps * width),
            stores: rows * width,
            gathers: (nnz, self.sum_bytes),
            staged: if is_staged { (rows + cols) * width } else { 0.0 },
            parallelism: f64::INFINITY,
            ..Work::default()
        }
    }

    /// `panel` columns at a time, in vectors along the rows of a packed copy of X.
    fn by_panel(&self, model: &'static str, panel: f64) -> Work {
        let Sizes { rows, cols, stored, width, .. } = self.sizes;
        let (vectors, passes) =
            ((width / LANES).ceil() * self.sum_bytes / 4.0, (width / panel).ceil());
        Work {
            model,
            bytes: self.bytes,
            passes,
            steps: [stored * vectors, stored * passes, 0.0],
            stores: rows * vectors,
            staged: cols * width,
            parallelism: rows / LANES,
            ..Work::default()
        }
    }

    /// `panel` columns at a time, in vectors of A's values. An `f64` step is a kind of its own.
    fn streamed(&self, model: &'static str, panel: f64) -> Work {
        let Sizes { rows, stored, width, .. } = self.sizes;
        let (work, steps) = (self.by_panel(model, panel), stored * width / LANES);
        let (single, double) = if self.sum_bytes > 4.0 { (0.0, steps) } else { (steps, 0.0) };
        Work { steps: [single, work.steps[1] / LANES, double], stores: rows * width, ..work }
    }

    /// Whole vectors of a row, then its last entries one by one.
    fn csr(&self) -> Work {
        let Sizes { rows, nnz, longest_row, .. } = self.sizes;
        let last = if longest_row < LANES { nnz } else { (rows * (LANES - 1.0) / 2.0).min(nnz) };
        Work {
            surprises: self.stats.length_changes as f64,
            ..self.by_column("csr-simd", [nnz - last, last, 0.0])
        }
    }

    /// Both kernels have one row of rates, so that the noise of a fit cannot tip the choice between them.
    fn along_rows(&self, is_paired: bool) -> Work {
        let Sizes { rows, cols, nnz, width, element, .. } = self.sizes;
        let panel = if is_paired { 128.0 } else { 256.0 } / self.sum_bytes;
        let mut work = self.by_panel("csr-rows", panel);
        // Past its whole vectors, a panel takes half a vector and single columns.
        let tails = f64::from((width as usize % 8).count_ones()) - f64::from(width < LANES);
        work.steps[1] += nnz * tails;
        work.gathers = (nnz, width.min(panel) * element);
        if self.has_contiguous_rows && element >= 4.0 {
            work.staged = 0.0;
        } else if !self.has_contiguous_rows {
            work.staged += rows * width;
        }
        if !is_paired {
            return Work { surprises: self.stats.length_changes as f64, ..work };
        }
        let structure = &self.stats.structure;
        let ([steps, visits, _], shared) = (work.steps, work.steps[0] * structure.shared_share);
        let (loads, y_bytes) = (1.0 - structure.shared_share / 2.0, rows * width * element);
        work = Work {
            steps: [steps - shared, visits * loads, shared],
            stores: work.stores * PAIRED_ROW,
            gathers: (nnz * loads, work.gathers.1),
            refetched: if y_bytes >= STREAMED_BYTES { 2.0 * y_bytes } else { 0.0 },
            repacks: true,
            ..work
        };
        let tiles = (cols / TILE as f64).ceil();
        if tiles > 1.0 && nnz >= 6.0 * rows * tiles {
            let stores = work.stores * tiles;
            return Work { model: "csr-pairs-tiled", stores, gathers: (0.0, 0.0), ..work };
        }
        if tiles <= 2.0 || nnz * structure.hub_share < cols {
            return work;
        }
        // The hubs find X in L1, and reload their sums in each tile.
        Work {
            stores: work.stores + steps * structure.hub_tiles,
            gathers: (work.gathers.0 * (1.0 - structure.hub_share), work.gathers.1),
            ..work
        }
    }

    /// Gathered entries of slices and of lone rows, and adjacent ones, which need no index each.
    fn sell(&self) -> Work {
        let (Sizes { rows, nnz, element, .. }, structure) = (self.sizes, &self.stats.structure);
        let adjacent = nnz * (structure.diagonal_share + structure.run_share).min(1.0);
        let alone = (nnz * (structure.long_row_share - structure.run_share)).min(nnz - adjacent);
        // A pair has one index and load, and a constant diagonal one value for all its rows.
        let gathered = (nnz - adjacent - alone - nnz * structure.paired_share / 2.0).max(0.0);
        let constant = nnz * structure.constant_share;
        let values = if structure.has_one_value { 0.0 } else { (nnz - constant) * element };
        let indices =
            (gathered + alone) * self.index_bytes() + nnz * structure.run_share * 4.0 / LANES;
        let work = self.by_column("sell-8", [gathered, adjacent - constant / 2.0, alone]);
        // Diagonals name no rows and are stored by whole vectors, and so are streaks of empty rows.
        let empty = (rows - nnz - LANES / 2.0 * self.stats.length_changes as f64).max(0.0);
        let sliced = (rows - empty) * (1.0 - structure.diagonal_share);
        let work = Work { stores: (sliced + (rows - sliced) / 4.0) * self.sizes.width, ..work };
        let bytes = values + indices + 2.5 * sliced;
        let panel = SELL_PANEL_BYTES / self.sum_bytes;
        let panels = (self.sizes.cols / panel).ceil();
        let misses = structure.scattered_share * miss_share(structure.reach, panel);
        if panels <= 2.0 || nnz < 1.5 * panels * rows || misses < 2.0 / 3.0 {
            return Work { bytes, ..work };
        }
        let bytes = values + 2.0 * nnz + 2.5 * rows * panels;
        Work { bytes, stores: 2.0 * work.stores * panels, panel: Some(panel), ..work }
    }

    fn padded(&self, name: &'static str, format: Format) -> Work {
        let Sizes { rows, nnz, stored, .. } = self.sizes;
        let changes = self.stats.length_changes as f64;
        let (steps, surprises) = match format {
            Format::Ell => {
                // Slots that are padding in all of eight rows are skipped.
                let visited = (nnz + 1.5 * rows * self.stats.row_deviation()).min(stored);
                ([visited, stored - visited, 0.0], changes.min(rows / LANES))
            }
            Format::Hyb => {
                let overflow = nnz * self.stats.structure.overflow_share;
                let long = overflow.min(nnz * self.stats.structure.long_row_share);
                ([stored - overflow, overflow - long, long], changes.min(overflow) / 2.0)
            }
            _ => ([nnz, 0.0, 0.0], 0.0),
        };
        let bytes = self.bytes - (4.0 - self.index_bytes()) * stored;
        Work { bytes, surprises, ..self.by_column(name, steps) }
    }

    fn small_blocks(&self, name: &'static str, side: f64) -> Work {
        let Sizes { rows, stored, longest_row, .. } = self.sizes;
        let (single, double) = if self.sum_bytes > 4.0 { (0.0, stored) } else { (stored, 0.0) };
        Work {
            gathers: (stored / (side * side), self.sum_bytes),
            surprises: (self.stats.length_changes as f64).min(rows / side),
            // A row of blocks is never split.
            parallelism: stored / (longest_row * side).max(1.0),
            ..self.by_column(name, [single, 0.0, double])
        }
    }

    fn blocks(&self, is_general: bool, side: f64) -> Work {
        let Sizes { stored, width, .. } = self.sizes;
        // Rows go a vector at a time against a narrow X, and four at a time against a wide one.
        let (work, rows_at_once) = match (width <= 4.0, is_general) {
            (true, true) => (self.streamed("bsr-general-narrow", 4.0), LANES),
            (true, false) => (self.streamed("bsr-narrow", 4.0), 4.0),
            (false, true) => (self.by_panel("bsr-general", 24.0), 4.0),
            (false, false) => (self.by_panel("bsr", 24.0), 4.0),
        };
        let (blocks, padding) =
            (stored / (side * side), (side / rows_at_once).ceil() * rows_at_once / side);
        Work {
            steps: [work.steps[0] * padding, work.passes * blocks, work.steps[2] * padding],
            gathers: (blocks, side * width.min(24.0) * self.sum_bytes),
            ..work
        }
    }

    /// Two, if nearby rows' columns mostly lie within 16 bits of each other.
    fn index_bytes(&self) -> f64 {
        let structure = &self.stats.structure;
        if structure.reach <= f64::from(u16::MAX) || structure.scattered_share < 0.1 {
            2.0
        } else {
            4.0
        }
    }
}
