//! One product: packs X a pass at a time, and shares the strips among threads.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use sparse_format::backend::AnyDense;
use sparse_format::{Dtype, Element, Shape};

use super::dot::parts;
use super::geometry::{MAX_PASS_WIDTH, Panels, STRIP_ROWS, TILE_COLS, panel_widths};
use super::input::{self, Exponents, Piece};
use super::{Dot, Source, exact, narrow, rows_of, wide};
use crate::kernels::{Preparation, Prepared};
use crate::runtime::entries::{Entries, Room, Take};
use crate::runtime::epilogue::Output;
use crate::runtime::memory::{CACHE_LINE, Shared, held, zeroed};
use crate::runtime::pool::{self, share};
use crate::simd::{Isa, on_octets, with_isa};
use crate::{Cpu, Kernel, Scratch};

/// The packed X of one pass stays in the last-level cache, and bounds the scratch.
const PASS_BYTES: usize = 8 << 20;
/// A step against a column takes about a cycle, and under 3 µs is not worth handing over.
const MIN_THREAD_STEPS: usize = 10_000;
/// Tasks beyond one a thread let a fast thread help a slow one.
const TASKS_PER_THREAD: usize = 4;
/// The strips that share each slice of a wide X. A narrow X takes more, for longer streams.
pub(super) const MAX_WIDE_STRIPS: usize = 8;
const MAX_NARROW_STRIPS: usize = 32;
/// An X of this size stays in L2 whole, and fewer strips at a time then read the weights more in order.
const CACHED_BYTES: usize = 320 << 10;

/// A vector of sums in memory: the bits of an `i32` or an `f32` for each row of a strip.
pub(super) type Sums = [u32; STRIP_ROWS];

pub(crate) struct Strips<W> {
    cpu: Cpu,
    shape: Shape,
    source: W,
    /// The tiles of all strips.
    tiles: usize,
    /// What each strip's sums start from, if they are integers.
    starts: Vec<Sums>,
    /// Those of the weights, if the arithmetic flushes.
    exponents: Option<Exponents>,
}

/// Some strips against the packed columns of one pass.
pub(super) struct Task<'a, W: Source> {
    pub source: &'a W,
    pub strips: Range<usize>,
    pub panels: Panels,
    /// The tiles in a strip's full width.
    pub depth: usize,
    /// Panel after panel.
    pub x: &'a [<W::Dot as Dot>::Run],
    /// Column after column, `pitch` apart, a vector for each strip.
    pub sums: &'a mut [Sums],
    pub pitch: usize,
}

impl<W: Source> Strips<W> {
    const IS_INTEGER: bool = matches!(<W::Dot as Dot>::Input::DTYPE, Dtype::I8);

    /// `source` has this shape, and arithmetic that was chosen for `cpu`. It is given its values here.
    pub fn boxed(cpu: &Cpu, shape: Shape, source: W, values: &[W::Weight]) -> Preparation {
        let strips = shape.rows().div_ceil(STRIP_ROWS);
        let tiles = (0..strips).map(|strip| source.start(strip).1).sum();
        let starts = zeroed(if Self::IS_INTEGER { strips } else { 0 })?;
        let mut all = Self { cpu: cpu.clone(), shape, source, tiles, starts, exponents: None };
        all.set_values(bytemuck::cast_slice(values));
        Ok(Box::new(all))
    }

    fn depth(&self) -> usize {
        if self.tiles == 0 { 0 } else { self.shape.cols().div_ceil(W::Dot::COLS) }
    }

    fn threads(&self, width: usize) -> usize {
        let steps = self.tiles * W::Dot::STEPS + self.shape.rows() / STRIP_ROWS;
        (steps.saturating_mul(width.saturating_add(1)) / MIN_THREAD_STEPS)
            .clamp(1, self.cpu.threads())
    }

    fn pass_width(&self) -> usize {
        (PASS_BYTES / (self.depth() * size_of::<<W::Dot as Dot>::Run>()).max(1))
            .clamp(16, MAX_PASS_WIDTH)
    }

    fn panels(&self, width: usize) -> Panels {
        fn widths<D: Dot, S: Isa>(_: S) -> [usize; 2] {
            panel_widths(S::REGISTER_BYTES, parts::<D, S>())
        }
        Panels::new(width, with_isa!(self.cpu.level, simd => widths::<W::Dot, _>(simd)))
    }

    /// The bytes of the packed X, and the vectors of each thread's sums.
    fn workspace(&self, width: usize) -> (usize, usize) {
        let width = self.panels(width.min(self.pass_width())).width;
        let x =
            (width * self.depth() * size_of::<<W::Dot as Dot>::Run>()).next_multiple_of(CACHE_LINE);
        (x, ((MAX_WIDE_STRIPS + 1) * width).max((MAX_NARROW_STRIPS + 1) * width.min(4)))
    }

    /// Returns whether the fast kernels give the right result for these columns.
    fn pack(
        &self,
        x: AnyDense<'_>,
        first_col: usize,
        panels: Panels,
        packed: &mut [<W::Dot as Dot>::Run],
    ) -> bool {
        let (level, depth) = (self.cpu.level, self.depth());
        let threads = pool::threads_for(packed.len() * W::Dot::COLS, self.cpu.threads());
        let (packed, is_plain) = (Shared(packed.as_mut_ptr()), AtomicBool::new(true));
        pool::run(threads, threads, &|task| {
            let tiles = share(depth, threads, task);
            for (first, width) in panels.iter() {
                // SAFETY: `packed` has these panels, and `share` parts the tasks' tiles of each.
                let runs = unsafe {
                    std::slice::from_raw_parts_mut(
                        packed.at(first * depth + tiles.start * width),
                        tiles.len() * width,
                    )
                };
                let cols = first_col + first..first_col + first + width;
                input::pack::<W::Dot>(level, x, Piece { cols, first_tile: tiles.start, runs });
                if !Self::IS_INTEGER {
                    let own =
                        Exponents::of::<<W::Dot as Dot>::Input>(level, bytemuck::cast_slice(runs));
                    if !own.are_finite() || self.exponents.is_some_and(|a| !a.stay_normal_with(own))
                    {
                        is_plain.store(false, Relaxed);
                    }
                }
            }
        });
        is_plain.into_inner()
    }

    /// # Safety
    /// Y has the task's strips and these columns, and no other thread is storing them.
    unsafe fn store(&self, out: &Output<'_>, task: Task<'_, W>, cols: Range<usize>) {
        let (level, part) = (self.cpu.level, (rows_of(task.strips, self.shape.rows()), cols));
        let (sums, pitch) = (task.sums.as_flattened_mut(), task.pitch * STRIP_ROWS);
        if out.dtype() == Dtype::I32 {
            // SAFETY: our caller vouches for the part.
            return unsafe { out.store_integers(part, sums, pitch) };
        }
        if Self::IS_INTEGER {
            on_octets!(level, _simd => sums.iter_mut().for_each(|sum| *sum = (*sum as i32 as f32).to_bits()));
        }
        // SAFETY: likewise, and a strip is a whole number of any level's vectors.
        unsafe { out.store_columns(level, part, (sums.as_ptr().cast::<f32>(), pitch)) }
    }
}

impl<W: Source> Entries for Strips<W> {
    fn count(&self) -> usize {
        self.tiles * STRIP_ROWS * TILE_COLS
    }

    fn parts(&self) -> usize {
        self.shape.rows().div_ceil(STRIP_ROWS)
    }

    fn list(&self, strip: usize, take: Take<'_>) {
        let ((mut cursor, len), mut room) = (self.source.start(strip), Room::new());
        let mut batcher = room.batcher(take);
        for passed in 0..len {
            // SAFETY: the loop keeps to the strip's tiles.
            unsafe {
                let (top, left) = (strip * STRIP_ROWS, W::index(cursor, passed) * W::Dot::COLS);
                self.source.visit(&mut cursor, (top, left), &mut |row, col, weight| {
                    if top + row < self.shape.rows() && left + col < self.shape.cols() {
                        batcher.push(top + row, left + col, weight);
                    }
                });
            }
        }
    }
}

impl<W: Source> Prepared for Strips<W> {
    fn bytes(&self) -> usize {
        self.source.bytes() + size_of_val(self.starts.as_slice())
    }

    fn held_bytes(&self) -> usize {
        self.source.held_bytes() + held(&self.starts)
    }

    fn scratch_bytes(&self, width: usize) -> usize {
        let (x, sums) = self.workspace(width);
        x + self.threads(width) * sums * size_of::<Sums>()
    }

    unsafe fn multiply(&self, _: Kernel, x: AnyDense<'_>, out: Output<'_>, scratch: &mut Scratch) {
        let (level, width, depth) = (self.cpu.level, x.layout().cols(), self.depth());
        let ((x_bytes, own_len), threads) = (self.workspace(width), self.threads(width));
        let (packed, workspaces) =
            scratch.as_mut_slice::<u8>()[..self.scratch_bytes(width)].split_at_mut(x_bytes);
        let (strips, passes) =
            (self.shape.rows().div_ceil(STRIP_ROWS), width.div_ceil(self.pass_width()));
        for cols in (0..passes).map(|pass| share(width, passes, pass)) {
            let panels = self.panels(cols.len());
            let packed = &mut bytemuck::cast_slice_mut(packed)[..panels.width * depth];
            let sum = match self.pack(x, cols.start, panels, packed) {
                false => exact::sum,
                true if panels.is_narrow() => narrow::sum,
                true => wide::sum,
            };
            let each = strips.div_ceil(threads * TASKS_PER_THREAD);
            let each = match panels.is_narrow() {
                true => each.next_multiple_of(narrow::MAX_STREAMS).min(MAX_NARROW_STRIPS),
                false if size_of_val(packed) <= CACHED_BYTES => each.min(2),
                false => each.min(MAX_WIDE_STRIPS),
            };
            // An odd pitch spreads a panel's sums over the cache's sets.
            let (x, pitch, claimed) = (&*packed, each | 1, AtomicUsize::new(0));
            pool::for_each(
                threads,
                bytemuck::cast_slice_mut(workspaces).chunks_exact_mut(own_len),
                |sums| {
                    while let first = claimed.fetch_add(each, Relaxed)
                        && first < strips
                    {
                        let (strips, sums) =
                            (first..strips.min(first + each), &mut sums[..pitch * panels.width]);
                        for column in sums.chunks_exact_mut(pitch) {
                            match self.starts.get(strips.clone()) {
                                Some(starts) => column[..starts.len()].copy_from_slice(starts),
                                None => column.fill(Sums::default()),
                            }
                        }
                        let mut task =
                            Task { source: &self.source, strips, panels, depth, x, sums, pitch };
                        // SAFETY: X was packed for this source, whose arithmetic suits the level. Our caller
                        // checked Y, and each strip is claimed once.
                        unsafe {
                            sum(level, &mut task);
                            self.store(&out, task, cols.clone());
                        }
                    }
                },
            );
        }
    }

    fn set_values(&mut self, values: &[u8]) {
        let (level, values, threads) =
            (self.cpu.level, bytemuck::cast_slice(values), self.threads(1));
        self.source.write_values(&self.cpu, values);
        self.exponents = W::Dot::FLUSHES.then(|| Exponents::of(level, values));
        if const { Self::IS_INTEGER } {
            pool::for_each(threads, self.starts.iter_mut().enumerate(), |(strip, start)| {
                // SAFETY: the source has this strip, and its arithmetic suits the level.
                *start = unsafe { narrow::times_zero(level, &self.source, strip) }
                    .map(u32::wrapping_neg);
            });
        }
    }
}
