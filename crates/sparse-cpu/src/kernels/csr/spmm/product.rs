//! Runs one product: chooses whether X is packed, and shares the parts among threads.
//!
//! The tuned constants come from `cargo xtask bench spmm`. None of the choices that depend on an
//! operand's address changes the order of a sum.

use std::ops::Range;

use sparse_format::Shape;
use sparse_format::backend::{AnyDense, RowsRef};
use tile_layout::DenseRef;

use super::job::Job;
use super::pack::{self, Source};
use super::panel::Panel;
use super::parts::{self, Part, Parts};
use crate::runtime::epilogue::Output;
use crate::runtime::memory::{CACHE_LINE, Shared, held};
use crate::runtime::partition::steps;
use crate::runtime::pool;
use crate::simd::{Level, MAX_LANES, Stored};
use crate::{Cpu, Scratch};

/// Below this many entries times vectors, a thread's share takes less time than handing it over.
const MIN_THREAD_WORK: usize = 6_000;
/// A panel up to this size is packed by each thread that needs it.
const PRIVATE_BYTES: usize = 1280 << 10;
/// How often a thread must read the mean row of X to repay copying it: to gather a panel's rows,
/// which compete for a few cache sets where X is wide, or only to align them.
const MIN_READS_TO_PACK: usize = 12;
const MIN_READS_TO_ALIGN: usize = 32;

/// A matrix as one kernel keeps it.
pub(crate) trait Layout<T: Stored>: Sync {
    /// Writes the sums of `work.rows`, the first of them to row 0 of the panel's.
    ///
    /// # Safety
    /// Each of the `count` panels is no wider than `widest_panel`, has a row of X for each column of
    /// the matrix, and has a row of sums for each of those rows that nobody else is using.
    unsafe fn sum(&self, level: Level, work: Work<'_>, panel: Panel<T>);
}

/// How a layout divides its work.
#[derive(Clone, Copy)]
pub(super) struct Blocking {
    pub widest_panel: usize,
    /// How many of a part's rows it must sum at a time, if it has no choice.
    pub window_height: Option<usize>,
    /// Whether it works through X in tiles that fit L1, and so updates each sum several times.
    pub revisits_sums: bool,
}

/// Some rows of one of the parts that a layout was made for.
pub(crate) struct Work<'a> {
    pub(super) part: &'a Part,
    /// All of a part that has a band. Otherwise one of its windows, of which the split rows are left
    /// unwritten, or if the layout has no windows, a stretch without split rows.
    pub rows: Range<usize>,
    pub split_rows: &'a [u32],
}

/// How a layout's work is divided.
pub(crate) struct Spmm {
    pub cpu: Cpu,
    pub shape: Shape,
    pub nnz: usize,
    cost: usize,
    pub(super) parts: Parts,
    pub(super) blocking: Blocking,
}

impl Spmm {
    pub(super) fn new(cpu: &Cpu, pattern: RowsRef<'_>, parts: Parts, blocking: Blocking) -> Self {
        let (shape, nnz, cost) = (pattern.shape, pattern.nnz(), parts::cost(pattern));
        Self { cpu: cpu.clone(), shape, nnz, cost, parts, blocking }
    }

    pub fn held_bytes(&self) -> usize {
        held(&self.parts.list) + self.parts.split.held_bytes()
    }

    /// How many threads a product of this width deserves.
    fn threads<T: Stored>(&self, width: usize) -> usize {
        let work = (self.cost + self.shape.cols().min(self.nnz))
            .saturating_mul(width.div_ceil(self.cpu.level.lanes::<T>()));
        (work / MIN_THREAD_WORK).clamp(1, self.cpu.threads())
    }

    /// How X would be packed. One column needs no packing, nor does an X that is mostly unread.
    fn packing<T>(&self, width: usize) -> Option<Packing> {
        (width > 1 && self.nnz > self.shape.cols() / 4).then(|| {
            let pitch = pack::pitch(width.min(self.blocking.widest_panel));
            let len = (self.shape.cols() * pitch).next_multiple_of(CACHE_LINE);
            Packing { pitch, len, is_private: len * size_of::<T>() <= PRIVATE_BYTES }
        })
    }

    /// Whether aligned, compact panels are read so much faster than X that copying it pays.
    fn repays_packing<T: Stored>(
        &self,
        x: DenseRef<'_, T>,
        packing: Packing,
        threads: usize,
    ) -> bool {
        let (width, stride) = (x.layout().cols(), x.layout().row_stride());
        let is_aligned =
            (x.as_ptr().addr() | stride.wrapping_mul(size_of::<T>())).is_multiple_of(64);
        let copies = threads.div_ceil(width.div_ceil(packing.pitch));
        let reads = self.nnz / copies / self.shape.cols();
        let least = match stride <= packing.pitch {
            true if is_aligned || width < 2 * self.cpu.level.lanes::<T>() => usize::MAX,
            true => MIN_READS_TO_ALIGN,
            false => MIN_READS_TO_PACK,
        };
        packing.is_private && reads >= least
    }

    /// The bytes at the start of the scratch that hold the sums of split rows' pieces.
    fn piece_bytes<T: Stored>(&self, width: usize) -> usize {
        let pieces = self.parts.split.rows.len() * self.parts.bands;
        (pieces * size_of::<T::Accumulator>()).saturating_mul(piece_pitch(width))
    }
}

/// Whole cache lines. Past two, an odd number, so that a panel's sums spread over the cache's sets.
fn piece_pitch(width: usize) -> usize {
    const { assert!(MAX_LANES <= 16) };
    let lines = width.div_ceil(16);
    (lines | usize::from(lines > 2)).saturating_mul(16)
}

impl Spmm {
    /// Enough for any X of up to this width.
    pub fn scratch_bytes<T: Stored>(&self, width: usize) -> usize {
        self.bytes_with::<T>(width, self.packing::<T>(width))
    }

    /// Enough for this X.
    pub fn scratch_bytes_for<T: Stored>(&self, x: AnyDense<'_>) -> usize {
        self.bytes_with::<T>(x.layout().cols(), self.packing_for::<T>(typed(x)))
    }

    /// This never falls as the width grows, though the panels may cease to be private.
    fn bytes_with<T: Stored>(&self, width: usize, packing: Option<Packing>) -> usize {
        let packed = packing.map_or(0, |Packing { len, .. }| {
            let bytes = len * size_of::<T>();
            bytes.max(bytes.min(PRIVATE_BYTES) * self.threads::<T>(width))
        });
        self.piece_bytes::<T>(width).saturating_add(packed)
    }

    fn packing_for<T: Stored>(&self, x: DenseRef<'_, T>) -> Option<Packing> {
        let (width, has_rows) = (x.layout().cols(), x.layout().col_stride() == 1);
        let repays = |each| self.repays_packing(x, each, self.threads::<T>(width));
        self.packing::<T>(width).filter(|&each| !has_rows || repays(each))
    }

    /// # Safety
    /// As for [`Prepared::multiply`](crate::kernels::Prepared::multiply), and the layout was made for
    /// these parts.
    pub unsafe fn multiply<T: Stored>(
        &self,
        layout: &dyn Layout<T>,
        x: AnyDense<'_>,
        out: Output<'_>,
        scratch: &mut Scratch,
    ) {
        let (width, x) = (x.layout().cols(), typed(x));
        let scratch = scratch.as_mut_slice::<u8>().as_mut_ptr();
        let packed = Shared(scratch.wrapping_add(self.piece_bytes::<T>(width)).cast::<T>());
        let job = Job {
            matrix: self,
            layout,
            out,
            pieces: Shared(scratch.cast()),
            piece_pitch: piece_pitch(width),
        };
        let threads = self.threads::<T>(width);
        // SAFETY: our caller checked the shapes, and the scratch holds the packed panels.
        unsafe {
            match self.packing_for(x) {
                Some(each) if each.is_private => job.on_private_panels(x, each, packed, threads),
                Some(Packing { pitch, .. }) => {
                    let (level, to) = (self.cpu.level, (packed, pitch));
                    for cols in steps(0..width, pitch) {
                        let source = Source::packed_by(level, threads, x, cols.clone(), to);
                        job.run_parts(cols, source, threads);
                    }
                }
                None => job.run_parts(0..width, Source::in_place(x), threads),
            }
        }
        // SAFETY: every task has ended, and each piece has written its sums.
        unsafe { job.add_pieces(width, threads) };
    }
}

fn typed<T: Stored>(x: AnyDense<'_>) -> DenseRef<'_, T> {
    x.typed().expect("it was packed for X's type")
}

#[derive(Clone, Copy)]
struct Packing {
    /// Of a panel's rows.
    pitch: usize,
    /// Of a panel.
    len: usize,
    /// Whether each thread packs its own copy of a panel.
    is_private: bool,
}

/// Its methods ask that X and Y fit the matrix, and that `packed` has room.
impl<T: Stored> Job<'_, T> {
    /// # Safety
    /// `source` holds `cols` of X.
    unsafe fn run_parts(&self, cols: Range<usize>, source: Source<T>, threads: usize) {
        let parts = &self.matrix.parts.list;
        // SAFETY: our caller vouches for X, and tasks have disjoint parts of Y.
        pool::run(threads, parts.len(), &|task| unsafe {
            self.run(&parts[task], cols.clone(), source)
        });
    }

    /// Each thread takes a stretch of the panels' parts, and packs each panel that it meets. Lines
    /// that one core writes and another reads would cost more than the second copy.
    unsafe fn on_private_panels(
        &self,
        x: DenseRef<'_, T>,
        Packing { pitch, len, .. }: Packing,
        packed: Shared<T>,
        threads: usize,
    ) {
        let Spmm { cpu, shape, parts: Parts { list: parts, .. }, .. } = self.matrix;
        let width = x.layout().cols();
        let items = width.div_ceil(pitch) * parts.len();
        pool::run(threads, threads, &|task| {
            let (first, mut in_place) = (packed.at(task * len), None);
            for item in pool::share(items, threads, task) {
                let start = item / parts.len() * pitch;
                let cols = start..width.min(start + pitch);
                // SAFETY: this copy is the task's own, and so is this part of Y.
                unsafe {
                    if in_place.replace(start) != Some(start) {
                        pack::pack(cpu.level, x, (0..shape.cols(), cols.clone()), (first, pitch));
                    }
                    let source = Source { first: Shared(first), row_stride: pitch, col_stride: 1 };
                    self.run(&parts[item % parts.len()], cols, source);
                }
            }
        });
    }

    /// Adds up the pieces of each split row, in order.
    ///
    /// # Safety
    /// Each piece has written its sums, and no task is running.
    unsafe fn add_pieces(&self, width: usize, threads: usize) {
        let Spmm { cpu, parts: Parts { split, bands, .. }, .. } = self.matrix;
        let (rows, pitch) = (&split.rows, self.piece_pitch);
        let lanes = cpu.level.lanes::<T>();
        let threads = threads.min(1 + 4 * rows.len() * bands * pitch / lanes / MIN_THREAD_WORK);
        pool::run(threads, threads, &|task| {
            let own = pool::share(rows.len(), threads, task);
            let mut place = own.start;
            let stretches = rows[own].chunk_by(|above, row| above + 1 == *row);
            for stretch in stretches.flat_map(|stretch| stretch.chunks(4 * lanes)) {
                let piece = |band: usize| self.pieces.at((band * rows.len() + place) * pitch);
                let first = stretch[0] as usize;
                // SAFETY: the scratch has a padded row of sums for each piece, tasks have disjoint
                // rows, and Y has them.
                unsafe {
                    let total = std::slice::from_raw_parts_mut(piece(0), stretch.len() * pitch);
                    for band in 1..*bands {
                        let other = std::slice::from_raw_parts(piece(band), total.len());
                        total.iter_mut().zip(other).for_each(|(total, &sum)| *total += sum);
                    }
                    let block = (first..first + stretch.len(), 0..width);
                    self.out.store_rows(cpu.level, block, (total.as_ptr(), pitch));
                }
                place += stretch.len();
            }
        });
    }
}
