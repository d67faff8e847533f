//! Runs one product: chooses whether X is packed, and shares the parts among threads.
//!
//! The tuned constants come from `cargo xtask bench spmm`. None of the choices that depend on an
//! operand's address changes the order of a sum.

use std::ops::Range;

use sparse_format::{CsrPattern, Product, Shape};
use tile_layout::DenseRef;

use super::job::{Job, Source};
use super::panel::Panel;
use super::parts::{self, Part, Parts};
use super::{finish, pack, share, steps};
use crate::kernel::Prepared;
use crate::memory::{CACHE_LINE, Shared};
use crate::output::{Output, own_y};
use crate::simd::{LANES, Level, Stored};
use crate::{Cpu, Kernel, Scratch, pool};

/// Below this many entries times vectors, a thread's share takes less time than handing it over.
const MIN_THREAD_WORK: usize = 6_000;
/// A panel up to this size is packed by each thread that needs it.
const PRIVATE_BYTES: usize = 1280 << 10;
/// How often a thread must read the mean row of X to repay copying it: to gather a panel's rows,
/// which compete for a few cache sets where X is wide, or only to align them.
const MIN_READS_TO_PACK: usize = 12;
const MIN_READS_TO_ALIGN: usize = 32;

/// A matrix as one kernel keeps it.
pub(super) trait Layout<T: Stored>: Send + Sync {
    fn bytes(&self) -> usize;

    fn widest_panel(&self) -> usize;

    /// How many of a part's rows it must sum at a time, if it has no choice.
    fn window_height(&self) -> Option<usize>;

    /// Whether it works through X in tiles that fit L1, and so updates each sum several times.
    fn revisits_sums(&self) -> bool;

    /// Writes the sums of `work.rows`, the first of them to row 0 of the panel's.
    ///
    /// # Safety
    /// Each of the `count` panels is no wider than `widest_panel`, has a row of X for each column of
    /// the matrix, and has a row of sums for each of those rows that nobody else is using.
    unsafe fn sum(&self, level: Level, work: Work<'_>, panel: Panel<T>);
}

/// Some rows of one of the parts that a layout was made for.
pub(super) struct Work<'a> {
    pub part: &'a Part,
    /// All of a part that has a band. Otherwise one of its windows, of which the split rows are left
    /// unwritten, or if the layout has no windows, a stretch without split rows.
    pub rows: Range<usize>,
    pub split_rows: &'a [u32],
}

pub(super) struct Spmm<T> {
    pub cpu: Cpu,
    pub shape: Shape,
    nnz: usize,
    cost: usize,
    pub parts: Parts,
    pub layout: Box<dyn Layout<T>>,
}

impl<T: Stored> Spmm<T> {
    pub fn new(cpu: &Cpu, pattern: &CsrPattern, parts: Parts, layout: Box<dyn Layout<T>>) -> Self {
        let (shape, nnz, cost) = (pattern.shape(), pattern.nnz(), parts::cost(pattern));
        Self { cpu: cpu.clone(), shape, nnz, cost, parts, layout }
    }

    /// How many threads a product of this width deserves.
    fn threads(&self, width: usize) -> usize {
        let work =
            (self.cost + self.shape.cols().min(self.nnz)).saturating_mul(width.div_ceil(LANES));
        (work / MIN_THREAD_WORK).clamp(1, self.cpu.threads())
    }

    /// How X would be packed. One column needs no packing, nor does an X that is mostly unread.
    fn packing(&self, width: usize) -> Option<Packing> {
        (width > 1 && self.nnz > self.shape.cols() / 4).then(|| {
            let pitch = pack::pitch(width.min(self.layout.widest_panel()));
            let len = (self.shape.cols() * pitch).next_multiple_of(CACHE_LINE);
            Packing { pitch, len, is_private: len * size_of::<T>() <= PRIVATE_BYTES }
        })
    }

    /// Whether aligned, compact panels are read so much faster than X that copying it pays.
    fn repays_packing(&self, x: DenseRef<'_, T>, packing: Packing, threads: usize) -> bool {
        let (width, stride) = (x.layout().cols(), x.layout().row_stride());
        let is_aligned =
            (x.as_ptr().addr() | stride.wrapping_mul(size_of::<T>())).is_multiple_of(64);
        let copies = threads.div_ceil(width.div_ceil(packing.pitch));
        let reads = self.nnz / copies / self.shape.cols();
        let least = match stride <= packing.pitch {
            true if is_aligned || width < 2 * LANES => usize::MAX,
            true => MIN_READS_TO_ALIGN,
            false => MIN_READS_TO_PACK,
        };
        packing.is_private && reads >= least
    }

    /// The bytes at the start of the scratch that hold the sums of split rows' pieces.
    fn piece_bytes(&self, width: usize) -> usize {
        let pieces = self.parts.split.rows.len() * self.parts.bands;
        (pieces * size_of::<T::Accumulator>()).saturating_mul(piece_pitch(width))
    }
}

/// Whole cache lines. Past two, an odd number, so that a panel's sums spread over the cache's sets.
fn piece_pitch(width: usize) -> usize {
    let lines = width.div_ceil(16);
    (lines | usize::from(lines > 2)).saturating_mul(16)
}

impl<T: Stored> Prepared<T> for Spmm<T> {
    fn bytes(&self, _: Kernel) -> usize {
        self.layout.bytes()
    }

    fn scratch_bytes(&self, width: usize) -> usize {
        // This never falls as the width grows, though the panels may cease to be private.
        let packed = self.packing(width).map_or(0, |Packing { len, .. }| {
            let bytes = len * size_of::<T>();
            bytes.max(bytes.min(PRIVATE_BYTES) * self.threads(width))
        });
        self.piece_bytes(width).saturating_add(packed)
    }

    unsafe fn multiply(&self, _: Kernel, mut product: Product<'_, T>, scratch: &mut Scratch) {
        let (x, width) = (product.x(), product.width());
        let is_plain = !product.has_epilogue()
            && product.alpha() == num_traits::One::one()
            && product.beta() == num_traits::Zero::zero();
        let plain = is_plain.then(|| Shared(own_y(&mut product).as_mut_ptr()));
        let scratch = scratch.as_mut_slice::<u8>().as_mut_ptr();
        let packed = Shared(scratch.wrapping_add(self.piece_bytes(width)).cast::<T>());
        let job = Job {
            matrix: self,
            out: Output::new(&mut product),
            plain,
            pieces: Shared(scratch.cast()),
            piece_pitch: piece_pitch(width),
        };
        let threads = self.threads(width);
        let has_rows = x.layout().col_stride() == 1;
        let packing = self.packing(width);
        // SAFETY: our caller checked the shapes, and the scratch holds the packed panels.
        unsafe {
            match packing.filter(|&each| !has_rows || self.repays_packing(x, each, threads)) {
                Some(each) if each.is_private => job.on_private_panels(x, each, packed, threads),
                Some(each) => job.on_shared_panels(x, each, packed, threads),
                None => job.in_place(x, threads),
            }
        }
        // SAFETY: every task has ended, and each piece has written its sums.
        unsafe { job.add_pieces(width, threads) };
    }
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

/// The methods that take X ask that it and Y fit the matrix, and that `packed` has room.
impl<T: Stored> Job<'_, T> {
    unsafe fn in_place(&self, x: DenseRef<'_, T>, threads: usize) {
        let (parts, layout) = (&self.matrix.parts.list, x.layout());
        pool::run(threads, parts.len(), &|task| {
            let (row_stride, col_stride) = (layout.row_stride(), layout.col_stride());
            let source = Source { first: x.as_ptr(), row_stride, col_stride };
            // SAFETY: our caller checked the shapes, and tasks have disjoint parts of Y.
            unsafe { self.run(&parts[task], 0..layout.cols(), source) };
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
            let (first, mut held) = (packed.at(task * len), None);
            for item in pool::share(items, threads, task) {
                let start = item / parts.len() * pitch;
                let cols = start..width.min(start + pitch);
                // SAFETY: this copy is the task's own, and so is this part of Y.
                unsafe {
                    if held.replace(start) != Some(start) {
                        pack::pack(cpu.level, x, (0..shape.cols(), cols.clone()), (first, pitch));
                    }
                    let source = Source { first, row_stride: pitch, col_stride: 1 };
                    self.run(&parts[item % parts.len()], cols, source);
                }
            }
        });
    }

    /// The threads pack a panel together, and then multiply it.
    unsafe fn on_shared_panels(
        &self,
        x: DenseRef<'_, T>,
        Packing { pitch, .. }: Packing,
        packed: Shared<T>,
        threads: usize,
    ) {
        let Spmm { cpu, shape, parts: Parts { list: parts, .. }, .. } = self.matrix;
        for cols in steps(0..x.layout().cols(), pitch) {
            pool::run(threads, threads, &|task| {
                let block = (share(shape.cols(), threads, task), cols.clone());
                // SAFETY: tasks have disjoint rows of the panel.
                unsafe { pack::pack(cpu.level, x, block, (packed.at(0), pitch)) };
            });
            pool::run(threads, parts.len(), &|task| {
                let source = Source { first: packed.at(0), row_stride: pitch, col_stride: 1 };
                // SAFETY: the panel was just packed, and tasks have disjoint parts of Y.
                unsafe { self.run(&parts[task], cols.clone(), source) };
            });
        }
    }

    /// Adds up the pieces of each split row, in order.
    ///
    /// # Safety
    /// Each piece has written its sums, and no task is running.
    unsafe fn add_pieces(&self, width: usize, threads: usize) {
        let Spmm { cpu, parts: Parts { split, bands, .. }, .. } = self.matrix;
        let (rows, pitch) = (&split.rows, self.piece_pitch);
        let threads = threads.min(1 + 4 * rows.len() * bands * pitch / LANES / MIN_THREAD_WORK);
        pool::run(threads, threads, &|task| {
            let own = pool::share(rows.len(), threads, task);
            let mut place = own.start;
            let stretches = rows[own].chunk_by(|above, row| above + 1 == *row);
            for stretch in stretches.flat_map(|stretch| stretch.chunks(4 * LANES)) {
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
                    finish::store(cpu.level, self.target(), block, (total.as_ptr(), pitch));
                }
                place += stretch.len();
            }
        });
    }
}
