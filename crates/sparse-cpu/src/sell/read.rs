//! Takes words and values from a task's streams.
//!
//! The streams are read in the order that they were written, which is what makes each unsafe method
//! here sound: the element that it takes exists, and every column among the words indexes X.

use fearless_simd::prelude::*;

use super::dealt::STREAMS;
use crate::simd::{Slot, Stored, Vector, prefetch};

/// The unread part of both streams. Steps pass it by value, so that it stays in registers.
#[derive(Clone, Copy)]
pub(super) struct Reader<V> {
    pub words: Words,
    pub values: V,
}

#[derive(Clone, Copy)]
pub(super) struct Words(pub *const u32);

impl Words {
    pub fn new(words: &[u32]) -> Self {
        Self(words.as_ptr())
    }

    /// `E` fills whole words, and needs no more than their alignment.
    #[inline(always)]
    pub unsafe fn next<'a, E: bytemuck::Pod>(&mut self) -> &'a E {
        const { assert!(size_of::<E>().is_multiple_of(4) && align_of::<E>() <= 4) };
        // SAFETY: the element exists, so its end is in bounds too.
        unsafe {
            let element = &*self.0.cast();
            self.0 = self.0.byte_add(size_of::<E>());
            element
        }
    }
}

/// The source of each slot's values.
pub(super) trait SlotValues<T: Stored>: Copy {
    /// Whether the matrix streams from memory, so that its words are worth prefetching too.
    const IS_IN_MEMORY: bool = false;

    unsafe fn next_slot<S: Simd>(&mut self, simd: S) -> Vector<T, S>;
}

#[inline(always)]
unsafe fn advance<'a, E>(stream: &mut *const E) -> &'a E {
    // SAFETY: the element exists, so its end is in bounds too.
    unsafe { &*std::mem::replace(stream, stream.add(1)) }
}

#[derive(Clone, Copy)]
pub(super) struct Common<A>(pub A);

impl<T: Stored> SlotValues<T> for Common<T::Accumulator> {
    #[inline(always)]
    unsafe fn next_slot<S: Simd>(&mut self, simd: S) -> Vector<T, S> {
        Vector::<T, S>::splat(simd, self.0)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Each<T: Stored>(pub *const Slot<T>);

impl<T: Stored> SlotValues<T> for Each<T> {
    #[inline(always)]
    unsafe fn next_slot<S: Simd>(&mut self, simd: S) -> Vector<T, S> {
        // SAFETY: the slot exists.
        T::load(simd, unsafe { &advance(&mut self.0).0 })
    }
}

#[derive(Clone, Copy)]
pub(super) struct Widened(pub *const Slot<f32>);

impl<T: Stored> SlotValues<T> for Widened {
    #[inline(always)]
    unsafe fn next_slot<S: Simd>(&mut self, simd: S) -> Vector<T, S> {
        // SAFETY: the slot exists.
        let slot = unsafe { &advance(&mut self.0).0 };
        Vector::<T, S>::from_fn(simd, |lane| slot[lane].into())
    }
}

#[derive(Clone, Copy)]
pub(super) struct Picked<T: Stored> {
    table: *const Slot<T>,
    picks: *const u16,
}

impl<T: Stored> Picked<T> {
    pub fn new(table: &[Slot<T>], picks: &[u16]) -> Self {
        Self { table: table.as_ptr(), picks: picks.as_ptr() }
    }
}

impl<T: Stored> SlotValues<T> for Picked<T> {
    #[inline(always)]
    unsafe fn next_slot<S: Simd>(&mut self, simd: S) -> Vector<T, S> {
        // SAFETY: the pick exists, and `ValuesBuilder` picks only from its table.
        T::load(simd, unsafe { &(*self.table.add(usize::from(*advance(&mut self.picks)))).0 })
    }
}

/// The next slot of each stream, in the order of their turns.
#[derive(Clone, Copy)]
pub(super) struct Dealt<T: Stored>(pub [Each<T>; STREAMS]);

impl<T: Stored> SlotValues<T> for Dealt<T> {
    const IS_IN_MEMORY: bool = true;

    #[inline(always)]
    unsafe fn next_slot<S: Simd>(&mut self, simd: S) -> Vector<T, S> {
        let [mut first, second, third, fourth] = self.0;
        // SAFETY: the slot exists, and it is this stream's turn.
        let slot = unsafe { first.next_slot(simd) };
        self.0 = [second, third, fourth, first];
        slot
    }
}

/// Values that stream from memory. Within the caches, the prefetch costs more than it gains.
#[derive(Clone, Copy)]
pub(super) struct Prefetched<T: Stored>(pub Each<T>);

impl<T: Stored> SlotValues<T> for Prefetched<T> {
    const IS_IN_MEMORY: bool = true;

    #[inline(always)]
    unsafe fn next_slot<S: Simd>(&mut self, simd: S) -> Vector<T, S> {
        // While it reads one stretch, it fetches the next from four pages in turn.
        const PAGE: usize = 4096;
        const LINE: usize = 64;
        prefetch(self.0.0.map_addr(|address| {
            let (stretch, line) = (address / (STREAMS * PAGE), address % (STREAMS * PAGE) / LINE);
            (stretch + 1) * STREAMS * PAGE + line % STREAMS * PAGE + line / STREAMS * LINE
        }));
        // SAFETY: the slot exists.
        unsafe { self.0.next_slot(simd) }
    }
}
