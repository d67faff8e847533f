//! The values of a task's slots, in the most compact form that holds them exactly.

use crate::CpuError;
use crate::memory::{extend, push, with_huge_pages};
use crate::simd::{LANES, Slot, Stored};

/// A table must save most of the bytes to repay its extra load (`cargo xtask bench spmv/files`).
const MIN_REPEATS: usize = 6;
/// A larger table would miss the cache about as often as the values it replaces.
const MAX_TABLE: usize = 1 << 14;
const BUCKET_BITS: u32 = 12;

pub(super) enum Values<T: Stored> {
    /// Every entry has this finite value, as in an unweighted graph.
    Common(T),
    /// Slot `i` is `table[picks[i]]`, as in a stencil with few coefficients.
    Repeated {
        table: Vec<Slot<T>>,
        picks: Vec<u16>,
    },
    Each(Vec<Slot<T>>),
}

impl<T: Stored> Values<T> {
    pub fn bytes(&self) -> usize {
        match self {
            Self::Common(_) => 0,
            Self::Repeated { table, picks } => size_of_val(&**table) + size_of_val(&**picks),
            Self::Each(slots) => size_of_val(&**slots),
        }
    }
}

/// Starts with the most compact form, and moves to the next once the values outgrow it.
pub(super) struct ValuesBuilder<T: Stored> {
    values: Values<T>,
    expected_slots: usize,
    /// The latest table entry with each hash. A collision only stores a slot twice.
    buckets: Vec<u16>,
}

impl<T: Stored> ValuesBuilder<T> {
    /// `entries` are the `count` values that the slots will hold.
    pub fn new<'a>(mut entries: impl Iterator<Item = &'a T>, count: usize) -> Self {
        // Only a finite value will do, because padded lanes multiply it by zero.
        let first = entries.next().filter(|first| first.to_f64().is_finite());
        let common = first.filter(|&first| entries.all(|value| same_bits(value, first)));
        let values = match common {
            Some(&value) => Values::Common(value),
            None => Values::Repeated { table: Vec::new(), picks: Vec::new() },
        };
        Self { values, expected_slots: count / LANES, buckets: vec![0; 1 << BUCKET_BITS] }
    }

    #[inline(always)]
    pub fn push(&mut self, value: impl Fn(usize) -> T) -> Result<(), CpuError> {
        let slot = || Slot(std::array::from_fn(&value), []);
        match &mut self.values {
            Values::Common(_) => {}
            Values::Each(slots) => push(slots, slot())?,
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
                    self.values = Values::Each(expand(table, picks, self.expected_slots)?);
                }
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Values<T> {
        self.values
    }
}

#[cold]
fn expand<T: Stored>(
    table: &[Slot<T>],
    picks: &[u16],
    expected_slots: usize,
) -> Result<Vec<Slot<T>>, CpuError> {
    // Room for padding that stays unused is never touched, and so costs no memory.
    let mut slots = with_huge_pages(expected_slots + expected_slots / 4 + LANES)?;
    extend(&mut slots, picks.iter().map(|&pick| table[usize::from(pick)]))?;
    Ok(slots)
}

fn same_bits<V: bytemuck::Pod>(left: &V, right: &V) -> bool {
    bytemuck::bytes_of(left) == bytemuck::bytes_of(right)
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

    #[test]
    fn each_form_is_chosen_where_it_pays_and_keeps_every_bit() {
        let check = |value: fn(usize) -> f64, bytes| {
            let entries: Vec<_> = (0..600 * LANES).map(value).collect();
            let mut builder = ValuesBuilder::new(entries.iter(), entries.len());
            entries.chunks(LANES).for_each(|slot| builder.push(|lane| slot[lane]).unwrap());
            let values = builder.finish();
            assert_eq!(values.bytes(), bytes);
            let at = |index: usize| match &values {
                Values::Common(value) => *value,
                Values::Repeated { table, picks } => {
                    table[usize::from(picks[index / LANES])].0[index % LANES]
                }
                Values::Each(slots) => slots[index / LANES].0[index % LANES],
            };
            assert!(entries.iter().enumerate().all(|(index, entry)| same_bits(entry, &at(index))));
        };
        check(|_| 2.5, 0);
        check(|_| f64::INFINITY, 64 + 600 * 2);
        check(|index| [0.0, -0.0, f64::NAN][index % 3], 3 * 64 + 600 * 2);
        check(|index| index.saturating_sub(400 * LANES) as f64, 600 * 64);
    }
}
