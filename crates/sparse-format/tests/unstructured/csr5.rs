//! CSR5, against the definitions of its descriptors.

use proptest::prelude::*;
use sparse_format::Csr5;

use crate::{matrices, seeded, with_row_lengths};

#[test]
fn a_small_matrix_has_the_documented_arrays() {
    let csr5 = Csr5::from_csr(&with_row_lengths(&[1, 0, 6, 2, 4]), 3, 2).unwrap();
    assert_eq!((csr5.tile_count(), csr5.nnz()), (2, 13));
    assert_eq!(csr5.columns(), [0, 1, 3, 0, 2, 4, 5, 1, 1, 0, 0, 2, 3]);
    assert_eq!(csr5.tile_rows(), [0, 2, 4]);
    assert_eq!(csr5.bit_flags(), [0b11, 0, 0, 0b11, 0b10, 0]);
    assert_eq!(csr5.y_offsets(), [0, 2, 2, 0, 2, 3]);
    assert_eq!(csr5.segment_offsets(), [2, 1, 0, 0, 1, 0]);
    assert_eq!((csr5.empty_starts(), csr5.empty_offsets()), (&[0, 2, 2][..], &[0, 2][..]));
}

#[test]
fn tiles_must_fit_their_descriptors() {
    let csr = with_row_lengths(&[1; 2048]);
    assert_eq!(Csr5::from_csr(&csr, 64, 32).unwrap().y_offsets()[63], 63 * 32);
    for (width, depth) in [(0, 4), (65, 4), (4, 0), (4, 33)] {
        assert_eq!(
            Csr5::from_csr(&csr, width, depth).unwrap_err().to_string(),
            format!("a CSR5 tile must be 1 to 64 wide and 1 to 32 deep, not {width} x {depth}")
        );
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_descriptors_give_every_entry_its_row(
        (csr, width, depth) in (matrices(), 1..7_usize, 1..6_usize),
    ) {
        let csr5 = Csr5::from_csr(&csr, width, depth)?;
        let mut entries = csr.triplets();
        for (tile, flags) in csr5.bit_flags().chunks(width).enumerate() {
            let listed = csr5.empty_starts()[tile] as usize..csr5.empty_starts()[tile + 1] as usize;
            let listed = &csr5.empty_offsets()[listed];
            let mut rows = Vec::new();
            for lane in 0..width {
                prop_assert_eq!(usize::from(csr5.y_offsets()[tile * width + lane]), rows.len());
                let idle = flags[lane + 1..].iter().take_while(|&&flags| flags == 0).count();
                prop_assert_eq!(usize::from(csr5.segment_offsets()[tile * width + lane]), idle);
                for step in 0..depth {
                    if flags[lane] >> step & 1 == 1 {
                        let offset = listed.get(rows.len()).map_or(rows.len(), |&at| at as usize);
                        rows.push(csr5.tile_rows()[tile] as usize + offset);
                    }
                    let place = (tile * depth + step) * width + lane;
                    let (col, value) = (csr5.columns()[place] as usize, csr5.values()[place]);
                    prop_assert_eq!(entries.next(), Some((rows[rows.len() - 1], col, value)));
                }
            }
            prop_assert!(rows.is_sorted_by(|left, right| left < right));
            let skips_rows = rows[rows.len() - 1] - rows[0] >= rows.len();
            prop_assert_eq!(listed.len(), if skips_rows { rows.len() } else { 0 });
        }
        let tail = csr5.tile_count() * width * depth..;
        prop_assert_eq!(&csr5.values()[tail.clone()], &csr.values()[tail]);
        let tail_row = entries.next().map_or(csr.shape().rows(), |(row, ..)| row);
        prop_assert_eq!(csr5.tile_rows()[csr5.tile_count()] as usize, tail_row);
    }
}
