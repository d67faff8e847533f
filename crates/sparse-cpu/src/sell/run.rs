//! Multiplies one task's slices.

use fearless_simd::prelude::*;

use super::values::Values;
use super::{Gathers, Packed, Slice, Target};
use crate::simd::{Index, LANES, Slot, Stored, Vector, gather, keep_first, prefetch, zeros};
use crate::spmv::VectorOutput;

/// Far enough ahead in the columns to cover the latency of memory.
const SLOTS_AHEAD: usize = 64;

/// # Safety
/// `x` has an element for each column of the matrix, and `packed`'s rows and pieces in `out` exist
/// and belong to this thread.
#[inline(always)]
pub(super) unsafe fn run<T: Stored, S: Simd>(
    simd: S,
    packed: &Packed<T>,
    is_in_memory: bool,
    x: &[T::Accumulator],
    out: VectorOutput<'_, T::Accumulator>,
) {
    // SAFETY: the caller's promise is passed on, and `pack` stored the values that each arm reads.
    unsafe {
        match &packed.values {
            Values::Common(value) => {
                let values = Common(Vector::<T, S>::splat(simd, value.widen()));
                Reader::new(simd, packed, values, x).run(&packed.slices, out);
            }
            Values::Repeated { table, picks } => {
                let values = Picked { table, picks: Stream::new(picks) };
                Reader::new(simd, packed, values, x).run(&packed.slices, out);
            }
            Values::Each(slots) if is_in_memory => {
                let values = Prefetched(Stream::new(slots));
                Reader::new(simd, packed, values, x).run(&packed.slices, out);
            }
            Values::Each(slots) => {
                let values = Stream::new(slots);
                Reader::new(simd, packed, values, x).run(&packed.slices, out);
            }
        }
    }
}

/// The unread part of one of `Packed`'s vectors.
struct Stream<E>(*const E);

impl<E> Stream<E> {
    #[inline(always)]
    fn new(elements: &[E]) -> Self {
        Self(elements.as_ptr())
    }

    /// # Safety
    /// An element must be left, and outlive `'a`.
    #[inline(always)]
    unsafe fn next<'a>(&mut self) -> &'a E {
        // SAFETY: the caller vouches for the element, so its end is in bounds too.
        unsafe {
            let element = &*self.0;
            self.0 = self.0.add(1);
            element
        }
    }
}

/// The source of each slot's values.
trait SlotValues<T: Stored, S: Simd> {
    /// Whether the matrix streams from memory, so that its columns are worth prefetching too.
    const IS_IN_MEMORY: bool = false;

    /// # Safety
    /// A slot must be left.
    unsafe fn next_slot(&mut self, simd: S) -> Vector<T, S>;
}

struct Common<V>(V);

impl<T: Stored, S: Simd> SlotValues<T, S> for Common<Vector<T, S>> {
    #[inline(always)]
    unsafe fn next_slot(&mut self, _: S) -> Vector<T, S> {
        self.0
    }
}

impl<T: Stored, S: Simd> SlotValues<T, S> for Stream<Slot<T>> {
    #[inline(always)]
    unsafe fn next_slot(&mut self, simd: S) -> Vector<T, S> {
        // SAFETY: the caller vouches for the slot.
        T::load(simd, unsafe { &self.next().0 })
    }
}

struct Picked<'a, T: Stored> {
    table: &'a [Slot<T>],
    picks: Stream<u16>,
}

impl<T: Stored, S: Simd> SlotValues<T, S> for Picked<'_, T> {
    #[inline(always)]
    unsafe fn next_slot(&mut self, simd: S) -> Vector<T, S> {
        // SAFETY: the caller vouches for the slot, and `ValuesBuilder` picks only from its table.
        T::load(simd, unsafe { &self.table.get_unchecked(usize::from(*self.picks.next())).0 })
    }
}

/// Values that stream from memory. Within the caches, the prefetch costs more than it gains.
struct Prefetched<T: Stored>(Stream<Slot<T>>);

impl<T: Stored, S: Simd> SlotValues<T, S> for Prefetched<T> {
    const IS_IN_MEMORY: bool = true;

    #[inline(always)]
    unsafe fn next_slot(&mut self, simd: S) -> Vector<T, S> {
        // While it reads one stretch, it fetches the next from four pages in turn. A core draws more
        // from four streams than from one: 6% to 13% more in `cargo xtask bench spmv/large`.
        const PAGE: usize = 4096;
        const STREAMS: usize = 4;
        const LINE: usize = 64;
        prefetch(self.0.0.map_addr(|address| {
            let (stretch, line) = (address / (STREAMS * PAGE), address % (STREAMS * PAGE) / LINE);
            (stretch + 1) * STREAMS * PAGE + line % STREAMS * PAGE + line / STREAMS * LINE
        }));
        // SAFETY: the caller vouches for the slot.
        unsafe { self.0.next_slot(simd) }
    }
}

/// Reads the streams in the order that `pack` wrote them, which is what makes each method safe:
/// every element it takes exists, and every column in them indexes `x`.
struct Reader<T: Stored, S, V> {
    simd: S,
    x: *const T::Accumulator,
    words: Stream<u32>,
    narrow: Stream<[u16; LANES]>,
    wide: Stream<[u32; LANES]>,
    live_lanes: Stream<u8>,
    values: V,
}

impl<T: Stored, S: Simd, V: SlotValues<T, S>> Reader<T, S, V> {
    #[inline(always)]
    fn new(simd: S, packed: &Packed<T>, values: V, x: &[T::Accumulator]) -> Self {
        Self {
            simd,
            x: x.as_ptr(),
            words: Stream::new(&packed.words),
            narrow: Stream::new(&packed.narrow),
            wide: Stream::new(&packed.wide),
            live_lanes: Stream::new(&packed.live_lanes),
            values,
        }
    }

    #[inline(always)]
    unsafe fn run(mut self, slices: &[Slice], out: VectorOutput<'_, T::Accumulator>) {
        let simd = self.simd;
        for slice in slices {
            // SAFETY: see `Reader`. The rows and pieces are the task's own.
            unsafe {
                match *slice {
                    Slice::Diagonals { first_row, runs } => {
                        out.set_adjacent_rows(simd, first_row as usize, self.runs(runs));
                    }
                    Slice::Rows { base_row, gathers } => {
                        let rows = self.narrow.next();
                        let sums = self.gathers(gathers, zeros::<T::Accumulator, S>(simd));
                        out.set_rows(simd, base_row as usize, rows, sums);
                    }
                    Slice::Alone { target, runs, gathers } => {
                        let sums = self.runs(runs);
                        let sum = self.gathers(gathers, sums).reduce_sum();
                        match target {
                            Target::Row(row) => out.set_row(row as usize, sum),
                            Target::Piece(piece) => out.set_piece(piece as usize, sum),
                        }
                    }
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn runs(&mut self, count: u32) -> Vector<T, S> {
        let mut sums = zeros::<T::Accumulator, S>(self.simd);
        for _ in 0..count {
            // SAFETY: see `Reader`. All eight of a run's columns are real.
            unsafe {
                let x = &*self.x.add(*self.words.next() as usize).cast();
                let x = Vector::<T, S>::load_array_ref(self.simd, x);
                sums = self.values.next_slot(self.simd).mul_add(x, sums);
            }
        }
        sums
    }

    #[inline(always)]
    unsafe fn gathers(&mut self, gathers: Gathers, sums: Vector<T, S>) -> Vector<T, S> {
        let Self { simd, x, words, narrow, wide, live_lanes, values } = self;
        // SAFETY: see `Reader`.
        unsafe {
            if gathers.narrow {
                let x = x.add(*words.next() as usize);
                gather_slots(*simd, gathers, narrow, live_lanes, values, x, sums)
            } else {
                gather_slots(*simd, gathers, wide, live_lanes, values, *x, sums)
            }
        }
    }
}

#[inline(always)]
unsafe fn gather_slots<T: Stored, S: Simd, I: Index, V: SlotValues<T, S>>(
    simd: S,
    gathers: Gathers,
    columns: &mut Stream<[I; LANES]>,
    live_lanes: &mut Stream<u8>,
    values: &mut V,
    x: *const T::Accumulator,
    mut sums: Vector<T, S>,
) -> Vector<T, S> {
    // SAFETY: see `Reader`.
    unsafe {
        for _ in 0..gathers.full {
            if V::IS_IN_MEMORY {
                prefetch(columns.0.wrapping_add(SLOTS_AHEAD));
            }
            sums = values.next_slot(simd).mul_add(gather(simd, x, columns.next()), sums);
        }
        for _ in 0..gathers.ragged {
            let x = gather(simd, x, columns.next());
            let x = keep_first::<T::Accumulator, S>(simd, *live_lanes.next(), x);
            sums = values.next_slot(simd).mul_add(x, sums);
        }
    }
    sums
}
