//! The values of a task's slots, in the most compact form that holds them exactly.

use fearless_simd::prelude::*;

use super::geometry::SLICE_ROWS;
use super::interleaved::{Interleaved, STREAMS};
use crate::CpuError;
use crate::runtime::memory::{extend, held, push, trim, with_huge_pages};
use crate::simd::{Isa, Octet, Slot, Stored};

/// A table must save most of the bytes to repay its extra load (`cargo xtask bench spmv/files`).
const MIN_REPEATS: usize = 6;
/// A larger table would miss the cache about as often as the values it replaces.
const MAX_TABLE: usize = 1 << 14;
const BUCKET_BITS: u32 = 12;

/// How values that are stored one by one reach the core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Supply {
    Cached,
    /// From memory, through streams that the hardware follows. This is a fifth faster than
    /// prefetching (`cargo xtask bench spmv/large`).
    Interleaved,
    /// From memory, where scattered reads of X would make the hardware lose those streams.
    Prefetched,
}

pub(super) enum Values<T: Stored> {
    /// Every entry has this finite value, as in an unweighted graph.
    Common(T),
    /// Slot `i` is `table[picks[i]]`, as in a stencil with few coefficients.
    Repeated {
        table: Vec<Slot<T>>,
        picks: Vec<u16>,
    },
    /// `f64` values that `f32` holds exactly, as counts and most integer coefficients are.
    Single(Vec<Slot<f32>>),
    Each(Vec<Slot<T>>),
    Prefetched(Vec<Slot<T>>),
    Interleaved(Interleaved<Slot<T>>),
}

impl<T: Stored> Values<T> {
    pub fn bytes(&self) -> usize {
        match self {
            Self::Common(_) => 0,
            Self::Repeated { table, picks } => size_of_val(&**table) + size_of_val(&**picks),
            Self::Single(slots) => size_of_val(&**slots),
            Self::Each(slots) | Self::Prefetched(slots) => size_of_val(&**slots),
            Self::Interleaved(slots) => slots.len() * size_of::<Slot<T>>(),
        }
    }

    pub fn held_bytes(&self) -> usize {
        match self {
            Self::Common(_) => 0,
            Self::Repeated { table, picks } => held(table) + held(picks),
            Self::Single(slots) => held(slots),
            Self::Each(slots) | Self::Prefetched(slots) => held(slots),
            Self::Interleaved(slots) => slots.held_bytes(),
        }
    }

    /// Any one slot, where the kernel reads them all in turn.
    #[inline(always)]
    pub fn slot<S: Isa>(&self, simd: S, index: usize) -> Octet<T, S> {
        T::load(
            simd,
            match self {
                Self::Common(value) => return Octet::<T, S>::splat(simd, value.widen()),
                Self::Single(slots) => {
                    let slot = &slots[index].0;
                    return Octet::<T, S>::from_fn(simd, |lane| slot[lane].into());
                }
                Self::Repeated { table, picks } => &table[usize::from(picks[index])].0,
                Self::Each(slots) | Self::Prefetched(slots) => &slots[index].0,
                Self::Interleaved(slots) => &slots.get(index).0,
            },
        )
    }

    /// The values of a [plain](ValuesBuilder::plain) form.
    pub fn arrays(&mut self) -> [&mut [T]; STREAMS] {
        match self {
            Self::Each(slots) | Self::Prefetched(slots) => {
                [Slot::flatten(slots), &mut [], &mut [], &mut []]
            }
            Self::Interleaved(slots) => slots.streams_mut().map(Slot::flatten),
            _ => unreachable!("changing values are stored one by one"),
        }
    }
}

/// Starts with the most compact form, and moves to the next once the values outgrow it.
pub(super) struct ValuesBuilder<T: Stored> {
    values: Values<T>,
    are_single: bool,
    supply: Supply,
    expected_slots: usize,
    /// The latest table entry with each hash. A collision only stores a slot twice.
    buckets: Vec<u16>,
}

impl<T: Stored> ValuesBuilder<T> {
    /// `stretches` are all the values that the slots may hold.
    pub fn new<'a>(stretches: impl Iterator<Item = &'a [T]> + Clone, supply: Supply) -> Self {
        // Whole chunks are tested at once, which vectorises.
        let all = |holds: &dyn Fn(&[T]) -> bool| {
            stretches.clone().all(|stretch| stretch.chunks(256).all(holds))
        };
        // Only a finite value will do, because padded lanes multiply it by zero.
        let first = stretches.clone().flatten().next().filter(|first| first.to_f64().is_finite());
        let common =
            first.filter(|&&first| all(&|chunk| same_bits(chunk, &[first; 256][..chunk.len()])));
        let is_single = |value: &T| f64::from(value.to_f64() as f32) == value.to_f64();
        Self {
            values: match common {
                Some(&value) => Values::Common(value),
                None => Values::Repeated { table: Vec::new(), picks: Vec::new() },
            },
            are_single: size_of::<T>() == 8
                && common.is_none()
                && all(&|chunk| chunk.iter().fold(true, |all, value| all & is_single(value))),
            supply,
            expected_slots: stretches.clone().map(<[T]>::len).sum::<usize>() / SLICE_ROWS,
            buckets: vec![0; 1 << BUCKET_BITS],
        }
    }

    /// Stores about this many values one by one, whatever they are.
    pub fn plain(entries: usize, supply: Supply) -> Result<Self, CpuError> {
        let values = Values::Repeated { table: Vec::new(), picks: Vec::new() };
        let expected_slots = entries / SLICE_ROWS;
        let mut builder =
            Self { values, are_single: false, supply, expected_slots, buckets: Vec::new() };
        builder.expand()?;
        Ok(builder)
    }

    pub fn finish(mut self) -> Result<Values<T>, CpuError> {
        match &mut self.values {
            Values::Common(_) => {}
            Values::Repeated { table, picks } => trim(table).and_then(|()| trim(picks))?,
            Values::Single(slots) => trim(slots)?,
            Values::Each(slots) | Values::Prefetched(slots) => trim(slots)?,
            Values::Interleaved(slots) => slots.trim()?,
        }
        Ok(self.values)
    }

    #[inline(always)]
    pub fn push(&mut self, value: impl Fn(usize) -> T) -> Result<(), CpuError> {
        let slot = || Slot(std::array::from_fn(&value), []);
        match &mut self.values {
            Values::Common(_) => {}
            Values::Single(slots) => push(slots, single(slot()))?,
            Values::Each(slots) | Values::Prefetched(slots) => push(slots, slot())?,
            Values::Interleaved(slots) => slots.push(slot())?,
            Values::Repeated { table, picks } => {
                let slot = slot();
                let bucket = &mut self.buckets[hash(&slot)];
                if !table
                    .get(usize::from(*bucket))
                    .is_some_and(|known| same_bits(&known.0, &slot.0))
                {
                    *bucket = table.len() as u16;
                    push(table, slot)?;
                }
                push(picks, *bucket)?;
                if table.len() > MAX_TABLE.min(self.expected_slots / MIN_REPEATS) {
                    self.expand()?;
                }
            }
        }
        Ok(())
    }

    /// Gives up the table.
    #[cold]
    fn expand(&mut self) -> Result<(), CpuError> {
        fn gathered<E>(
            slots: impl ExactSizeIterator<Item = E>,
            expected: usize,
        ) -> Result<Vec<E>, CpuError> {
            // This much room for padding is not worth trimming, if none is used.
            let mut gathered = with_huge_pages(expected + expected / 8)?;
            extend(&mut gathered, slots)?;
            Ok(gathered)
        }
        let Values::Repeated { table, picks } = &self.values else { return Ok(()) };
        let mut slots = picks.iter().map(|&pick| table[usize::from(pick)]);
        let expected = self.expected_slots;
        self.values = match self.supply {
            _ if self.are_single => Values::Single(gathered(slots.map(single), expected)?),
            Supply::Cached => Values::Each(gathered(slots, expected)?),
            Supply::Prefetched => Values::Prefetched(gathered(slots, expected)?),
            Supply::Interleaved => {
                let mut streams = Interleaved::with_capacity(expected + expected / 16)?;
                slots.try_for_each(|slot| streams.push(slot))?;
                Values::Interleaved(streams)
            }
        };
        Ok(())
    }
}

#[inline(always)]
fn single<T: Stored>(slot: Slot<T>) -> Slot<f32> {
    Slot(std::array::from_fn(|lane| slot.0[lane].to_f64() as f32), [])
}

#[inline(always)]
pub(super) fn same_bits<T: Stored>(left: &[T], right: &[T]) -> bool {
    bytemuck::cast_slice::<T, u8>(left) == bytemuck::cast_slice::<T, u8>(right)
}

#[inline(always)]
fn hash<T: Stored>(slot: &Slot<T>) -> usize {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let words =
        bytemuck::bytes_of(&slot.0).as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word));
    // The rotation brings a float's exponent down to where a product can spread it.
    let mixed =
        words.fold(0, |hash: u64, word| (hash ^ word).rotate_left(26).wrapping_mul(GOLDEN_RATIO));
    (mixed >> (u64::BITS - BUCKET_BITS)) as usize
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::{Level, on_octets};

    #[test]
    fn each_form_is_chosen_where_it_pays_and_keeps_every_bit() {
        let check = |value: fn(usize) -> f64, bytes| {
            let entries: Vec<_> = (0..600 * SLICE_ROWS).map(value).collect();
            for supply in [Supply::Cached, Supply::Interleaved, Supply::Prefetched] {
                let mut builder = ValuesBuilder::new(entries.chunks(1000), supply);
                entries
                    .chunks(SLICE_ROWS)
                    .for_each(|slot| builder.push(|lane| slot[lane]).unwrap());
                let values = builder.finish().unwrap();
                assert_eq!(values.bytes(), bytes);
                let slot =
                    |slot| on_octets!(Level::best(), simd => values.slot(simd, slot).to_array());
                assert!(same_bits(&entries, &(0..600).flat_map(slot).collect::<Vec<_>>()));
            }
        };
        check(|_| 2.5, 0);
        check(|_| f64::INFINITY, 64 + 600 * 2);
        check(|index| [0.0, -0.0, f64::NAN][index % 3], 3 * 64 + 600 * 2);
        check(|index| -(index.saturating_sub(400 * SLICE_ROWS) as f64), 600 * 32);
        check(|index| if index == 4799 { 16_777_217.0 } else { index as f64 }, 600 * 64);
    }
}
