//! Column indices for gathers, in 16 bits where a task's columns are close enough together.

use std::ops::Range;

use sparse_format::CsrPattern;

use crate::CpuError;
use crate::runtime::memory::{held, with_huge_pages};
use crate::simd::OCTET;

/// The columns of a task's slots, of which each names one for every lane.
pub(crate) enum Columns {
    /// Distances from `base`, which is one of the matrix's columns if there are any slots.
    Narrow {
        base: u32,
        slots: Vec<[u16; OCTET]>,
    },
    Wide(Vec<[u32; OCTET]>),
}

impl Columns {
    /// Room for this many slots, whose columns will be those of some of `entries`.
    pub fn new(
        pattern: &CsrPattern,
        entries: Range<usize>,
        slots: usize,
    ) -> Result<Self, CpuError> {
        let is_narrow = |span: usize| u16::try_from(span).is_ok();
        let mut least = 0;
        if !is_narrow(pattern.shape().cols().saturating_sub(1)) && !entries.is_empty() {
            // Columns fit `i32`, whose comparisons vectorise on more processors.
            let columns: &[i32] = bytemuck::cast_slice(&pattern.columns()[entries]);
            let mut most = columns[0];
            least = most;
            for chunk in columns.chunks(1024) {
                (least, most) = chunk.iter().fold((least, most), |(a, b), &c| (a.min(c), b.max(c)));
                if !is_narrow((most - least) as usize) {
                    return Ok(Self::Wide(with_huge_pages(slots)?));
                }
            }
        }
        Ok(Self::Narrow { base: least as u32, slots: with_huge_pages(slots)? })
    }

    /// Appends `count` slots, in which each lane holds its own columns, and then a valid one.
    pub fn push(&mut self, columns: &[u32], lanes: &[Range<usize>], count: usize) {
        match self {
            Self::Narrow { base, slots } => {
                let base = *base;
                push_lanes(slots, [0; OCTET], columns, lanes, count, |col| (col - base) as u16);
            }
            Self::Wide(slots) => push_lanes(slots, [0; OCTET], columns, lanes, count, |col| col),
        }
    }

    #[inline(always)]
    pub fn slot(&self, index: usize) -> [u32; OCTET] {
        match self {
            Self::Narrow { base, slots } => slots[index].map(|distance| base + u32::from(distance)),
            Self::Wide(slots) => slots[index],
        }
    }

    pub fn held_bytes(&self) -> usize {
        match self {
            Self::Narrow { slots, .. } => held(slots),
            Self::Wide(slots) => held(slots),
        }
    }

    pub fn slot_bytes(&self) -> usize {
        match self {
            Self::Narrow { .. } => size_of::<[u16; OCTET]>(),
            Self::Wide(_) => size_of::<[u32; OCTET]>(),
        }
    }
}

/// Appends `count` copies of `blank`, and writes down each lane the `items` in its range.
#[inline(always)]
pub(crate) fn push_lanes<E: Copy, O, Slot: AsMut<[O]> + Copy>(
    slots: &mut Vec<Slot>,
    blank: Slot,
    items: &[E],
    lanes: &[Range<usize>],
    count: usize,
    convert: impl Fn(E) -> O,
) {
    let first = slots.len();
    slots.resize(first + count, blank);
    for (lane, entries) in (0..OCTET).zip(lanes) {
        for (slot, &item) in slots[first..].iter_mut().zip(&items[entries.clone()]) {
            slot.as_mut()[lane] = convert(item);
        }
    }
}

#[cfg(test)]
mod tests {
    use sparse_format::Csr;

    use super::*;

    #[test]
    fn columns_are_narrow_just_when_they_span_16_bits() {
        let columns = vec![4, 5, 65_540, 65_541];
        let csr = Csr::new((1, 1 << 20), vec![0, 4], columns, vec![1.0; 4]).unwrap();
        let bytes = |entries| Columns::new(csr.pattern(), entries, 1).unwrap().slot_bytes();
        assert_eq!([0..3, 1..3, 1..4, 2..4, 4..4].map(bytes), [32, 16, 32, 16, 16]);
    }
}
