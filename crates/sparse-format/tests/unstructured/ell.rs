//! ELL and HYB.

use proptest::prelude::*;
use sparse_format::{Ell, Format, FormatError, Hyb};

use crate::{matrices, seeded, with_row_lengths};

const P: u32 = Ell::<f32>::PADDING;

#[test]
fn a_small_matrix_has_the_documented_arrays() {
    let csr = with_row_lengths(&[1, 3, 0]);
    let ell = Ell::from_csr(&csr, 2).unwrap();
    assert_eq!((ell.nnz(), ell.width(), ell.pitch()), (4, 3, 4));
    assert_eq!(ell.columns(), [0, 0, P, P, P, 1, P, P, P, 2, P, P]);
    assert_eq!(ell.values(), [1.0, 11.0, 0.0, 0.0, 0.0, 12.0, 0.0, 0.0, 0.0, 13.0, 0.0, 0.0]);

    let hyb = Hyb::from_csr(&csr, None, 1).unwrap();
    assert_eq!((hyb.nnz(), hyb.ell().columns()), (4, &[0, 0, P][..]));
    assert!(hyb.overflow().triplets().eq([(1, 1, 12.0), (1, 2, 13.0)]));
}

#[test]
fn padding_is_refused_only_when_it_is_large() {
    let lengths: Vec<_> = [8193].into_iter().chain([1; 4095]).collect();
    let csr = with_row_lengths(&lengths);
    assert_eq!(
        Ell::from_csr(&csr, 1).unwrap_err().to_string(),
        "ell would pad 12288 entries to 33558528, which take 268468224 bytes; use csr"
    );
    assert_eq!(Hyb::from_csr(&csr, None, 1).unwrap().overflow().nnz(), 8192);
    assert_eq!(Hyb::from_csr(&csr, Some(100), 1).unwrap().ell().values().len(), 409_600);
    for (width, alignment) in [(8193, 1), (usize::MAX, 1), (1, usize::MAX)] {
        let error = Hyb::from_csr(&csr, Some(width), alignment).unwrap_err();
        assert!(matches!(error, FormatError::TooMuchPadding { format: Format::Hyb, .. }));
    }
    assert_eq!(Ell::from_csr(&csr, 0).unwrap_err().to_string(), "the alignment must be at least 1");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn hyb_splits_each_row_at_the_median((csr, alignment) in (matrices(), 1..9_usize)) {
        let mut lengths: Vec<_> = csr.pattern().row_lengths().collect();
        lengths.sort_unstable();
        let width = lengths[(lengths.len() - 1) / 2];
        let hyb = Hyb::from_csr(&csr, None, alignment)?;
        let (ell, mut overflow) = (hyb.ell(), hyb.overflow().triplets());
        prop_assert_eq!(ell.width(), width);
        prop_assert_eq!(ell.pitch(), lengths.len().next_multiple_of(alignment));
        for row in 0..lengths.len() {
            let (columns, values) = csr.row(row);
            let mut entries = columns.iter().copied().zip(values.iter().copied());
            for place in (0..width).map(|slot| slot * ell.pitch() + row) {
                let slot = (ell.columns()[place], ell.values()[place]);
                prop_assert_eq!(slot, entries.next().unwrap_or((P, 0.0)));
            }
            for (col, value) in entries {
                prop_assert_eq!(overflow.next(), Some((row, col as usize, value)));
            }
        }
        prop_assert_eq!(overflow.next(), None);
    }
}
