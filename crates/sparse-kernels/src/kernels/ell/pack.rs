//! Repacks ELL for `ell/ell.cuh`, in the slices of `sell/sell.cuh`.

use sparse_format::{Element, Ell};

use crate::kernels::sell::pack::{Encoding, LANES, SECTOR_WORDS, append_chunks, append_narrow};

#[derive(Debug)]
pub(crate) struct PackedEll<T> {
    pub indices: Vec<u32>,
    pub values: Vec<T>,
    pub encoding: Encoding,
    /// What the indices of one slice take.
    pub slice_sectors: u32,
}

impl<T: Element> PackedEll<T> {
    /// The pitch must be a multiple of a slice's rows.
    pub fn new(ell: &Ell<T>) -> Self {
        let pitch = ell.pitch();
        let mut values = Vec::with_capacity(ell.values().len());
        all_slices(ell.values(), pitch, |slice| {
            append_chunks(slice, &mut values);
            true
        });
        let mut indices = Vec::new();
        let mut encoding = Encoding::Narrow;
        if !all_slices(ell.columns(), pitch, |slice| append_narrow(slice, &mut indices)) {
            encoding = Encoding::Wide;
            indices.clear();
            all_slices(ell.columns(), pitch, |slice| {
                append_chunks(slice, &mut indices);
                true
            });
        }
        let slice_sectors = (indices.len() / SECTOR_WORDS / (pitch / LANES).max(1)) as u32;
        Self { indices, values, encoding, slice_sectors }
    }
}

/// Hands over each slice, slot by slot, for as long as `take` returns true.
fn all_slices<Item: Copy>(
    items: &[Item],
    pitch: usize,
    mut take: impl FnMut(&[Item]) -> bool,
) -> bool {
    let mut slice = Vec::new();
    (0..pitch).step_by(LANES).all(|first| {
        slice.clear();
        items.chunks_exact(pitch).for_each(|slot| slice.extend(&slot[first..first + LANES]));
        take(&slice)
    })
}

#[cfg(test)]
mod tests {
    use sparse_format::Coo;

    use super::*;

    #[test]
    fn one_slice_of_far_columns_makes_all_of_them_wide() {
        for (last_col, encoding, sectors) in [(9, Encoding::Narrow, 3), (70_000, Encoding::Wide, 4)]
        {
            let triplets = (0..40).map(|row| (row, if row == 39 { last_col } else { row }, 1.0));
            let csr = Coo::from_triplets((40, 70_001), triplets).unwrap().to_csr().unwrap();
            let packed = PackedEll::<f32>::new(&Ell::from_csr(&csr, LANES).unwrap());
            assert_eq!((packed.encoding, packed.slice_sectors), (encoding, sectors));
        }
    }
}
