//! Takes words and values from a task's streams.
//!
//! The streams are read in the order that they were written, which is what makes each unsafe method
//! here sound: the element that it takes exists, and every column among the words indexes X.
//! Debug builds check that no read passes the end of a stream, and that a task leaves none unread.

use fearless_simd::prelude::*;

use super::interleaved::STREAMS;
use crate::runtime::memory::CACHE_LINE;
use crate::simd::{Isa, Octet, Slot, Stored, prefetch};

/// The unread part of both streams. Steps pass it by value, so that it stays in registers.
#[derive(Clone, Copy)]
pub(super) struct Reader<V> {
    pub words: Stream<u32>,
    pub values: V,
}

/// The unread part of a list. In a release build it is one pointer, as the loops have no register
/// to spare.
#[derive(Clone, Copy)]
pub(super) struct Stream<E> {
    pub front: *const E,
    #[cfg(debug_assertions)]
    end: *const E,
}

impl<E> Stream<E> {
    pub fn new(list: *const [E]) -> Self {
        Self {
            front: list.cast(),
            #[cfg(debug_assertions)]
            end: list.cast::<E>().wrapping_add(list.len()),
        }
    }

    /// Passes `count` items that each fill whole elements, and returns the place of the first.
    #[inline(always)]
    pub unsafe fn take<I>(&mut self, count: usize) -> *const I {
        const { assert!(size_of::<I>().is_multiple_of(size_of::<E>())) };
        let (first, bytes) = (self.front, count * size_of::<I>());
        #[cfg(debug_assertions)]
        assert!(bytes <= self.end.addr() - first.addr(), "a read passes the end of a stream");
        // SAFETY: the items exist, so their end is in bounds too.
        self.front = unsafe { first.byte_add(bytes) };
        first.cast()
    }

    #[inline(always)]
    pub unsafe fn next<'a, I>(&mut self) -> &'a I {
        const { assert!(align_of::<I>() <= align_of::<E>()) };
        // SAFETY: the item exists.
        unsafe { &*self.take(1) }
    }

    pub fn assert_read(self) {
        #[cfg(debug_assertions)]
        assert!(self.front == self.end, "part of a stream was packed but not read");
    }
}

/// The source of each slot's values.
pub(super) trait SlotValues<T: Stored>: Copy {
    /// Whether the matrix streams from memory, so that its words are worth prefetching too.
    const IS_IN_MEMORY: bool = false;

    unsafe fn next_slot<S: Isa>(&mut self, simd: S) -> Octet<T, S>;

    /// Checks that every slot was read.
    fn finish(self) {}
}

#[derive(Clone, Copy)]
pub(super) struct Common<A>(pub A);

impl<T: Stored> SlotValues<T> for Common<T::Accumulator> {
    #[inline(always)]
    unsafe fn next_slot<S: Isa>(&mut self, simd: S) -> Octet<T, S> {
        Octet::<T, S>::splat(simd, self.0)
    }
}

impl<T: Stored> SlotValues<T> for Stream<Slot<T>> {
    #[inline(always)]
    unsafe fn next_slot<S: Isa>(&mut self, simd: S) -> Octet<T, S> {
        // SAFETY: the slot exists.
        T::load(simd, unsafe { &self.next::<Slot<T>>().0 })
    }

    fn finish(self) {
        self.assert_read();
    }
}

#[derive(Clone, Copy)]
pub(super) struct Widened(pub Stream<Slot<f32>>);

impl<T: Stored> SlotValues<T> for Widened {
    #[inline(always)]
    unsafe fn next_slot<S: Isa>(&mut self, simd: S) -> Octet<T, S> {
        // SAFETY: the slot exists.
        let slot = unsafe { &self.0.next::<Slot<f32>>().0 };
        Octet::<T, S>::from_fn(simd, |lane| slot[lane].into())
    }

    fn finish(self) {
        self.0.assert_read();
    }
}

#[derive(Clone, Copy)]
pub(super) struct Picked<T: Stored> {
    pub table: Stream<Slot<T>>,
    pub picks: Stream<u16>,
}

impl<T: Stored> SlotValues<T> for Picked<T> {
    #[inline(always)]
    unsafe fn next_slot<S: Isa>(&mut self, simd: S) -> Octet<T, S> {
        // SAFETY: the pick exists, and `ValuesBuilder` picks only from its table.
        unsafe {
            let mut table = self.table;
            table.take::<Slot<T>>(usize::from(*self.picks.next::<u16>()));
            table.next_slot(simd)
        }
    }

    fn finish(self) {
        self.picks.assert_read();
    }
}

/// The next slot of each stream, in the order of their turns.
#[derive(Clone, Copy)]
pub(super) struct Interleaved<T: Stored>(pub [Stream<Slot<T>>; STREAMS]);

impl<T: Stored> SlotValues<T> for Interleaved<T> {
    const IS_IN_MEMORY: bool = true;

    #[inline(always)]
    unsafe fn next_slot<S: Isa>(&mut self, simd: S) -> Octet<T, S> {
        let [mut first, second, third, fourth] = self.0;
        // SAFETY: the slot exists, and it is this stream's turn.
        let slot = unsafe { first.next_slot(simd) };
        self.0 = [second, third, fourth, first];
        slot
    }

    fn finish(self) {
        self.0.into_iter().for_each(Stream::assert_read);
    }
}

/// Values that stream from memory. Within the caches, the prefetch costs more than it gains.
#[derive(Clone, Copy)]
pub(super) struct Prefetched<T: Stored>(pub Stream<Slot<T>>);

impl<T: Stored> SlotValues<T> for Prefetched<T> {
    const IS_IN_MEMORY: bool = true;

    #[inline(always)]
    unsafe fn next_slot<S: Isa>(&mut self, simd: S) -> Octet<T, S> {
        // While it reads one stretch, it fetches the next from four pages in turn.
        const PAGE: usize = 4096;
        prefetch(self.0.front.map_addr(|address| {
            let (stretch, line) =
                (address / (STREAMS * PAGE), address % (STREAMS * PAGE) / CACHE_LINE);
            (stretch + 1) * STREAMS * PAGE + line % STREAMS * PAGE + line / STREAMS * CACHE_LINE
        }));
        // SAFETY: the slot exists.
        unsafe { self.0.next_slot(simd) }
    }

    fn finish(self) {
        self.0.assert_read();
    }
}
