//! SciPy's `.npz` files.

use std::io::{Cursor, Write};

use sparse_format::{Csr, Dtype};
use sparse_io::{Source, read_npz};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::{dense, message, npy, with_file};

pub(crate) type Array = (&'static str, Vec<u8>);

pub(crate) fn array<T: bytemuck::Pod>(
    name: &'static str,
    stored: &str,
    shape: &str,
    values: &[T],
) -> Array {
    (name, npy::file(&format!("'{stored}'"), "False", shape, bytemuck::cast_slice(values)))
}

pub(crate) fn vector<T: bytemuck::Pod>(name: &'static str, stored: &str, values: &[T]) -> Array {
    array(name, stored, &format!("({},)", values.len()), values)
}

fn fortran(name: &'static str, shape: &str, values: &[u8]) -> Array {
    (name, npy::file("'|u1'", "True", shape, values))
}

fn ints(name: &'static str, values: &[i32]) -> Array {
    vector(name, "<i4", values)
}

pub(crate) fn matrix(format: &str, shape: [u8; 2], arrays: &[Array]) -> Vec<Array> {
    let start = [array("format", "|S3", "()", format.as_bytes()), vector("shape", "|u1", &shape)];
    [&start, arrays].concat()
}

pub(crate) fn file(arrays: &[Array], method: CompressionMethod) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    // NumPy writes 64-bit sizes whatever the length.
    let options = SimpleFileOptions::default().compression_method(method).large_file(true);
    for (name, bytes) in arrays {
        zip.start_file(format!("{name}.npy"), options).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn read_bytes(bytes: &[u8]) -> Result<Csr<f64>, String> {
    with_file("a.npz", bytes, |path| read_npz(&path).map_err(|error| message(&error, &path)))
}

fn read(arrays: &[Array]) -> Result<Csr<f64>, String> {
    read_bytes(&file(arrays, CompressionMethod::Stored))
}

fn replace(mut arrays: Vec<Array>, replacements: &[Array]) -> Vec<Array> {
    arrays.retain(|old| replacements.iter().all(|new| new.0 != old.0));
    [&arrays, replacements].concat()
}

/// The matrix `[[0, 1, 0, 2], [3, 0, 0, 4]]` in every layout, with the number of entries stored.
pub(crate) fn layouts() -> Vec<(Vec<Array>, usize)> {
    let data = |values: &[f64]| vector("data", "<f8", values);
    let (plain, longs) =
        (data(&[1.0, 2.0, 3.0, 4.0]), |name, values: &[i64]| vector(name, "<i8", values));
    let blocks = |shape, values: &[u8]| array("data", "|u1", shape, values);
    let layouts: [(&str, &[Array], usize); 12] = [
        ("csr", &[ints("indptr", &[0, 2, 4]), ints("indices", &[1, 3, 0, 3]), plain.clone()], 4),
        // Unsorted, with a duplicate, a stored zero and spare room.
        (
            "csr",
            &[
                longs("indptr", &[0, 3, 6]),
                longs("indices", &[3, 1, 3, 3, 2, 0, 9]),
                data(&[0.5, 1.0, 1.5, 4.0, 0.0, 3.0, 9.0]),
            ],
            5,
        ),
        (
            "csc",
            &[
                ints("indptr", &[0, 1, 2, 2, 4]),
                ints("indices", &[1, 0, 1, 0, 7]),
                data(&[3.0, 1.0, 4.0, 2.0, 7.0]),
            ],
            4,
        ),
        (
            "coo",
            &[
                ints("row", &[0, 0, 1, 1]),
                ints("col", &[1, 3, 0, 3]),
                plain.clone(),
                array("_is_array", "|b1", "()", &[1_u8]),
            ],
            4,
        ),
        (
            "coo",
            &[array("coords", "<i8", "(2, 4)", &[0_i64, 0, 1, 1, 1, 3, 0, 3]), plain.clone()],
            4,
        ),
        ("coo", &[fortran("coords", "(2, 4)", &[0, 1, 0, 3, 1, 0, 1, 3]), plain], 4),
        (
            "bsr",
            &[
                ints("indptr", &[0, 2]),
                ints("indices", &[1, 0]),
                blocks("(2, 2, 2)", &[0, 2, 0, 4, 0, 1, 3, 0]),
            ],
            8,
        ),
        (
            "bsr",
            &[
                ints("indptr", &[0, 3]),
                ints("indices", &[0, 1, 3]),
                blocks("(3, 2, 1)", &[0, 3, 1, 0, 2, 4]),
            ],
            6,
        ),
        (
            "bsr",
            &[
                ints("indptr", &[0, 1, 2]),
                ints("indices", &[0, 0]),
                blocks("(2, 1, 4)", &[0, 1, 0, 2, 3, 0, 0, 4]),
            ],
            8,
        ),
        (
            "bsr",
            &[
                ints("indptr", &[0, 2]),
                ints("indices", &[0, 1]),
                fortran("data", "(2, 2, 2)", &[0, 0, 3, 0, 1, 2, 0, 4]),
            ],
            8,
        ),
        (
            "dia",
            &[
                ints("offsets", &[-1, 1, 2, 3]),
                blocks("(4, 4)", &[3, 9, 9, 9, 9, 1, 0, 9, 9, 9, 0, 4, 9, 9, 9, 2]),
            ],
            4,
        ),
        (
            "csr",
            &[
                vector("indptr", ">u2", &[0_u16, 2, 4].map(u16::to_be)),
                ints("indices", &[1, 3, 0, 3]),
                vector("data", ">i2", &[1_i16, 2, 3, 4].map(i16::to_be)),
            ],
            4,
        ),
    ];
    layouts.iter().map(|&(format, arrays, nnz)| (matrix(format, [2, 4], arrays), nnz)).collect()
}

fn first(format: &str) -> Vec<Array> {
    layouts().into_iter().find(|(arrays, _)| arrays[0].1.ends_with(format.as_bytes())).unwrap().0
}

#[test]
fn every_layout_gives_the_same_matrix() {
    for (case, (arrays, nnz)) in layouts().into_iter().enumerate() {
        for method in [CompressionMethod::Stored, CompressionMethod::Deflated] {
            let a = read_bytes(&file(&arrays, method)).unwrap();
            assert_eq!(dense(&a), [[0.0, 1.0, 0.0, 2.0], [3.0, 0.0, 0.0, 4.0]], "case {case}");
            assert_eq!(a.nnz(), nnz, "case {case}");
        }
    }
    let unicode = array("format", "<U3", "()", &['c', 's', 'r'].map(u32::from));
    assert_eq!(read(&replace(first("csr"), &[unicode])), read(&first("csr")));
}

#[test]
fn the_default_type_is_that_of_the_data() {
    for (data, dtype) in [
        (vector("data", "<f4", &[1.0_f32; 4]), Dtype::F32),
        (vector("data", "|i1", &[1_i8; 4]), Dtype::I8),
        (vector("data", "|b1", &[1_u8; 4]), Dtype::F64),
    ] {
        with_file(
            "a.NPZ",
            file(&replace(first("csr"), &[data]), CompressionMethod::Stored),
            |path| {
                let source = Source::new(&path).unwrap();
                assert_eq!(source.dtype().unwrap(), dtype);
                assert_eq!(source.read_csr::<f32>().unwrap().values(), [1.0; 4]);
            },
        );
    }
}

#[test]
fn duplicate_booleans_stay_true() {
    let twice = [ints("row", &[0, 0]), ints("col", &[0, 0]), vector("data", "|b1", &[1_u8, 1])];
    assert_eq!(read(&matrix("coo", [1, 1], &twice)).unwrap().values(), [1.0]);
}

#[test]
fn bad_arrays_name_the_cause() {
    let claim = |name, shape| array(name, "<i4", shape, &[0]);
    for (format, changes, cause) in [
        ("csr", vec![ints("indptr", &[0, 2, 1])], "but found 2 followed by 1"),
        ("csr", vec![ints("indptr", &[0, 2, 5])], "but found 0 to 5 for 4"),
        ("csc", vec![ints("indptr", &[0, 4])], "\"indptr\": expected the shape [5], but found [2]"),
        ("csr", vec![ints("indices", &[1, 3, 0, 4])], "an entry at (1, 4), outside the 2 x 4"),
        ("csr", vec![ints("indices", &[1, 3, -1, 3])], "but found -1"),
        ("coo", vec![vector("col", "<i8", &[1_i64 << 32; 4])], "but found 4294967296"),
        ("coo", vec![vector("row", "<f4", &[0.0_f32; 4])], "expected integers"),
        ("coo", vec![ints("shape", &[2, 4, 1])], "found a 3-D sparse array"),
        ("coo", vec![ints("shape", &[4])], "found a 1-D sparse array"),
        ("coo", vec![vector("shape", "<i8", &[3_000_000_000_i64, 4])], "limit of 2147483647"),
        ("coo", vec![array("data", "<c8", "(4,)", &[0.0; 4])], "the values are complex"),
        ("coo", vec![claim("data", "(2000000000,)")], "bytes cannot hold 2000000000 numbers"),
        ("coo", vec![claim("row", "(4,)")], "ends after 1 of the 4 entries"),
        (
            "coo",
            vec![vector("data", "<f8", &[1e308; 4]), ints("col", &[3; 4])],
            "at (0, 3) is too large",
        ),
        ("bsr", vec![ints("indices", &[2, 0])], "block column 2 is outside"),
        ("bsr", vec![ints("shape", &[2, 5])], "2 x 2 blocks in a 2 x 5 matrix"),
        ("bsr", vec![array("data", "|u1", "(2, 0, 2)", &[0_u8; 0])], "0 x 2 blocks"),
        ("bsr", vec![ints("data", &[1, 2])], "expected a 3-D array"),
        ("csr", vec![array("format", "|S3", "()", b"lil")], "unknown format \"lil\""),
    ] {
        let message = read(&replace(first(format), &changes)).unwrap_err();
        assert!(message.starts_with("a.npz") && message.contains(cause), "{cause}: {message}");
    }
}

#[test]
fn other_files_are_named_for_what_they_are() {
    let whole = file(&first("csr"), CompressionMethod::Stored);
    let mut flipped = whole.clone();
    flipped[whole.windows(8).position(|bytes| bytes == 3_f64.to_le_bytes()).unwrap()] = 1;
    for (bytes, cause) in [
        (file(&[ints("arr_0", &[1])], CompressionMethod::Stored), "its arrays are \"arr_0\""),
        (whole[..whole.len() / 2].to_vec(), "damaged, cut short"),
        (flipped, "array \"data\": the zip archive is damaged"),
        (ints("", &[1]).1, "the signature of a .npz file"),
    ] {
        let message = read_bytes(&bytes).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}
