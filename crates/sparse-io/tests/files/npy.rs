//! `.npy` files.

use sparse_format::{Dtype, Element, bf16, f16};
use sparse_io::{DenseArray, Source, read_npy, write_npy_matrix, write_npy_vector};
use tile_layout::{AsDense, DenseLayout, DenseRef};

use crate::{message, mutate, with_file};

pub(crate) fn file(descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {descr}, 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\0", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

fn read<T: Element>(bytes: &[u8]) -> Result<DenseArray<T>, String> {
    with_file("a.npy", bytes, |path| read_npy(&path).map_err(|error| message(&error, &path)))
}

#[test]
fn every_real_type_converts_from_either_byte_order() {
    let cases: [(&str, &[u8], f64, Dtype); 12] = [
        ("f8", &0.1_f64.to_le_bytes(), 0.1, Dtype::F64),
        ("f4", &1.5_f32.to_le_bytes(), 1.5, Dtype::F32),
        ("f2", &[0, 0xc1], -2.5, Dtype::F16),
        ("i8", &(-3_i64).to_le_bytes(), -3.0, Dtype::F64),
        ("i4", &(-3_i32).to_le_bytes(), -3.0, Dtype::F64),
        ("i2", &(-3_i16).to_le_bytes(), -3.0, Dtype::F64),
        ("i1", &[253], -3.0, Dtype::I8),
        ("u8", &(1_u64 << 63).to_le_bytes(), 2_f64.powi(63), Dtype::F64),
        ("u4", &(1_u32 << 31).to_le_bytes(), 2_f64.powi(31), Dtype::F64),
        ("u2", &[0, 128], 32768.0, Dtype::F64),
        ("u1", &[253], 253.0, Dtype::F64),
        ("b1", &[1], 1.0, Dtype::F64),
    ];
    for (code, little, value, dtype) in cases {
        let big: Vec<_> = little.iter().rev().copied().collect();
        for (order, element) in [('<', little), ('>', &big)] {
            let bytes = file(&format!("'{order}{code}'"), "False", "(2,)", &element.repeat(2));
            let array = read::<f64>(&bytes).unwrap();
            assert_eq!(array.values(), [value; 2], "{order}{code}");
            assert!(array.is_vector() && array.layout() == DenseLayout::vector(2));
            assert_eq!(
                with_file("a.npy", bytes, |path| Source::new(path)?.dtype()).unwrap(),
                dtype
            );
        }
    }
}

#[test]
fn both_orders_give_the_same_matrix() {
    for (fortran, data) in [("False", [1, 2, 3, 4, 5, 6]), ("True", [1, 4, 2, 5, 3, 6])] {
        let array = read::<f32>(&file("'|u1'", fortran, "(2, 3)", &data)).unwrap();
        let view = array.as_dense();
        assert_eq!([view.get(0, 2), view.get(1, 0)], [Some(&3.0), Some(&4.0)]);
        assert!(!array.is_vector());
    }
}

#[test]
fn bad_files_name_the_cause() {
    let c_order = |descr, shape, data: &[u8]| file(descr, "False", shape, data);
    let nested = format!("{}{}", "[".repeat(200), "]".repeat(200));
    for (bytes, cause) in [
        (c_order("'<c16'", "(1,)", &[0; 16]), "the values are complex"),
        (c_order("'|O'", "(1,)", &[]), "pickled Python objects"),
        (c_order("'<U3'", "(1,)", &[0; 12]), "the type <U3"),
        (c_order("[('a', '<f8')]", "(1,)", &[0; 8]), "a structured type"),
        (c_order(&nested, "(1,)", &[]), "a structured type"),
        (c_order("'|u1'", "()", &[0]), "1-D or 2-D array, but this one has shape []"),
        (c_order("'|u1'", "(1, 1, 2)", &[0; 2]), "has shape [1, 1, 2]"),
        (c_order("'<f4'", "(3,)", &[0; 11]), "ends after 2 of the 3 entries"),
        (c_order("'<f4'", "(3,)", &[0; 13]), "goes on past the 3 entries"),
        (c_order("'<f4'", "(1000000000000,)", &[]), "after 0 of the 1000000000000"),
        (c_order("'<f4'", "(4294967296, 4294967296)", &[]), "a shape that memory could hold"),
        (c_order("'<f4'", "(-1,)", &[]), "a shape that memory could hold"),
        (c_order("'<f8'", "(1,)", &1e39_f64.to_le_bytes()), "1e39 is too large for f32"),
        (file("'<f4'", "1", "(0,)", &[]), "a valid .npy header"),
        (c_order("'<f4'", "(0,)", &[])[..20].to_vec(), "a whole header"),
        (b"\x93NUMPY\x02\0\xff\xff\xff\xff".to_vec(), "at most 10000 bytes"),
        (b"1.0 2.0 3.0".to_vec(), "the signature of a NumPy .npy file"),
    ] {
        let message = read::<f32>(&bytes).unwrap_err();
        assert!(message.starts_with("a.npy: ") && message.contains(cause), "{message}");
    }
}

#[test]
fn a_damaged_file_is_refused_or_consistent() {
    let clean = file("'<i2'", "False", "(2, 3)", &[1; 12]);
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..1500 {
        match read::<f32>(&mutate(&clean, b"0129(),'[]{}<>|fiuUV -+\0\x02\xff", &mut random)) {
            Ok(array) => {
                let layout = array.as_dense().layout();
                assert_eq!(array.values().len(), layout.rows() * layout.cols());
            }
            Err(message) => assert!(message.starts_with("a.npy: "), "{message}"),
        }
    }
}

#[test]
fn vectors_round_trip_in_every_type() {
    fn check<T: Element>(stored: Dtype) {
        let values: Vec<_> = (0..40_000).map(|i| T::from_f64(f64::from(i) / 3.0)).collect();
        with_file("y.npy", "old", |path| {
            write_npy_vector(&path, &values).unwrap();
            assert_eq!(Source::new(&path).unwrap().dtype().unwrap(), stored);
            let array = read_npy::<T>(&path).unwrap();
            assert!(array.is_vector() && array.values() == values);
        });
    }
    check::<f64>(Dtype::F64);
    check::<f32>(Dtype::F32);
    check::<f16>(Dtype::F16);
    check::<bf16>(Dtype::F32);
}

#[test]
fn views_round_trip_with_any_strides() {
    let data: Vec<_> = (0..40).map(f64::from).collect();
    for layout in [
        DenseLayout::row_major(2, 3),
        DenseLayout::col_major(2, 3),
        DenseLayout::strided(3, 2, 9, 2),
        DenseLayout::strided(3, 2, 0, 7),
        DenseLayout::vector(4),
        DenseLayout::row_major(5, 0),
        DenseLayout::col_major(0, 5),
    ] {
        let view = DenseRef::new(&data, layout).unwrap();
        let array = with_file("y.npy", "", |path| {
            write_npy_matrix(&path, &view).unwrap();
            read_npy::<f64>(&path).unwrap()
        });
        assert!(!array.is_vector());
        assert_eq!((array.layout().rows(), array.layout().cols()), (layout.rows(), layout.cols()));
        for (row, col) in (0..5).flat_map(|row| (0..5).map(move |col| (row, col))) {
            assert_eq!(array.as_dense().get(row, col), view.get(row, col), "{layout}");
        }
    }
}

#[cfg(unix)]
#[test]
fn outputs_have_ordinary_permissions_and_respect_what_they_replace() {
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, symlink};

    with_file("old.npy", "", |old| {
        let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
        let (new, link) = (old.with_file_name("new.npy"), old.with_file_name("link.npy"));
        write_npy_vector(&new, &[1.0]).unwrap();
        assert_eq!(mode(&new), mode(&old));

        fs::set_permissions(&old, fs::Permissions::from_mode(0o640)).unwrap();
        symlink(&old, &link).unwrap();
        write_npy_vector(&link, &[2.0]).unwrap();
        assert!(link.is_symlink());
        assert_eq!(mode(&old), 0o640);
        assert_eq!(read_npy::<f64>(&old).unwrap().values(), [2.0]);
    });
}
