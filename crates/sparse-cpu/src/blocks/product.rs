//! One product: packs panels of X, runs the work list against each, and adds up the split rows.
//!
//! A task is one panel against a group of items, so its block rows share that panel in the
//! second-level cache. A wide panel is `[N24 | K N]`, or one or two vectors narrower.

use std::ops::Range;

use num_traits::Zero;
use sparse_format::Product;
use tile_layout::DenseRef;

use super::operand::widen;
use super::run::{ANY_SIZE, MicroKernel, Run, Words};
use super::sheet::{self, Sheet};
use super::work::{ITEMS_PER_THREAD, Item, Split};
use super::{Blocks, Shared, narrow, share, threads_for, wide};
use crate::output::Output;
use crate::simd::{LANES, Stored, prefetch};
use crate::{Kernel, pool};

/// The panels packed at once stay in the last-level cache, and bound the scratch.
const PASS_BYTES: usize = 8 << 20;
const MAX_PASS_PANELS: usize = 16;

/// How the columns of X are cut into panels.
#[derive(Clone, Copy)]
struct Panels {
    width: usize,
    /// The rows of each: those of X, and then zeros.
    depth: usize,
    max_vectors: usize,
    count: usize,
    per_pass: usize,
}

impl Panels {
    fn new<T: Stored>(matrix: &Blocks<T>, width: usize) -> Self {
        let grid_cols =
            if matrix.stream.block_count() == 0 { 0 } else { matrix.stream.grid().cols() };
        let depth = (grid_cols * matrix.size).next_multiple_of(LANES);
        let max_vectors = wide::max_vectors::<T>(matrix.cpu.level).min(3usize);
        let bytes = depth * max_vectors * size_of::<[T::Accumulator; LANES]>();
        let per_pass = ((PASS_BYTES >> 10) * 1024 / bytes.max(1)).clamp(1, MAX_PASS_PANELS);
        Self { width, depth, max_vectors, count: width.div_ceil(max_vectors * LANES), per_pass }
    }

    fn is_narrow(self) -> bool {
        self.width <= narrow::MAX_WIDTH
    }

    /// The columns of a panel, with its padding. Widths are kept even, as the widest run fastest.
    fn columns(self, panel: usize) -> Range<usize> {
        if self.is_narrow() {
            return 0..self.width;
        }
        let vectors = share(self.width.div_ceil(LANES), self.count, panel);
        vectors.start * LANES..vectors.end * LANES
    }

    fn packed_len(self) -> usize {
        let padded = if self.is_narrow() {
            self.width
        } else {
            self.width.saturating_add(LANES - 1) / LANES * LANES
        };
        self.depth * padded.min(self.per_pass * self.max_vectors * LANES)
    }
}

/// The elements of scratch needed: the sums of the split rows' pieces, and then the panels.
pub(super) fn scratch_len<T: Stored>(matrix: &Blocks<T>, width: usize) -> usize {
    let panels = Panels::new(matrix, width);
    partial_len(matrix, panels) + panels.packed_len()
}

fn partial_len<T>(matrix: &Blocks<T>, panels: Panels) -> usize {
    let sheets = matrix.work.pieces * matrix.size.div_ceil(sheet::ROWS);
    sheets * panels.count.min(panels.per_pass) * sheet::LEN
}

/// # Safety
/// `kernel` supports the matrix, the operands fit it, Y is not empty, and the scratch is long enough.
pub(super) unsafe fn multiply<T: Stored>(
    matrix: &Blocks<T>,
    kernel: Kernel,
    mut product: Product<'_, T>,
    scratch: &mut [T::Accumulator],
) {
    let (x, panels) = (product.x(), Panels::new(matrix, product.width()));
    let (partial, packed) = scratch.split_at_mut(partial_len(matrix, panels));
    let (partial, packed) = (Shared(partial.as_mut_ptr()), Shared(packed.as_mut_ptr()));
    let y = Shared(product.y_mut().as_mut_ptr());
    let out = Output::new(&mut product);
    let passes = panels.count.div_ceil(panels.per_pass);
    for pass in 0..passes {
        let own = share(panels.count, passes, pass);
        let pass = Pass { matrix, kernel, panels, own, packed, partial, y, out: &out };
        // SAFETY: our caller checked the operands and the scratch.
        unsafe {
            pass.pack(x);
            pass.compute();
        }
    }
}

/// The panels that are packed at one time. Its unsafe methods ask what `multiply` does.
struct Pass<'a, T: Stored> {
    matrix: &'a Blocks<T>,
    kernel: Kernel,
    panels: Panels,
    own: Range<usize>,
    packed: Shared<T::Accumulator>,
    partial: Shared<T::Accumulator>,
    y: Shared<T>,
    out: &'a Output<'a, T>,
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

    unsafe fn pack(&self, x: DenseRef<'_, T>) {
        let (cpu, depth) = (&self.matrix.cpu, self.panels.depth);
        let threads = threads_for(cpu, depth * self.columns().len());
        // Follows X's contiguous axis: across all panels for a few rows, or down each panel.
        let stretch = if x.layout().col_stride() == 1 { 16usize } else { depth.max(1) };
        let tasks = if threads > 1 { threads * 2usize } else { 1 };
        pool::run(threads, tasks, &|task| {
            let vectors = share(depth / LANES, tasks, task);
            let rows = vectors.start * LANES..vectors.end * LANES;
            if self.panels.is_narrow() {
                let to = (self.packed.at(rows.start), depth);
                // SAFETY: the scratch holds the panel, and tasks have disjoint rows of it.
                return unsafe { widen(cpu.level, x.transposed(), (self.columns(), rows), to) };
            }
            for row in rows.clone().step_by(stretch) {
                for panel in self.own.clone() {
                    let cols = self.panels.columns(panel);
                    let to = (self.panel(panel).wrapping_add(row * cols.len()), cols.len());
                    // SAFETY: the scratch holds the panels, and tasks have disjoint rows of them.
                    unsafe { widen(cpu.level, x, (row..rows.end.min(row + stretch), cols), to) };
                }
            }
        });
    }

    /// # Safety
    /// The panels are packed, too.
    unsafe fn compute(&self) {
        let Blocks { cpu, work, values, shape, .. } = self.matrix;
        let (values, panels) = (values.as_slice(), self.own.len());
        let threads =
            threads_for(cpu, (values.len() + shape.rows()) * self.columns().len().div_ceil(4));
        let for_balance =
            if threads > 1 { (threads * ITEMS_PER_THREAD).div_ceil(panels) } else { 1 };
        let for_cache = size_of_val(values).div_ceil(2048usize << 10);
        let groups = for_balance.max(for_cache).next_multiple_of(threads).min(work.items.len());
        pool::run(threads, groups * panels, &|task| {
            let items = &work.items[share(work.items.len(), groups, task / panels)];
            // SAFETY: each pair of an item and a panel belongs to one task.
            unsafe { self.run(items, self.own.start + task % panels) };
        });
        pool::run(threads, work.splits.len() * panels, &|task| {
            // SAFETY: every piece is done, and each pair of a row and a panel belongs to one task.
            unsafe { self.reduce(&work.splits[task / panels], self.own.start + task % panels) };
        });
    }

    fn micro_kernel(&self, panel: usize) -> MicroKernel<T> {
        fn of_size<T: Stored, const B: usize>(cols: usize) -> MicroKernel<T> {
            if cols <= narrow::MAX_WIDTH {
                narrow::kernel::<T, B>(cols)
            } else {
                wide::kernel::<T, B>(cols / LANES)
            }
        }
        let cols = self.panels.columns(panel).len();
        // The constant keeps the sized kernels from being compiled for `f64`.
        if const { size_of::<T>() <= 4 } && !self.kernel.any_block {
            match self.matrix.size {
                4 => of_size::<T, 4>(cols),
                8 => of_size::<T, 8>(cols),
                16 => of_size::<T, 16>(cols),
                32 => of_size::<T, 32>(cols),
                64 => of_size::<T, 64>(cols),
                size => unreachable!("only the general kernel supports blocks of {size}"),
            }
        } else {
            of_size::<T, ANY_SIZE>(cols)
        }
    }

    /// The rows of Y in these block rows, a sheet at a time: several block rows, or a slice of one.
    fn sheets(&self, block_rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let (size, last) = (self.matrix.size, self.matrix.shape.rows());
        let end = last.min(block_rows.end * size);
        let stride = ((sheet::ROWS) / size).max(1) * size;
        (block_rows.start * size..end).step_by(stride).flat_map(move |start| {
            let end = end.min(start + stride);
            (start..end).step_by(sheet::ROWS).map(move |row| row..end.min(row + sheet::ROWS))
        })
    }

    /// # Safety
    /// The panel is packed, and no other thread is running these items against it.
    unsafe fn run(&self, items: &[Item], panel: usize) {
        let Blocks { cpu, size, stream, values, .. } = self.matrix;
        let (size, words, micro_kernel) = (*size, Words(stream.words()), self.micro_kernel(panel));
        let (row_pitch, used) = match self.panels.is_narrow() {
            true => (1, self.panels.width * sheet::COLUMN_PITCH),
            false => (sheet::ROW_PITCH, sheet::LEN),
        };
        let x = self.panel(panel).cast_const();
        let mut sums = Sheet([T::Accumulator::zero(); sheet::LEN]);
        for item in items {
            let (mut record, mut first_block) = (item.record, item.first_block);
            for rows in self.sheets(item.block_rows.clone()) {
                sums.0[..used
                    .min(rows.len().next_multiple_of(LANES) * sheet::ROW_PITCH)
                    .max(if row_pitch == 1 { used } else { 0 })]
                    .fill(Zero::zero());
                self.prefetch_output(rows.clone(), panel);
                let within = rows.start % size;
                let height = sheet::ROWS.min(size - within);
                // SAFETY: `record` steps from one row's record to the next, or to the stream's end.
                while record < words.len() && unsafe { words.at(record) } * size < rows.end {
                    // SAFETY: a record holds a position and a count.
                    let (block_row, count) = unsafe { (words.at(record), words.at(record + 1)) };
                    let blocks = item.piece.as_ref().map_or(0..count, |piece| piece.blocks.clone());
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
                        depth: self.panels.depth,
                        sums: sums.0[(block_row * size + within - rows.start) * row_pitch..]
                            .as_mut_ptr(),
                    };
                    // SAFETY: `Bsr::new` checked the pattern that the stream, the values and the
                    // panel's depth come from, and `sheets` leaves room for whole block rows.
                    unsafe { micro_kernel(cpu.level, &run) };
                    if within + height < size {
                        break; // The next sheet is another slice of this block row.
                    }
                    (record, first_block) = (record + 2 + count, first_block + count);
                }
                // SAFETY: the item's rows, or its piece's place in the scratch, are this task's.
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

    /// A panel's part of Y is short runs far apart, which the hardware does not foresee.
    fn prefetch_output(&self, rows: Range<usize>, panel: usize) {
        let (layout, cols) = (self.out.layout(), self.panels.columns(panel));
        let (lines, run, stride) = match (layout.row_stride(), layout.col_stride()) {
            _ if self.panels.is_narrow() => return,
            (stride, 1) => (rows, cols, stride),
            (1, stride) => (cols, rows, stride),
            _ => return,
        };
        for line in lines {
            let first = self.y.at(line.wrapping_mul(stride));
            run.clone()
                .step_by(64 / size_of::<T>())
                .for_each(|place| prefetch(first.wrapping_add(place)));
            prefetch(first.wrapping_add(run.end - 1));
        }
    }

    /// # Safety
    /// The row's pieces are done, and no other thread is reducing it for this panel.
    unsafe fn reduce(&self, split: &Split, panel: usize) {
        for (slice, rows) in self.sheets(split.block_row..split.block_row + 1).enumerate() {
            let mut sums = Sheet([T::Accumulator::zero(); sheet::LEN]);
            for piece in split.pieces.clone() {
                // SAFETY: the piece's task wrote this sheet, and has ended.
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
        let cols = cols.start..cols.end.min(self.panels.width);
        // SAFETY: the padding was just cut off, and our caller vouches for the rows.
        unsafe { sheet::store(self.matrix.cpu.level, self.out, &sums.0, (rows, cols)) };
    }
}
