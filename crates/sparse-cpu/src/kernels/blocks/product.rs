//! One product: packs panels of X, runs the work list against each, and adds up the split rows.
//!
//! A task is one panel against a group of items, so its block rows share that panel in the
//! second-level cache.

use std::ops::Range;

use num_traits::Zero;
use sparse_format::StreamWords;
use sparse_format::backend::AnyDense;

use super::panels::Panels;
use super::run::{ANY_SIZE, LARGE, MicroKernel, Run, Words};
use super::sheet::{self, Sheet};
use super::work::{ITEMS_PER_THREAD, Item, Split};
use super::{Blocks, GENERAL, geometry, narrow, wide};
use crate::kernels::Prepared;
use crate::runtime::epilogue::Output;
use crate::runtime::memory::Shared;
use crate::runtime::memory::held;
use crate::runtime::partition::{aligned_share, steps};
use crate::runtime::pool::{self, share, threads_for};
use crate::runtime::slots::Visit;
use crate::runtime::widen::widen_at;
use crate::simd::Stored;
use crate::{Kernel, Scratch};

/// The values that all panels visit before moving on, so that only the first reads them from memory.
/// It makes a matrix of 100 MB in `f64` 1.6 times as fast.
const BAND_BYTES: usize = 8 << 20;
/// Starting a task, with its blank sheet, costs a few percent of this many multiply-adds.
const MIN_TASK_STEPS: usize = 64 << 10;

fn partial_len<T>(matrix: &Blocks<T>, panels: Panels) -> usize {
    let sheets = matrix.work.pieces * matrix.size.div_ceil(sheet::ROWS);
    sheets * panels.count.min(panels.per_pass) * sheet::LEN
}

impl<T: Stored> Prepared for Blocks<T> {
    fn bytes(&self) -> usize {
        size_of_val(self.values.as_slice())
            + match self.stream.words() {
                StreamWords::U16(words) => size_of_val(words),
                StreamWords::U32(words) => size_of_val(words),
            }
    }

    fn held_bytes(&self) -> usize {
        let spare = self.values.held_bytes() - size_of_val(self.values.as_slice());
        self.bytes() + spare + held(&self.work.items) + held(&self.work.splits)
    }

    /// The sums of the split rows' pieces, and then the panels.
    fn scratch_bytes(&self, width: usize) -> usize {
        let panels = Panels::new(self, width);
        (partial_len(self, panels) + panels.packed_len())
            .saturating_mul(size_of::<T::Accumulator>())
    }

    unsafe fn multiply(
        &self,
        kernel: Kernel,
        x: AnyDense<'_>,
        out: Output<'_>,
        scratch: &mut Scratch,
    ) {
        let panels = Panels::new(self, x.layout().cols());
        let (partial, packed) = scratch.as_mut_slice().split_at_mut(partial_len(self, panels));
        let (partial, packed) = (Shared(partial.as_mut_ptr()), Shared(packed.as_mut_ptr()));
        let is_general = kernel.name() == GENERAL;
        let passes = panels.count.div_ceil(panels.per_pass);
        for pass in 0..passes {
            let own = share(panels.count, passes, pass);
            let pass = Pass { matrix: self, is_general, panels, own, packed, partial, out };
            // SAFETY: our caller checked the kernel, the operands and the scratch.
            unsafe {
                pass.pack(x);
                pass.compute();
            }
        }
    }

    fn visit_slots(&mut self, visit: Visit<'_>) -> bool {
        let has_slots = self.values.are_from_csr;
        if has_slots {
            visit.stretches(self.values.as_mut_slice());
        }
        has_slots
    }

    fn set_values(&mut self, values: &[u8]) {
        self.values.set(&self.cpu, bytemuck::cast_slice(values));
    }
}

/// Tasks are numbered panel by panel, so a thread mostly computes with the panels that it packed.
fn tasks_per_panel(threads: usize, panels: usize) -> usize {
    if threads > 1 { (threads * ITEMS_PER_THREAD).div_ceil(panels).max(2) } else { 1 }
}

/// The panels that are packed at one time. Its unsafe methods ask what `multiply` does.
struct Pass<'a, T: Stored> {
    matrix: &'a Blocks<T>,
    is_general: bool,
    panels: Panels,
    own: Range<usize>,
    packed: Shared<T::Accumulator>,
    partial: Shared<T::Accumulator>,
    out: Output<'a>,
}

impl<T: Stored> Pass<'_, T> {
    fn columns(&self) -> Range<usize> {
        self.panels.columns(self.own.start).start..self.panels.columns(self.own.end - 1).end
    }

    fn panel(&self, panel: usize) -> *mut T::Accumulator {
        let before = self.panels.columns(panel).start - self.columns().start;
        self.packed.at(before * self.panels.depth)
    }

    fn partial_sums(
        &self,
        piece: usize,
        panel: usize,
        slice: usize,
    ) -> *mut [T::Accumulator; sheet::LEN] {
        let slices = self.matrix.size.div_ceil(sheet::ROWS);
        let place = (piece * self.own.len() + panel - self.own.start) * slices + slice;
        self.partial.at(place * sheet::LEN).cast()
    }

    unsafe fn pack(&self, x: AnyDense<'_>) {
        let (cpu, depth) = (&self.matrix.cpu, self.panels.depth);
        let threads = threads_for(depth * self.columns().len(), cpu.threads());
        let parts = tasks_per_panel(threads, self.own.len()).min(2 * threads);
        pool::run(threads, self.own.len() * parts, &|task| {
            let panel = self.own.start + task / parts;
            let rows = aligned_share(depth, self.panels.lanes, parts, task % parts);
            let cols = self.panels.columns(panel);
            // SAFETY: `scratch_bytes` counts these panels, and `share` parts the tasks' rows of each.
            unsafe {
                if self.panels.is_narrow() {
                    let to = (self.panel(panel).add(rows.start), depth);
                    widen_at(cpu.level, x.transposed(), (cols, rows), to);
                } else {
                    let to = (self.panel(panel).add(rows.start * cols.len()), cols.len());
                    widen_at(cpu.level, x, (rows, cols), to);
                }
            }
        });
    }

    /// # Safety
    /// The panels are packed, too.
    unsafe fn compute(&self) {
        let Blocks { cpu, work, values, shape, .. } = self.matrix;
        let (values, panels) = (values.as_slice(), self.own.len());
        let cost = (values.len() + shape.rows()) * self.columns().len().div_ceil(4);
        let threads = threads_for(cost, cpu.threads());
        let most_groups = threads * (cost / threads / MIN_TASK_STEPS).max(1);
        let bands = if panels > 1 { size_of_val(values).div_ceil(BAND_BYTES) } else { 1 };
        let bands = bands.min(work.items.len() / threads).max(1);
        for band in 0..bands {
            let items = &work.items[share(work.items.len(), bands, band)];
            let groups = tasks_per_panel(threads, panels).min(most_groups).min(items.len());
            pool::run(threads, panels * groups, &|task| {
                let items = &items[share(items.len(), groups, task % groups)];
                // SAFETY: our caller packed the panel, and `share` gives each item one task for it.
                unsafe { self.run(items, self.own.start + task / groups) };
            });
        }
        pool::run(threads, work.splits.len() * panels, &|task| {
            // SAFETY: the pool has ended every piece's task, and gives out each row and panel once.
            unsafe { self.reduce(&work.splits[task / panels], self.own.start + task % panels) };
        });
    }

    fn micro_kernel(&self, panel: usize) -> MicroKernel<T> {
        fn of_size<T: Stored, const B: usize>(cols: usize, lanes: usize) -> MicroKernel<T> {
            if cols <= geometry::MAX_NARROW_WIDTH {
                narrow::kernel::<T, B>(cols)
            } else {
                wide::kernel::<T, B>(cols / lanes)
            }
        }
        let (cols, lanes) = (self.panels.columns(panel).len(), self.panels.lanes);
        // The constant keeps the sized kernels from being compiled for `f64` and `i8`.
        if const { matches!(size_of::<T>(), 2 | 4) } && !self.is_general {
            match self.matrix.size {
                4 => of_size::<T, 4>(cols, lanes),
                8 => of_size::<T, 8>(cols, lanes),
                16 => of_size::<T, 16>(cols, lanes),
                32 | 64 => of_size::<T, LARGE>(cols, lanes),
                size => unreachable!("only the general kernel supports blocks of {size}"),
            }
        } else {
            of_size::<T, ANY_SIZE>(cols, lanes)
        }
    }

    /// The rows of Y in these block rows, a sheet at a time: several block rows, or a slice of one.
    fn sheets(&self, block_rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let (size, last) = (self.matrix.size, self.matrix.shape.rows());
        let end = last.min(block_rows.end * size);
        let stride = (sheet::ROWS / size).max(1) * size;
        steps(block_rows.start * size..end, stride).flat_map(|rows| steps(rows, sheet::ROWS))
    }

    /// # Safety
    /// The panel is packed, and no other thread is running these items against it.
    unsafe fn run(&self, items: &[Item], panel: usize) {
        let Blocks { cpu, size, stream, values, .. } = self.matrix;
        let (size, words, micro_kernel) = (*size, Words(stream.words()), self.micro_kernel(panel));
        let (row_pitch, used) = if self.panels.is_narrow() {
            (1, self.panels.width * sheet::COLUMN_PITCH)
        } else {
            let pitch = sheet::row_pitch(self.panels.lanes);
            (pitch, sheet::ROWS * pitch)
        };
        let (x, first_col) = (self.panel(panel).cast_const(), self.panels.columns(panel).start);
        let mut sums = Sheet([T::Accumulator::zero(); sheet::LEN]);
        for item in items {
            let (mut record, mut first_block) = (item.record, item.first_block);
            for rows in self.sheets(item.block_rows.clone()) {
                sums.0[..used].fill(Zero::zero());
                let within = rows.start % size;
                let height = sheet::ROWS.min(size - within);
                // SAFETY: `record` was just compared with the length.
                while record < words.len() && unsafe { words.at(record) } * size < rows.end {
                    // SAFETY: `WorkList::new` and the step below keep `record` at a row's record,
                    // and `BlockStream::new` gave each a position and a count.
                    let (block_row, count) = unsafe { (words.at(record), words.at(record + 1)) };
                    let blocks = item.piece.as_ref().map_or(0..count, |piece| piece.blocks.clone());
                    let first_row = block_row * size + within;
                    let run = Run {
                        words,
                        first_word: record + 2 + blocks.start,
                        blocks: blocks.len(),
                        size,
                        rows: height,
                        values: values
                            .as_ptr()
                            .wrapping_add((first_block + blocks.start) * size * size + within),
                        x,
                        y: (
                            self.out.at(first_row, first_col),
                            self.out.layout().row_stride().wrapping_mul(self.out.dtype().size()),
                        ),
                        depth: self.panels.depth,
                        sums: sums.0[(first_row - rows.start) * row_pitch..].as_mut_ptr(),
                    };
                    // SAFETY: `Blocks::boxed` checked the values against the pattern that the stream
                    // and the panel's depth come from, and `sheets` leaves room for whole block rows.
                    unsafe { micro_kernel(cpu.level, &run) };
                    if within + height < size {
                        break; // The next sheet is another slice of this block row.
                    }
                    (record, first_block) = (record + 2 + count, first_block + count);
                }
                // SAFETY: `WorkList::new` gave these rows, or this piece's number, to this item
                // alone, and `partial_len` counts a sheet for each piece.
                unsafe {
                    match &item.piece {
                        Some(piece) => {
                            *self.partial_sums(piece.number, panel, within / sheet::ROWS) = sums.0
                        }
                        None => self.store(&sums, rows, panel),
                    }
                }
            }
        }
    }

    /// # Safety
    /// The row's pieces are done, and no other thread is reducing it for this panel.
    unsafe fn reduce(&self, split: &Split, panel: usize) {
        for (slice, rows) in self.sheets(split.block_row..split.block_row + 1).enumerate() {
            let mut sums = Sheet([T::Accumulator::zero(); sheet::LEN]);
            for piece in split.pieces.clone() {
                // SAFETY: our caller saw the piece's task end, and `run` wrote this sheet in it.
                let terms = unsafe { &*self.partial_sums(piece, panel, slice) };
                sums.0.iter_mut().zip(terms).for_each(|(sum, &term)| *sum += term);
            }
            // SAFETY: our caller gave us these rows.
            unsafe { self.store(&sums, rows, panel) };
        }
    }

    /// # Safety
    /// These rows exist, and no other thread is storing them for this panel.
    unsafe fn store(&self, sums: &Sheet<T::Accumulator>, rows: Range<usize>, panel: usize) {
        let cols = self.panels.columns(panel);
        let (level, part) =
            (self.matrix.cpu.level, (rows, cols.start..cols.end.min(self.panels.width)));
        // SAFETY: the padding was just cut off, and our caller vouches for the rows.
        unsafe {
            if self.panels.is_narrow() {
                self.out.store_columns(level, part, (sums.0.as_ptr(), sheet::COLUMN_PITCH));
            } else {
                self.out.store_rows(
                    level,
                    part,
                    (sums.0.as_ptr(), sheet::row_pitch(self.panels.lanes)),
                );
            }
        }
    }
}
