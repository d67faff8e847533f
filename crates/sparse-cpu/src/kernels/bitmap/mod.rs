//! `bitmap`: a bit for each position and a value for each entry, expanded as it is read.
//!
//! Suits    about 30% to 90% zeros, where an index for each entry would outweigh a bit for each position.
//! Layout   strips of tiles. A tile is its 256 bits and then its entries, both in the order of its steps.
//! Numerics sums in a fixed order. The zeros between entries meet X only if all of it is finite.

mod pack;

use std::marker::PhantomData;

use sparse_format::backend::{Entry, Packer, Profile};
use sparse_format::{Dtype, Element, Format};

use super::{Variant, entry};
use crate::Cpu;
use crate::cost::{Processor, RateKey, Work};
use crate::runtime::memory::held;
use crate::runtime::strips::{
    self, Arithmetic, Decoded, Dense, STRIP_ROWS, Source, TILE_COLS, by_arithmetic,
};
use crate::simd::{Isa, Packed, Stored};

pub(super) static KERNELS: &[Entry<Variant>] = &[entry(
    "bitmap",
    Format::Bitmap,
    &PACKER,
    work,
    "a bit for each position takes the place of indices",
)
.taking(&[Dtype::F32, Dtype::F16, Dtype::Bf16, Dtype::I8])];

static PACKER: Packer<Cpu> =
    by_arithmetic!(bf16, i8, f32, f16, f16_f32, bf16_f32, i8_f16, i8_bf16, i8_f32 => pack::prepare);

fn work(profile: &Profile<'_>, processor: Processor) -> Work {
    let arithmetic = Arithmetic::of(profile.dtype, profile.input, processor.instruction_set);
    let key = match arithmetic {
        Arithmetic::Floats => RateKey::BitmapFloats,
        Arithmetic::Pairs => RateKey::BitmapPairs,
        Arithmetic::Bytes => RateKey::BitmapBytes,
    };
    let positions = strips::positions(profile.rows, profile.cols);
    let profile = Profile { bytes: profile.nnz * profile.element + positions / 8.0, ..*profile };
    strips::work(key, &profile, positions / arithmetic.depth(), processor)
}

type Mask = [u8; STRIP_ROWS * TILE_COLS / 8];

struct Bitmap<T, D> {
    /// The tiles, whose masks take the room of some `T`s, and then enough zeros to read past them.
    stream: Vec<T>,
    /// Where each strip starts in it, and where the last ends.
    strips: Vec<usize>,
    /// Where each row starts among the values that it is given.
    rows: Vec<u32>,
    strip_len: usize,
    arithmetic: PhantomData<D>,
}

/// The places of a tile's entries.
fn places(mask: Mask) -> impl Iterator<Item = usize> {
    let words: [[u8; 8]; 4] = bytemuck::cast(mask);
    words.into_iter().enumerate().flat_map(|(index, word)| {
        let left = std::iter::successors(Some(u64::from_le_bytes(word)), |left| {
            Some(left & left.wrapping_sub(1))
        });
        left.take_while(|&left| left != 0)
            .map(move |left| 64 * index + left.trailing_zeros() as usize)
    })
}

impl<T: Stored<Accumulator = f32>, D: Dense> Source for Bitmap<T, D> {
    type Weight = T;
    type Dot = D;
    /// The values of a tile, whose mask lies just before them.
    type Cursor = Packed<T>;

    fn bytes(&self) -> usize {
        size_of_val(self.stream.as_slice())
    }

    fn held_bytes(&self) -> usize {
        held(&self.stream) + held(&self.strips) + held(&self.rows)
    }

    fn write_values(&mut self, cpu: &Cpu, values: &[T]) {
        pack::write_values(self, cpu, values);
    }

    #[inline(always)]
    fn start(&self, strip: usize) -> (Packed<T>, usize) {
        (values_of(self.stream[self.strips[strip]..].as_ptr()), self.strip_len)
    }

    #[inline(always)]
    fn address(cursor: Packed<T>) -> *const u8 {
        cursor.next().cast()
    }

    #[inline(always)]
    unsafe fn decode<S: Isa>(simd: S, cursor: &mut Packed<T>, step: usize) -> Decoded<S> {
        // SAFETY: a tile has a mask and then a value for each of its bits, and zeros follow the last.
        let decoded = unsafe {
            let mask = cursor.first.cast::<Mask>().sub(1).cast::<u8>();
            D::expand(simd, cursor, mask.add(step * size_of::<Mask>() / D::STEPS))
        };
        if step == D::STEPS - 1 {
            *cursor = values_of(cursor.next());
        }
        decoded
    }

    unsafe fn visit(
        &self,
        cursor: &mut Packed<T>,
        _: (usize, usize),
        entry: &mut dyn FnMut(usize, usize, f32),
    ) {
        // SAFETY: as above.
        unsafe {
            for (row, col) in places(*cursor.first.cast::<Mask>().sub(1)).map(D::position) {
                entry(row, col, Element::widen(*cursor.next()));
                cursor.taken += 1;
            }
        }
        *cursor = values_of(cursor.next());
    }
}

#[inline(always)]
fn values_of<T>(tile: *const T) -> Packed<T> {
    Packed { first: tile.wrapping_byte_add(size_of::<Mask>()), taken: 0 }
}
