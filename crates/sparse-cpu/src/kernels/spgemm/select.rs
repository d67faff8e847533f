//! Chooses the largest values of a row.
//!
//! Keys of 32 bits rule most values out, in vectors and with no branch on any one of them. Only where
//! keys tie for the last place are the values themselves compared.

use std::cmp::Reverse;

use fearless_simd::i32x8;
use fearless_simd::prelude::*;
use sparse_format::Real;

use super::Result;
use super::sort::{MAX_RANKED, SLACK, count_less};
use crate::runtime::memory::{extend, zeroed};
use crate::simd::{Isa, OCTET};

/// An integer in the order of the values. Every NaN is the greatest, and both zeros are equal.
#[inline(always)]
pub(super) fn exact_key<T: Real>(value: T) -> i64 {
    let value = value.to_f64() + 0.0;
    let bits = value.to_bits() as i64;
    if value.is_nan() { i64::MAX } else { bits ^ ((bits >> 63) as u64 >> 1) as i64 }
}

/// Its upper half, which never falls as the value rises, and is never the least integer.
#[inline(always)]
fn rough_key<T: Real>(value: T) -> i32 {
    (exact_key(value) >> 32) as i32
}

pub(super) struct Selector {
    wanted: usize,
    least: i32,
    keys: Vec<i32>,
    /// The place in the row of each key that is still in the running.
    places: Vec<i32>,
    spare: Vec<i32>,
    tied: Vec<(Reverse<i64>, u32, i32)>,
}

impl Selector {
    /// For the `wanted` best, at least one, of rows of up to `cols` values. It may leave out any below `least`.
    pub fn new<T: Real>(cols: usize, wanted: usize, least: Option<T>) -> Result<Self> {
        let (least, room) = (least.map_or(i32::MIN + 1, rough_key), || zeroed(cols + SLACK));
        Ok(Self { wanted, least, keys: room()?, places: room()?, spare: room()?, tied: Vec::new() })
    }

    /// The places of the best values, in rising order. Of equal ones, that with the lesser column is the better.
    #[inline(always)]
    pub fn choose<S: Isa, T: Real>(
        &mut self,
        simd: S,
        columns: &[u32],
        values: &[T],
    ) -> Result<&[i32]> {
        let (mut len, wanted) = (values.len(), self.wanted);
        for (place, ((key, own), &value)) in
            self.keys.iter_mut().zip(&mut self.places).zip(values).enumerate()
        {
            (*key, *own) = (rough_key(value), place as i32);
        }
        self.keys[len..len + SLACK].fill(i32::MIN);

        // The row is dealt into groups. As many values reach the `wanted`th of the groups' maxima.
        let groups = (wanted + wanted / 2).next_multiple_of(SLACK);
        if len > 2 * groups {
            let all = self.keys[..len.next_multiple_of(OCTET)].as_chunks::<OCTET>().0;
            for (first, maxima) in
                self.spare[..groups].as_chunks_mut::<OCTET>().0.iter_mut().enumerate()
            {
                let mut most = i32x8::splat(simd, i32::MIN);
                for keys in all[first..].iter().step_by(groups / OCTET) {
                    most = most.max(i32x8::load_array_ref(simd, keys));
                }
                *maxima = most.to_array();
            }
            let floor = nth_largest(simd, &mut self.spare, groups, wanted);
            len = self.keep(simd, len, floor);
        }
        let mut floor = i32::MIN;
        if len > wanted {
            self.spare[..len].copy_from_slice(&self.keys[..len]);
            floor = nth_largest(simd, &mut self.spare, len, wanted);
        }
        len = self.keep(simd, len, floor);

        if len > wanted {
            let exact = |&place: &i32| {
                (Reverse(exact_key(values[place as usize])), columns[place as usize], place)
            };
            self.tied.clear();
            extend(&mut self.tied, self.places[..len].iter().map(exact))?;
            self.tied.select_nth_unstable(wanted - 1);
            self.places
                .iter_mut()
                .zip(&self.tied[..wanted])
                .for_each(|(place, best)| *place = best.2);
            self.places[..wanted].sort_unstable();
        }
        Ok(&self.places[..len.min(wanted)])
    }

    /// Drops the keys below `floor`, and says how many are left. The least integer follows them.
    #[inline(always)]
    fn keep<S: Isa>(&mut self, simd: S, len: usize, floor: i32) -> usize {
        let (floor, mut kept) = (floor.max(self.least), 0);
        for first in (0..len).step_by(OCTET) {
            let keys = i32x8::from_slice(simd, &self.keys[first..][..OCTET]);
            let places = i32x8::from_slice(simd, &self.places[first..][..OCTET]);
            let stays = keys.simd_ge(floor);
            keys.compress(stays).store_slice(&mut self.keys[kept..][..OCTET]);
            places.compress(stays).store_slice(&mut self.places[kept..][..OCTET]);
            kept += stays.to_bitmask().count_ones() as usize;
        }
        self.keys[kept..kept + SLACK].fill(i32::MIN);
        kept
    }
}

/// The `n`th largest of the first `len` keys, which it may reorder. The list has slack.
#[inline(always)]
fn nth_largest<S: Isa>(simd: S, keys: &mut [i32], len: usize, n: usize) -> i32 {
    if len > MAX_RANKED {
        return *keys[..len].select_nth_unstable(len - n).1;
    }
    keys[len..len + SLACK].fill(i32::MIN);
    // It is the largest key that no more than `len - n` are less than.
    let (least, mut most) = (i32x8::splat(simd, i32::MIN), i32x8::splat(simd, i32::MIN));
    for own in keys.as_chunks::<SLACK>().0.iter().take(len.div_ceil(SLACK)) {
        for (less, own) in count_less(simd, own, &keys[..len]).into_iter().zip(own.as_chunks().0) {
            most = most.max(
                less.simd_le((len - n) as i32).select(i32x8::load_array_ref(simd, own), least),
            );
        }
    }
    most.reduce_max()
}
