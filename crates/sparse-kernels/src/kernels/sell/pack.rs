//! Repacks sliced ELL for `sell/sell.cuh`, which describes the layout.

use std::collections::HashMap;

use bytemuck::{Pod, Zeroable};
use sparse_format::{Csr, CsrPattern, Element, FormatError, Sell};

pub(crate) const LANES: usize = 32;
pub(crate) const CHUNK_SLOTS: usize = 8;
const CHUNK: usize = CHUNK_SLOTS * LANES;
const PACK_BYTES: usize = 16;
pub(crate) const SECTOR_WORDS: usize = 8;
pub(crate) const WIDE_PADDING: u32 = Sell::<f32>::PADDING;
const NARROW_PADDING: u16 = u16::MAX;
/// Long enough to even out most meshes, and short enough that a slice's rows share lines of x.
const SORT_WINDOW: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Encoding {
    Diagonal,
    Narrow,
    Wide,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Slice {
    first_value: u32,
    first_index_sector: u32,
    slots: u32,
    encoding: u32,
}

#[derive(Debug)]
pub(crate) struct PackedSell<T> {
    pub slices: Vec<Slice>,
    pub indices: Vec<u32>,
    pub values: Vec<T>,
    /// Empty where the rows are in their own order.
    pub row_order: Vec<u32>,
}

impl<T: Element> PackedSell<T> {
    pub fn new(csr: &Csr<T>) -> Result<Self, FormatError> {
        let window = if is_worth_sorting(csr.pattern()) { SORT_WINDOW } else { 1 };
        let sell = Sell::from_csr(csr, LANES, window)?;
        let mut packed = Self {
            slices: Vec::with_capacity(sell.slice_offsets().len()),
            indices: Vec::new(),
            values: Vec::with_capacity(sell.values().len()),
            row_order: if sell.row_order().is_sorted() { vec![] } else { sell.row_order().into() },
        };
        let mut diagonals = Diagonals::default();
        for (rows, span) in sell.row_order().chunks(LANES).zip(sell.slice_offsets().windows(2)) {
            let places = span[0] as usize..span[1] as usize;
            let (columns, mut values) = (&sell.columns()[places.clone()], &sell.values()[places]);
            let mut first_word = packed.indices.len();
            let encoding = if diagonals.encode(csr, rows) {
                first_word = diagonals.store(&mut packed.indices);
                values = &diagonals.values;
                Encoding::Diagonal
            } else if append_narrow(columns, &mut packed.indices) {
                Encoding::Narrow
            } else {
                append_chunks(columns, &mut packed.indices);
                Encoding::Wide
            };
            append_chunks(values, &mut packed.values);
            packed.slices.push(Slice {
                first_value: span[0],
                first_index_sector: (first_word / SECTOR_WORDS) as u32,
                slots: (columns.len() / LANES) as u32,
                encoding: encoding as u32,
            });
        }
        Ok(packed)
    }
}

/// Sorting costs an index a row and scatters y, about as much as half a slot a row. It also moves
/// rows away from those that share their x, so it must be able to save a sixteenth on top.
fn is_worth_sorting(pattern: &CsrPattern) -> bool {
    let offsets = pattern.offsets();
    let rows = pattern.shape().rows();
    let padding = (0..rows).step_by(LANES).map(|first| {
        let slice = &offsets[first..=rows.min(first + LANES)];
        let lengths = slice.windows(2).map(|span| (span[1] - span[0]) as usize);
        lengths.clone().max().unwrap_or(0) * lengths.len() - lengths.sum::<usize>()
    });
    padding.sum::<usize>() > rows / 2 + pattern.nnz() / 16
}

/// Appends whole slots, regrouping each whole chunk into one pack per lane and load.
pub(crate) fn append_chunks<Item: Copy>(slots: &[Item], packed: &mut Vec<Item>) {
    let pack = PACK_BYTES / size_of::<Item>();
    let (chunks, rest) = slots.as_chunks::<CHUNK>();
    for group in chunks.as_flattened().chunks_exact(pack * LANES) {
        packed.extend((0..pack * LANES).map(|place| group[place % pack * LANES + place / pack]));
    }
    packed.extend_from_slice(rest);
}

/// Appends a slice's columns as 16-bit offsets, if those of every slot lie close enough together.
pub(crate) fn append_narrow(columns: &[u32], indices: &mut Vec<u32>) -> bool {
    let start = indices.len();
    let mut regrouped = Vec::with_capacity(CHUNK);
    for chunk in columns.chunks(CHUNK) {
        let mut bases = [0; CHUNK_SLOTS];
        let mut offsets = [NARROW_PADDING; CHUNK];
        let slots = chunk.chunks_exact(LANES).zip(offsets.chunks_exact_mut(LANES));
        for ((slot, offsets), base) in slots.zip(&mut bases) {
            *base = slot.iter().copied().fold(WIDE_PADDING, u32::min);
            for (&col, offset) in slot.iter().zip(offsets).filter(|(col, _)| **col != WIDE_PADDING)
            {
                if col - *base >= NARROW_PADDING.into() {
                    indices.truncate(start);
                    return false;
                }
                *offset = (col - *base) as u16;
            }
        }
        regrouped.clear();
        append_chunks(&offsets[..chunk.len()], &mut regrouped);
        let pairs = regrouped.as_chunks().0.iter();
        indices.extend(bases);
        indices.extend(pairs.map(|&[low, high]| u32::from(low) | u32::from(high) << 16));
    }
    true
}

/// Encodes slices whose entries all lie on the diagonals of their longest row.
#[derive(Default)]
struct Diagonals<T> {
    /// Per chunk, the distances and then the masks.
    words: Vec<u32>,
    /// Slot by slot, with each value in the slot of its diagonal.
    values: Vec<T>,
    /// Where each encoding seen so far starts among the indices.
    stored: HashMap<Vec<u32>, usize>,
}

impl<T: Element> Diagonals<T> {
    const CHUNK_WORDS: usize = CHUNK_SLOTS + LANES / 4;

    /// Whether the slice fits. If so, `words` and `values` describe it.
    fn encode(&mut self, csr: &Csr<T>, rows: &[u32]) -> bool {
        let columns_of = |row: u32| csr.row(row as usize).0;
        let Some(&longest) = rows.iter().max_by_key(|&&row| columns_of(row).len()) else {
            return false;
        };
        let slots = columns_of(longest).len();
        let distances = columns_of(longest).iter().map(|col| col.wrapping_sub(longest)).enumerate();
        self.values.clear();
        self.values.resize(slots * LANES, T::zeroed());
        self.words.clear();
        self.words.resize(slots.div_ceil(CHUNK_SLOTS) * Self::CHUNK_WORDS, 0);
        let chunk_start = |slot| slot / CHUNK_SLOTS * Self::CHUNK_WORDS;
        for (slot, distance) in distances.clone() {
            self.words[chunk_start(slot) + slot % CHUNK_SLOTS] = distance;
        }
        for (lane, &row) in rows.iter().enumerate() {
            let (columns, values) = csr.row(row as usize);
            let mut unused = distances.clone();
            for (&col, &value) in columns.iter().zip(values) {
                let wanted = col.wrapping_sub(row);
                let Some((slot, _)) = unused.find(|&(_, distance)| distance == wanted) else {
                    return false;
                };
                self.values[slot * LANES + lane] = value;
                self.words[chunk_start(slot) + CHUNK_SLOTS + lane / 4] |=
                    1 << (lane % 4 * 8 + slot % CHUNK_SLOTS);
            }
        }
        true
    }

    /// Finds or appends the last encoding. A stencil has so few that they stay in L1.
    fn store(&mut self, indices: &mut Vec<u32>) -> usize {
        if let Some(&first_word) = self.stored.get(&self.words) {
            return first_word;
        }
        let first_word = indices.len();
        indices.extend_from_slice(&self.words);
        self.stored.insert(self.words.clone(), first_word);
        first_word
    }
}

#[cfg(test)]
mod tests {
    use sparse_format::{Coo, MAX_EXTENT};
    use tile_layout::{Axis, StorageLevels, repack};

    use super::*;

    fn pack(rows: usize, columns: impl Fn(usize) -> Vec<usize>) -> PackedSell<f64> {
        let triplets = (0..rows)
            .flat_map(|row| columns(row).into_iter().map(move |col| (row, col, col as f64)));
        let csr = Coo::from_triplets((rows, MAX_EXTENT), triplets).unwrap().to_csr().unwrap();
        PackedSell::new(&csr).unwrap()
    }

    #[test]
    fn a_stencil_keeps_its_order_and_shares_its_indices() {
        let packed = pack(3200, |row| (row.saturating_sub(1)..3200.min(row + 2)).collect());
        assert!(packed.slices.iter().all(|slice| slice.encoding == Encoding::Diagonal as u32));
        assert!(packed.row_order.is_empty());
        // The first slice, the last one, and one copy for the 98 between them.
        assert_eq!(packed.indices.len(), 3 * Diagonals::<f64>::CHUNK_WORDS);
        // Row 0 has nothing left of the main diagonal.
        assert_eq!(packed.indices[..3], [u32::MAX, 0, 1]);
        assert_eq!(packed.indices[CHUNK_SLOTS], u32::from_le_bytes([0b110, 0b111, 0b111, 0b111]));
    }

    #[test]
    fn offsets_are_narrow_until_one_would_read_as_padding() {
        for (spread, encoding) in [(65534, Encoding::Narrow), (65535, Encoding::Wide)] {
            let packed = pack(2, |row| vec![MAX_EXTENT - 1 - row * spread]);
            assert_eq!(packed.slices[0].encoding, encoding as u32);
        }
    }

    #[test]
    fn only_uneven_rows_are_sorted() {
        assert!(pack(64, |row| (0..40 + row % 2).collect()).row_order.is_empty());
        let packed = pack(64, |row| (0..1 + row % 2 * 9).collect());
        assert_eq!(packed.row_order[..3], [1, 3, 5]);
        assert_eq!(packed.values.len(), 32 * 11);
    }

    #[test]
    fn whole_chunks_are_grouped_and_the_rest_is_not() {
        let packed = pack(32, |row| (0..9).map(|slot| row * 100 + slot).collect());
        assert_eq!(packed.values[..4], [0.0, 1.0, 100.0, 101.0]);
        assert_eq!(packed.values[CHUNK..CHUNK + 2], [8.0, 108.0]);
    }

    /// A chunk is `[Kp M32 | K M]`, for lanes M, slots K and p items to a 16-byte load.
    fn assert_chunk_follows_its_partitioning<
        Item: Copy + From<u8> + PartialEq + std::fmt::Debug,
    >() {
        let (m, k) = (Axis::M, Axis::K);
        let place = |tiles: &[_]| {
            let partitioning = StorageLevels::new(tiles).grid(&[k, m]).unwrap();
            partitioning.over(&[(m, LANES), (k, CHUNK_SLOTS)]).unwrap()
        };
        let (slice, chunk) =
            (place(&[(m, LANES)]), place(&[(k, PACK_BYTES / size_of::<Item>()), (m, LANES)]));
        let slots: Vec<_> = (0..=u8::MAX).map(Item::from).collect();
        let (mut expected, mut packed) = (slots.clone(), Vec::new());
        repack(&slots, &slice, &mut expected, &chunk, slots[0]).unwrap();
        append_chunks(&slots, &mut packed);
        assert_eq!(packed, expected);
    }

    #[test]
    fn chunks_follow_their_partitioning() {
        assert_chunk_follows_its_partitioning::<u16>();
        assert_chunk_follows_its_partitioning::<f32>();
        assert_chunk_follows_its_partitioning::<f64>();
    }
}
