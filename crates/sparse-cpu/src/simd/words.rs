//! Vectors of sixteen 32-bit words, and the portable ways to fill one from a bitmap.

use bytemuck::{Pod, cast};
use fearless_simd::prelude::*;
use fearless_simd::u32x16;

use super::Isa;

/// The words of a vector, whatever the instruction set: one register of AVX-512, or four of NEON.
pub(crate) const WORDS: usize = 16;

/// Sixteen words, each of which is a float, an integer, two `bf16` or four bytes.
pub(crate) type Words<S> = u32x16<S>;

/// The operands that [`Isa::dot_bytes`] takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(dead_code, reason = "no architecture has all three")]
pub(crate) enum ByteDot {
    Signed,
    /// The first is unsigned.
    Unsigned,
    /// The first is unsigned, and at most 128.
    Magnitudes,
}

/// The same bits, as a vector. `V` and `bits` have one size.
#[inline(always)]
pub(crate) fn vector<S: Isa, V: SimdBase<S, Array: Pod>>(simd: S, bits: impl Pod) -> V {
    V::load_array(simd, cast(bits))
}

/// The same bits, as an array or a register.
#[inline(always)]
pub(crate) fn bits<S: Isa, B: Pod>(vector: impl SimdBase<S, Array: Pod>) -> B {
    cast(vector.to_array())
}

/// The values of a bitmap's entries, and how many have been read. Moving on is then one addition,
/// where a pointer would need a slower one with a shift.
#[derive(Clone, Copy)]
pub(crate) struct Packed<E> {
    pub first: *const E,
    pub taken: usize,
}

impl<E> Packed<E> {
    #[inline(always)]
    pub fn next(self) -> *const E {
        self.first.wrapping_add(self.taken)
    }
}

/// In a shuffle, a byte that becomes zero.
const NOTHING: u8 = 0x80;

/// For each mask, the shuffle that spreads packed elements of `size` bytes over its set bits. Each
/// takes the last bytes of a place of `room` bytes.
pub(super) const fn spreads<const MASKS: usize, const BYTES: usize>(
    size: usize,
    room: usize,
) -> [[u8; BYTES]; MASKS] {
    let mut table = [[NOTHING; BYTES]; MASKS];
    let mut at = 0;
    while at < MASKS * BYTES {
        let (mask, place, byte) = (at / BYTES, at % BYTES / room, at % BYTES % room);
        if mask >> place & 1 == 1 && byte >= room - size {
            let before = (mask & ((1 << place) - 1)).count_ones() as usize;
            table[mask][at % BYTES] = (before * size + byte + size - room) as u8;
        }
        at += 1;
    }
    table
}

#[repr(align(64))]
pub(super) struct Table<const MASKS: usize, const BYTES: usize>(pub [[u8; BYTES]; MASKS]);

static BYTES: Table<256, 8> = Table(spreads(1, 1));
static HALVES: Table<256, 16> = Table(spreads(2, 2));
static WHOLES: Table<16, 16> = Table(spreads(4, 4));

/// [`Isa::expand`], a lane at a time.
#[inline(always)]
pub(super) unsafe fn expand_by_lanes<E: Pod, const N: usize>(
    values: &mut Packed<E>,
    mask: *const u8,
) -> [E; N] {
    let mut lanes = [E::zeroed(); N];
    for (place, lane) in lanes.iter_mut().enumerate() {
        // SAFETY: our caller vouches for the mask, and for a vector of values from any of them on.
        unsafe {
            let is_set = *mask.add(place / 8) >> (place % 8) & 1;
            *lane = [E::zeroed(), *values.next()][usize::from(is_set)];
            values.taken += usize::from(is_set);
        }
    }
    lanes
}

/// [`Isa::expand`], sixteen bytes at a time, where `shuffled` zeroes the bytes that name [`NOTHING`] or more.
#[inline(always)]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(super) unsafe fn expand_by_shuffles<E: Pod, const N: usize>(
    shuffled: impl Fn([u8; 16], [u8; 16]) -> [u8; 16],
    values: &mut Packed<E>,
    mask: *const u8,
) -> [E; N] {
    let mut lanes = [E::zeroed(); N];
    for (part, bytes) in bytemuck::cast_slice_mut::<E, [u8; 16]>(&mut lanes).iter_mut().enumerate()
    {
        // SAFETY: our caller vouches for the mask, and for a vector of values from any of them on.
        unsafe {
            let mask = |at: usize| usize::from(*mask.add(at));
            let (shuffle, count) = match size_of::<E>() {
                1 => {
                    let (low, high) = (mask(2 * part), mask(2 * part + 1));
                    let skipped = u64::from(low.count_ones()) * 0x0101_0101_0101_0101;
                    let upper = u64::from_ne_bytes(BYTES.0[high]) + skipped;
                    (
                        cast([BYTES.0[low], upper.to_ne_bytes()]),
                        low.count_ones() + high.count_ones(),
                    )
                }
                2 => (HALVES.0[mask(part)], mask(part).count_ones()),
                _ => {
                    let own = mask(part / 2) >> (part % 2 * 4) & 15;
                    (WHOLES.0[own], own.count_ones())
                }
            };
            *bytes = shuffled(*values.next().cast(), shuffle);
            values.taken += count as usize;
        }
    }
    lanes
}
