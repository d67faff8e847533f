//! Repacks CSR5 for `common/segments.cuh`, in the chunks of sliced ELL.

use bytemuck::{Pod, Zeroable};
use sparse_format::{Csr, Csr5, Element, FormatError};

pub(crate) use crate::kernels::sell::pack::{CHUNK_SLOTS as DEPTH, LANES};
use crate::kernels::sell::pack::{WIDE_PADDING, append_chunks};

pub(crate) const ENTRIES: usize = LANES * DEPTH;

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Descriptor {
    bit_flags: u8,
    y_offset: u8,
}

#[derive(Debug)]
pub(crate) struct PackedTiles<T> {
    pub columns: Vec<u32>,
    pub values: Vec<T>,
    pub descriptors: Vec<Descriptor>,
    /// Each tile's first segment, and then the end.
    pub first_segments: Vec<u32>,
    pub segment_rows: Vec<u32>,
}

impl<T: Element> PackedTiles<T> {
    pub fn new(csr: &Csr<T>) -> Result<Self, FormatError> {
        let csr5 = Csr5::from_csr(csr, LANES, DEPTH)?;
        let (whole, tiles) = (csr5.tile_count(), csr.nnz().div_ceil(ENTRIES));
        let mut descriptors: Vec<_> = (csr5.bit_flags().iter().zip(csr5.y_offsets()))
            .map(|(&flags, &offset)| Descriptor { bit_flags: flags as u8, y_offset: offset as u8 })
            .collect();
        descriptors.resize(tiles * LANES, Descriptor::zeroed());

        // The tail becomes one more tile, so it needs flags and offsets too.
        let (mut first_segments, mut segment_rows) = (Vec::new(), Vec::new());
        for (row, span) in csr5.offsets().windows(2).enumerate() {
            let mut entry = span[0] as usize;
            while entry < span[1] as usize {
                first_segments
                    .extend(entry.is_multiple_of(ENTRIES).then_some(segment_rows.len() as u32));
                segment_rows.push(row as u32);
                if entry >= whole * ENTRIES {
                    descriptors[entry / DEPTH].bit_flags |= 1 << (entry % DEPTH);
                }
                entry = (entry + 1).next_multiple_of(ENTRIES);
            }
        }
        first_segments.push(segment_rows.len() as u32);
        for lane in whole * LANES + 1..tiles * LANES {
            let before = descriptors[lane - 1];
            descriptors[lane].y_offset = before.y_offset + before.bit_flags.count_ones() as u8;
        }

        let columns = regroup(csr5.columns(), WIDE_PADDING);
        let values = regroup(csr5.values(), T::zeroed());
        Ok(Self { columns, values, descriptors, first_segments, segment_rows })
    }

    /// Each row's first segment, and then the end.
    pub fn segment_offsets(&self, rows: usize) -> Vec<u32> {
        let mut segment = 0;
        let first_of = |row| {
            segment += self.segment_rows[segment..].iter().take_while(|&&own| own < row).count();
            segment as u32
        };
        (0..=rows as u32).map(first_of).collect()
    }
}

/// Groups each tile's items for wide loads, after transposing and padding the tail like the others.
fn regroup<Item: Copy>(items: &[Item], padding: Item) -> Vec<Item> {
    let (tiles, tail) = items.as_chunks::<ENTRIES>();
    let mut packed = Vec::with_capacity(items.len().next_multiple_of(ENTRIES));
    append_chunks(tiles.as_flattened(), &mut packed);
    if !tail.is_empty() {
        let item = |place| *tail.get(place % LANES * DEPTH + place / LANES).unwrap_or(&padding);
        append_chunks(&std::array::from_fn::<_, ENTRIES, _>(item), &mut packed);
    }
    packed
}

#[cfg(test)]
mod tests {
    use sparse_format::Coo;

    use super::*;

    #[test]
    fn the_tail_is_a_tile() {
        let lengths = [3, 0, 253, 300, 0, 9].into_iter().enumerate();
        let triplets = lengths.flat_map(|(row, n)| (0..n).map(move |col| (row, col, 1.0_f32)));
        let csr = Coo::from_triplets((6, 300), triplets).unwrap().to_csr().unwrap();
        let tiles = PackedTiles::new(&csr).unwrap();
        assert_eq!(tiles.segment_rows, [0, 2, 3, 3, 5]);
        assert_eq!(tiles.segment_offsets(6), [0, 1, 1, 2, 4, 4, 5]);
        assert_eq!(tiles.descriptors[2 * LANES + 5], Descriptor { bit_flags: 16, y_offset: 1 });
        assert_eq!(tiles.descriptors[3 * LANES - 1], Descriptor { bit_flags: 0, y_offset: 2 });
    }
}
