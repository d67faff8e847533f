//! Conversions between any two formats.

use std::sync::Arc;

use sparse_format::{Csr, Format, Matrix, f16};

const FORMATS: [Format; 5] =
    [Format::Csr, Format::TwoFour, Format::Bsr(1), Format::Bsr(2), Format::Bsr(4)];

/// The position and bits of everything but +0.
fn contents(a: &Matrix<f32>) -> Vec<(usize, usize, u32)> {
    let csr = a.to_csr().unwrap();
    let bits = csr.triplets().map(|(row, col, value)| (row, col, value.to_bits()));
    bits.filter(|entry| entry.2 != 0).collect()
}

#[test]
fn values_are_moved_and_never_read() {
    // A signalling NaN, -0, a subnormal and a NaN with a payload would not survive arithmetic.
    let values = [0x7F80_0001, 0x8000_0000, 1, 0xFFC1_2345].map(f32::from_bits);
    let a = Csr::new((3, 8), vec![0, 3, 3, 4], vec![0, 1, 7, 5], values.into()).unwrap();
    let a = Matrix::from(a);
    for format in FORMATS {
        let converted = a.convert(format).unwrap();
        assert_eq!((converted.format(), converted.shape()), (format, a.shape()));
        assert_eq!(converted.nnz(), converted.to_csr().unwrap().nnz());
        assert_eq!(contents(&converted), contents(&a), "{format}");
        assert_eq!(contents(&converted.convert(Format::Bsr(3)).unwrap()), contents(&a), "{format}");

        let transposed = converted.transposed().unwrap();
        let expected = if format == Format::TwoFour { Format::Csr } else { format };
        assert_eq!((transposed.format(), transposed.shape()), (expected, a.shape().transposed()));
        assert_eq!(contents(&transposed), contents(&a.transposed().unwrap()), "{format}");
    }
}

#[test]
fn duplicates_are_summed_before_any_conversion() {
    let a = Matrix::from(Csr::new((1, 4), vec![0, 3], vec![1, 0, 1], vec![1.0, 5.0, 2.0]).unwrap());
    for format in FORMATS {
        let expected = [(0, 0, 5_f32.to_bits()), (0, 1, 3_f32.to_bits())];
        assert_eq!(contents(&a.convert(format).unwrap()), expected, "{format}");
    }
}

#[test]
fn a_matrix_already_in_a_format_is_shared() {
    let csr = Arc::new(Csr::new((1, 4), vec![0, 1], vec![2], vec![1.0]).unwrap());
    let a = Matrix::from(Arc::clone(&csr));
    assert!(Arc::ptr_eq(&a.convert(Format::Sell).unwrap().to_csr().unwrap(), &csr));
    for format in FORMATS {
        let converted = a.convert(format).unwrap();
        assert!(std::ptr::eq(converted.convert(format).unwrap().values(), converted.values()));
    }
}

#[test]
fn new_values_take_the_same_pattern() {
    let a = Matrix::from(Csr::new((1, 4), vec![0, 1], vec![2], vec![f16::ONE]).unwrap());
    for format in FORMATS {
        let old = a.convert(format).unwrap();
        let new = old.with_values(old.values().iter().map(|v| 7.0 * v.to_f32()).collect()).unwrap();
        assert_eq!((new.format(), contents(&new)), (format, vec![(0, 2, 7_f32.to_bits())]));
        let message = format!("expected {} values, but got 0", old.values().len());
        assert_eq!(old.with_values::<f64>(Vec::new()).unwrap_err().to_string(), message);
    }
}
