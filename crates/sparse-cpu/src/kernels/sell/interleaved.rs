//! A list whose elements go to several streams in turn, within one allocation so that it can
//! have huge pages.

use std::array::from_fn;
use std::mem::MaybeUninit;

use crate::CpuError;
use crate::runtime::memory::{held, with_huge_pages};

/// A core draws more from memory through four streams than through one.
pub(super) const STREAMS: usize = 4;

pub(super) struct Interleaved<E> {
    /// Each stream has an equal share, and starts with its elements.
    room: Vec<MaybeUninit<E>>,
    len: usize,
}

impl<E: Copy> Interleaved<E> {
    pub fn with_capacity(capacity: usize) -> Result<Self, CpuError> {
        // An odd length keeps the streams out of each other's cache sets.
        let len = STREAMS * (capacity.div_ceil(STREAMS) | 1);
        let mut room = with_huge_pages(len)?;
        room.resize_with(len, MaybeUninit::uninit);
        Ok(Self { room, len: 0 })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn streams(&self) -> [*const [E]; STREAMS] {
        from_fn(|stream| {
            let first = self.room.as_ptr().wrapping_add(stream * self.pitch()).cast();
            std::ptr::slice_from_raw_parts(first, (self.len + STREAMS - 1 - stream) / STREAMS)
        })
    }

    pub fn streams_mut(&mut self) -> [&mut [E]; STREAMS] {
        let (len, pitch) = (self.len, self.pitch());
        let mut shares = self.room.chunks_mut(pitch);
        from_fn(|stream| {
            let share = shares.next().expect("each stream has one");
            // SAFETY: `push` wrote this many of the stream's elements.
            unsafe { share[..(len + STREAMS - 1 - stream) / STREAMS].assume_init_mut() }
        })
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> &E {
        assert!(index < self.len);
        // SAFETY: `push` wrote this element.
        unsafe { self.room[index % STREAMS * self.pitch() + index / STREAMS].assume_init_ref() }
    }

    pub fn held_bytes(&self) -> usize {
        held(&self.room)
    }

    /// Gives back its spare room, if that is worth a copy.
    pub fn trim(&mut self) -> Result<(), CpuError> {
        if self.room.len() - self.len > self.len / 8 { self.move_to(self.len) } else { Ok(()) }
    }

    #[inline(always)]
    pub fn push(&mut self, element: E) -> Result<(), CpuError> {
        if self.len == self.room.len() {
            self.move_to(self.len + self.len / 4 + STREAMS)?;
        }
        let place = self.len % STREAMS * self.pitch() + self.len / STREAMS;
        self.room[place].write(element);
        self.len += 1;
        Ok(())
    }

    fn pitch(&self) -> usize {
        self.room.len() / STREAMS
    }

    #[cold]
    fn move_to(&mut self, capacity: usize) -> Result<(), CpuError> {
        let mut other = Self::with_capacity(capacity)?;
        let (pitch, used) = (other.pitch(), self.len.div_ceil(STREAMS));
        for (to, from) in other.room.chunks_mut(pitch).zip(self.room.chunks(self.pitch())) {
            to[..used].copy_from_slice(&from[..used]);
        }
        self.room = other.room;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_its_elements_as_it_grows() {
        let mut streams = Interleaved::with_capacity(0).unwrap();
        (0..1001).for_each(|element| streams.push(element).unwrap());
        assert!((0..streams.len()).map(|index| *streams.get(index)).eq(0..1001));
    }
}
