//! A product from a list of entries, each of which adds a row of X to a row of sums.
//!
//! Suits    the transpose of any layout, and a wide X against a layout that was made for vectors.
//! Threads  against a vector, each sums some of the entries in a copy of Y, and the copies are added in
//!          order. Otherwise each owns some rows of Y, and passes over the entries of the others.
//! Numerics sums in the order of the list.

use std::ops::Range;

use fearless_simd::prelude::*;
use sparse_format::backend::AnyDense;
use sparse_format::{Dtype, Shape};

use crate::runtime::entries::{BATCH, Batch, Entries};
use crate::runtime::epilogue::Output;
use crate::runtime::memory::Shared;
use crate::runtime::partition::{MIN_THREAD_COST, aligned_share, steps};
use crate::runtime::pool;
use crate::runtime::widen::widen_at;
use crate::simd::{Index, Isa, Level, MAX_LANES, OCTET, Sum, gather, on_octets};
use crate::{Cpu, Scratch};

/// Up to this width the columns go one at a time.
pub(crate) const MAX_NARROW_WIDTH: usize = 2;
/// The columns of one pass, where an operand has to be staged.
const STAGED_COLUMNS: usize = MAX_LANES;
/// A copy of Y is cleared and added, so it must take at least this many entries for each element.
const MIN_ENTRIES_PER_SUM: usize = 2;
/// Each owner of rows reads every entry, which costs about as much as summing this many columns.
const COLUMNS_PER_OWNER: usize = 2;

pub(crate) struct Scatter<'a> {
    pub cpu: &'a Cpu,
    pub entries: &'a dyn Entries,
    /// That of the matrix as it multiplies.
    pub shape: Shape,
    /// For a product with the matrix itself, the rows that each part reaches, which rise from part
    /// to part. Without it, the product is with the transpose.
    pub rows_of: Option<&'a (dyn Fn(usize) -> Range<usize> + Sync)>,
}

/// How one product uses the scratch.
#[derive(Clone, Copy)]
struct Staging {
    /// The columns of a pass, and how far apart their staged rows are.
    pass: usize,
    pitch: usize,
    /// How many sets of sums there are.
    copies: usize,
    stages_x: bool,
    /// Whether the first set lies in the scratch, and not in Y.
    stages_y: bool,
}

/// Rows of accumulators.
#[derive(Clone, Copy)]
struct Lines<A> {
    first: Shared<A>,
    pitch: usize,
}

impl Scatter<'_> {
    fn threads(&self, width: usize) -> usize {
        let work = (self.entries.count() + self.shape.rows()).saturating_mul(width.div_ceil(OCTET));
        (work / MIN_THREAD_COST).clamp(1, self.cpu.threads())
    }

    fn staging(&self, width: usize, [stages_x, stages_y]: [bool; 2]) -> Staging {
        if width > MAX_NARROW_WIDTH {
            let pass = if stages_x || stages_y { width.min(STAGED_COLUMNS) } else { width };
            let pitch = pass.next_multiple_of(self.cpu.level.lanes_of::<f32>());
            return Staging { pass, pitch, copies: 1, stages_x, stages_y };
        }
        let worth = 1 + self.entries.count() / MIN_ENTRIES_PER_SUM / self.shape.rows().max(1);
        let copies = self.threads(1).min(worth).min(self.entries.parts()).max(1);
        Staging { pass: 1, pitch: 1, copies, stages_x, stages_y }
    }

    fn staging_for(&self, x: AnyDense<'_>, out: &Output<'_>) -> Staging {
        let width = x.layout().cols();
        let stages =
            [(x.dtype(), x.layout()), (out.dtype(), out.layout())].map(|(dtype, layout)| {
                let lines = if width > MAX_NARROW_WIDTH { layout.transposed() } else { layout };
                !(matches!(dtype, Dtype::F32 | Dtype::F64) && lines.has_contiguous_columns())
            });
        self.staging(width, [stages[0], stages[1] || !out.is_plain()])
    }

    /// The accumulators of the staged X, of one set of sums, and of all that are staged.
    fn lens(&self, Staging { pitch, copies, stages_x, stages_y, .. }: Staging) -> [usize; 3] {
        let len = |rows: usize| (rows * pitch).next_multiple_of(MAX_LANES);
        let (x, sums) = (usize::from(stages_x) * len(self.shape.cols()), len(self.shape.rows()));
        [x, sums, x + sums * (copies - usize::from(!stages_y))]
    }

    /// Enough for any operands of up to this width, whose sums take `size` bytes each.
    pub fn scratch_bytes(&self, width: usize, size: usize) -> usize {
        let len = |width| self.lens(self.staging(width, [true; 2]))[2];
        len(1).max(len(width)) * size
    }

    /// Enough for these operands.
    pub fn scratch_bytes_for(&self, x: AnyDense<'_>, out: &Output<'_>) -> usize {
        self.lens(self.staging_for(x, out))[2] * x.dtype().size().max(size_of::<f32>())
    }

    /// # Safety
    /// The operands fit the shape, Y is not empty, and X is a float of the entries' accumulator type
    /// or narrower.
    pub unsafe fn multiply(&self, x: AnyDense<'_>, out: Output<'_>, scratch: &mut Scratch) {
        // SAFETY: our caller vouches for the operands.
        unsafe {
            match x.dtype() {
                Dtype::F64 => self.multiply_in::<f64>(x, out, scratch.as_mut_slice()),
                _ => self.multiply_in::<f32>(x, out, scratch.as_mut_slice()),
            }
        }
    }

    unsafe fn multiply_in<A: Sum>(&self, x: AnyDense<'_>, out: Output<'_>, scratch: &mut [A]) {
        let staging @ Staging { pass, pitch, copies, stages_x, stages_y } =
            self.staging_for(x, &out);
        let [x_len, sums_len, len] = self.lens(staging);
        let scratch = Shared(scratch[..len].as_mut_ptr());
        let (level, rows) = (self.cpu.level, self.shape.rows());
        for cols in steps(0..x.layout().cols(), pass) {
            let threads = self.threads(cols.len());
            let inputs = if stages_x {
                // SAFETY: `lens` left this room at the start of the scratch.
                unsafe { self.stage(x, cols.clone(), Lines { first: scratch, pitch }) }
            } else {
                let first = x
                    .as_ptr()
                    .cast::<A>()
                    .wrapping_add(cols.start.wrapping_mul(x.layout().col_stride()));
                Lines { first: Shared(first.cast_mut()), pitch: x.layout().row_stride() }
            };
            let sums = |copy: usize| match (copy + usize::from(stages_y)).checked_sub(1) {
                Some(staged) => {
                    Lines { first: Shared(scratch.at(x_len + staged * sums_len)), pitch }
                }
                None => Lines {
                    first: Shared(out.at(0, cols.start).cast()),
                    pitch: out.layout().row_stride(),
                },
            };
            let store = |own: Range<usize>| {
                let (from, part) =
                    (sums(0).first.at(own.start * pitch).cast_const(), (own, cols.clone()));
                // SAFETY: our caller vouches for Y, tasks have disjoint rows, and `lens` leaves whole vectors.
                unsafe {
                    match (stages_y, pitch) {
                        (false, _) => {}
                        (true, 1) => out.store_columns(level, part, (from, 0)),
                        (true, _) => out.store_rows(level, part, (from, pitch)),
                    }
                }
            };
            let parts = self.entries.parts();
            if pitch > 1 {
                let most =
                    if self.rows_of.is_some() { parts } else { 1 + cols.len() / COLUMNS_PER_OWNER };
                let owners = threads.min(most).max(1);
                pool::run(owners, owners, &|owner| {
                    let own = self.edge(owner, owners)..self.edge(owner + 1, owners);
                    // SAFETY: owners have disjoint rows of the sums.
                    unsafe { self.sum(0..parts, own.clone(), cols.len(), [inputs, sums(0)]) };
                    store(own);
                });
                continue;
            }
            // SAFETY: each task has its own copy of the sums.
            pool::run(copies, copies, &|copy| unsafe {
                self.sum(pool::share(parts, copies, copy), 0..rows, 1, [inputs, sums(copy)]);
            });
            let threads = pool::threads_for(rows * (copies - usize::from(!stages_y)) * 4, threads);
            pool::run(threads, threads, &|task| {
                let own = aligned_share(rows, MAX_LANES, threads, task);
                for copy in 1..copies {
                    // SAFETY: every copy is complete, and tasks have disjoint rows.
                    let [total, other] = [0, copy].map(|copy| unsafe {
                        std::slice::from_raw_parts_mut(sums(copy).first.at(own.start), own.len())
                    });
                    on_octets!(level, _simd => total.iter_mut().zip(other).for_each(|(total, sum)| *total += *sum));
                }
                if !own.is_empty() {
                    store(own);
                }
            });
        }
    }

    /// The first row of Y that an owner has.
    fn edge(&self, owner: usize, owners: usize) -> usize {
        match self.rows_of {
            Some(rows_of) if (1..owners).contains(&owner) => {
                rows_of(self.entries.parts() * owner / owners).start
            }
            _ => self.shape.rows() * owner / owners,
        }
    }

    /// # Safety
    /// `to` has room for these columns of X, in whole vectors.
    unsafe fn stage<A: Sum>(&self, x: AnyDense<'_>, cols: Range<usize>, to: Lines<A>) -> Lines<A> {
        let (level, rows) = (self.cpu.level, self.shape.cols());
        let threads = pool::threads_for(rows * to.pitch, self.cpu.threads());
        let len = if to.pitch == 1 { rows.next_multiple_of(MAX_LANES) } else { rows };
        pool::run(threads, threads, &|task| {
            let own = aligned_share(len, MAX_LANES, threads, task);
            let place = (to.first.at(own.start * to.pitch), to.pitch);
            // SAFETY: our caller vouches for the room, and tasks have disjoint rows.
            unsafe {
                match to.pitch {
                    1 => widen_at(level, x.transposed(), (cols.clone(), own), place),
                    _ => widen_at(level, x, (own, cols.start..cols.start + to.pitch), place),
                }
            }
        });
        to
    }

    /// Sets these rows of the sums to what these parts give them.
    ///
    /// # Safety
    /// X and the sums have all their rows, each of this width, and no other thread is using `own`.
    unsafe fn sum<A: Sum>(
        &self,
        parts: Range<usize>,
        own: Range<usize>,
        width: usize,
        [x, sums]: [Lines<A>; 2],
    ) {
        // Rows are cleared as late as they can be, so that they are still cached when they are summed.
        let mut cleared = own.start;
        let mut clear_to = |end: usize| {
            let rows = cleared..end.clamp(cleared, own.end);
            cleared = rows.end;
            // SAFETY: our caller vouches for these rows.
            unsafe {
                match sums.pitch == width {
                    true => sums.first.at(rows.start * width).write_bytes(0, rows.len() * width),
                    false => {
                        rows.for_each(|row| sums.first.at(row * sums.pitch).write_bytes(0, width))
                    }
                }
            }
        };
        let mut kept = ([0; BATCH], [0; BATCH], [A::default(); BATCH]);
        for part in parts {
            let reach = self.rows_of.map_or(0..self.shape.rows(), |rows_of| rows_of(part));
            if reach.start >= own.end || reach.end <= own.start {
                continue;
            }
            clear_to(reach.end);
            let is_all_own = own.start <= reach.start && reach.end <= own.end;
            self.entries.list(part, &mut |Batch { rows, columns, values }| {
                let (to, from) =
                    if self.rows_of.is_some() { (rows, columns) } else { (columns, rows) };
                let mut terms = Terms { to, from, values: bytemuck::cast_slice(values) };
                if !is_all_own {
                    terms = terms.within(self.cpu.level, &own, &mut kept);
                }
                // SAFETY: the entries lie within the matrix, and these within `own`.
                unsafe { terms.add(self.cpu.level, width, x, sums) };
            });
        }
        clear_to(own.end);
    }
}

/// A batch, as it multiplies: each entry adds to the sums' row `to` a multiple of X's row `from`.
#[derive(Clone, Copy)]
struct Terms<'a, A> {
    to: &'a [u32],
    from: &'a [u32],
    values: &'a [A],
}

type Kept<A> = ([u32; BATCH], [u32; BATCH], [A; BATCH]);

impl<'a, A: Sum> Terms<'a, A> {
    /// Those that add to these rows.
    fn within(
        self,
        level: Level,
        rows: &Range<usize>,
        (to, from, values): &'a mut Kept<A>,
    ) -> Self {
        let (first, len) = (rows.start as u32, rows.len() as u32);
        let is_own = |row: u32| row.wrapping_sub(first) < len;
        let count = on_octets!(level, _simd => self.to.iter().map(|&row| u32::from(is_own(row))).sum::<u32>());
        if count as usize == self.to.len() {
            return self;
        }
        // Writing every entry and keeping some avoids a branch that cannot be predicted.
        let mut next = 0;
        for ((&row, &source), &value) in
            self.to.iter().zip(self.from).zip(self.values).filter(|_| count > 0)
        {
            (to[next % BATCH], from[next % BATCH], values[next % BATCH]) = (row, source, value);
            next += usize::from(is_own(row));
        }
        Self { to: &to[..next], from: &from[..next], values: &values[..next] }
    }

    /// # Safety
    /// X and the sums have the rows that the entries name, each of this width.
    unsafe fn add(self, level: Level, width: usize, x: Lines<A>, sums: Lines<A>) {
        let mut done = 0;
        // SAFETY: our caller vouches for the rows, and each panel is within their width.
        unsafe {
            if (x.pitch, sums.pitch) == (1, 1) && width == 1 {
                return self.add_to_vector(level, x.first.at(0), sums.first.at(0));
            }
            macro_rules! panels {
                ($($columns:literal)*) => {$(
                    while width - done >= $columns {
                        let [x, sums] = [x, sums].map(|all| Lines { first: Shared(all.first.at(done)), ..all });
                        self.add_to_panel::<$columns>(level, x, sums);
                        done += $columns;
                    }
                )*};
            }
            panels!(32 16 8 4 2 1);
        }
    }

    /// Several entries are read before the first is stored, since a load may wait for the address of
    /// each earlier store.
    #[inline(never)]
    unsafe fn add_to_panel<const N: usize>(self, level: Level, x: Lines<A>, sums: Lines<A>) {
        const GROUP: usize = 4;
        let ((to, last_to), (from, last_from)) = (self.to.as_chunks::<GROUP>(), self.from.as_chunks::<GROUP>());
        let (values, last_values) = self.values.as_chunks::<GROUP>();
        let row = |lines: Lines<A>, row: u32| lines.first.at(row as usize * lines.pitch);
        // SAFETY: our caller vouches for the rows.
        on_octets!(level, simd => unsafe {
            for ((to, from), values) in to.iter().zip(from).zip(values) {
                let to = [row(sums, to[0]), row(sums, to[1]), row(sums, to[2]), row(sums, to[3])];
                for entry in 0..GROUP {
                    add_line::<A, _, N>(simd, values[entry], row(x, from[entry]), to[entry]);
                }
            }
            for ((&to, &from), &value) in last_to.iter().zip(last_from).zip(last_values) {
                add_line::<A, _, N>(simd, value, row(x, from), row(sums, to));
            }
        });
    }

    #[inline(never)]
    unsafe fn add_to_vector(self, level: Level, x: *const A, sums: *mut A) {
        let ((to, last_to), (from, last_from)) = (self.to.as_chunks(), self.from.as_chunks());
        let (values, last_values) = self.values.as_chunks();
        // SAFETY: our caller vouches for the rows.
        on_octets!(level, simd => unsafe {
            for ((to, from), values) in to.iter().zip(from).zip(values) {
                let terms = gather(simd, x, from) * A::Octet::load_array_ref(simd, values);
                for (row, term) in Index::unpack(to).into_iter().zip(terms.to_array()) {
                    *sums.add(row) += term;
                }
            }
            for ((&to, &from), &value) in last_to.iter().zip(last_from).zip(last_values) {
                *sums.add(to as usize) += value * *x.add(from as usize);
            }
        });
    }
}

/// # Safety
/// Both lines have `N` elements.
#[inline(always)]
unsafe fn add_line<A: Sum, S: Isa, const N: usize>(simd: S, value: A, x: *const A, sums: *mut A) {
    // SAFETY: our caller vouches for them.
    unsafe {
        if N < OCTET {
            let (x, mut new) = (*x.cast::<[A; N]>(), *sums.cast::<[A; N]>());
            (0..N).for_each(|col| new[col] += value * x[col]);
            return *sums.cast() = new;
        }
        for first in (0..N).step_by(OCTET) {
            let [x, old] = [A::Octet::load_array(simd, *x.add(first).cast()), A::Octet::load_array(simd, *sums.add(first).cast())];
            *sums.add(first).cast() = (old + x * value).to_array();
        }
    }
}
