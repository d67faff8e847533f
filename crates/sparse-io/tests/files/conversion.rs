//! Writing sparse matrices, and converting between formats.

use std::fs;
use std::io::{Cursor, Read};

use sparse_format::{Csr, bf16};
use sparse_io::{
    Conversion, Source, read_matrix_market, read_npz, write_matrix_market, write_npy_matrix,
    write_npy_vector, write_npz,
};
use tile_layout::{DenseLayout, DenseRef};
use zip::{CompressionMethod, ZipArchive};

use crate::npz::{self, Array, vector};
use crate::{message, on_threads, with_file};

/// Converts along a chain of names, and gives the last file.
fn convert(bytes: impl AsRef<[u8]>, names: &[&str]) -> Result<Vec<u8>, String> {
    with_file(names[0], bytes, |mut path| {
        for name in &names[1..] {
            let source = Source::new(&path).unwrap();
            path.set_file_name(name);
            let job = Conversion::read(&source, &path).map_err(|error| message(&error, &path))?;
            job.write(|done, total| assert!(done <= total)).unwrap();
        }
        Ok(fs::read(path).unwrap())
    })
}

/// A `.npz` file of one row, with `data` in these columns.
fn row(columns: &[u8], data: Array) -> Vec<u8> {
    let indices =
        [vector("row", "|u1", &vec![0_u8; columns.len()]), vector("col", "|u1", columns), data];
    npz::file(&npz::matrix("coo", [1, 255], &indices), CompressionMethod::Stored)
}

#[track_caller]
fn check_data<T: bytemuck::Pod>(npz: &[u8], stored: &str, values: &[T]) {
    let (mut zip, mut data) = (ZipArchive::new(Cursor::new(npz)).unwrap(), Vec::new());
    zip.by_name("data.npy").unwrap().read_to_end(&mut data).unwrap();
    let (header, found) = data.split_at(data.len() - size_of_val(values));
    assert!(String::from_utf8_lossy(header).contains(stored), "{}", header.escape_ascii());
    assert_eq!(found, bytemuck::cast_slice::<_, u8>(values));
}

#[test]
fn every_bit_of_a_float_survives_text() {
    let mut random = fastrand::Rng::with_seed(9);
    let (sign, infinity) = (1 << 63, f64::INFINITY.to_bits());
    let mut bits = vec![0, 1, infinity, infinity - 1, infinity + 1, f64::NAN.to_bits()];
    bits.extend([0.1, 1e15, 1e22, 2_f64.powi(53), 2_f64.powi(63)].map(f64::to_bits));
    bits.extend((0..100).map(|_| random.u64(..sign)));
    bits.extend(bits.clone().into_iter().map(|bits| bits | sign));
    let columns: Vec<_> = (0..bits.len() as u8).collect();
    let original = row(&columns, vector("data", "<f8", &bits));
    let chain = ["a.npz", "b.mtx", "c.MTX.gz", "c.MTX.gz", "d.npz", "d.npz"];
    check_data(&convert(original, &chain).unwrap(), "<f8", &bits);
}

#[test]
fn npz_keeps_the_element_type() {
    fn check<T: bytemuck::Pod>(stored: &str, values: [T; 2]) {
        let original = row(&[0, 1], vector("data", stored, &values));
        check_data(&convert(original, &["a.npz", "b.npz"]).unwrap(), stored, &values);
    }
    check("<f4", [0xFF80_0001_u32, 1]);
    check("|b1", [0_u8, 1]);
    check("|i1", [i8::MIN, i8::MAX]);
    check("<u2", [0, u16::MAX]);
    check("<i4", [i32::MIN, i32::MAX]);
    check("<i8", [i64::MIN, (1 << 53) - 1]);
    check("<u8", [1_u64 << 63, 0]);

    let halves = row(&[0, 1], vector("data", "<f2", &[0xFC01_u16, 0x3C00]));
    let widened = [0xFF80_2000, 1_f32.to_bits()];
    check_data(&convert(halves, &["a.npz", "b.npz"]).unwrap(), "<f4", &widened);
    let unsigned = "%%MatrixMarket matrix array unsigned-integer general\n1 1\n7";
    check_data(&convert(unsigned, &["a.mtx", "b.npz"]).unwrap(), "<u8", &[7_u64]);
    let outgrown = row(&[0, 0], vector("data", "|i1", &[100_i8, 100]));
    check_data(&convert(outgrown, &["a.npz", "b.npz"]).unwrap(), "<i8", &[200_i64]);
}

#[test]
fn text_keeps_its_field() {
    for (field, entries) in [
        ("real", "1 2 -0.0\n3 1 0.1\n3 3 7\n"),
        ("integer", "1 2 0\n3 1 -9223372036854775808\n3 3 7\n"),
        ("unsigned-integer", "1 2 0\n3 1 9223372036854775808\n3 3 7\n"),
        ("pattern", "1 2\n3 1\n3 3\n"),
    ] {
        let text = format!("%%MatrixMarket matrix coordinate {field} general\n4 3 3\n{entries}");
        let between = if field == "pattern" { "b.mtx.gz" } else { "b.npz" };
        let written = convert(&text, &["a.mtx", between, "c.mtx"]).unwrap();
        assert_eq!(String::from_utf8(written).unwrap(), text);
    }
}

#[test]
fn integers_are_never_rounded() {
    let text =
        |entries| format!("%%MatrixMarket matrix coordinate integer general\n1 1 2\n{entries}");
    let (odd, large) = ((1_i64 << 53) + 1, 1_i64 << 53);
    for (name, bytes, cause) in [
        ("a.npz", row(&[0], vector("data", "<i8", &[odd])), "9007199254740993 exactly"),
        ("a.npz", row(&[0], vector("data", "<u8", &[u64::MAX])), "18446744073709551615 exactly"),
        ("a.npz", row(&[0, 0], vector("data", "<i8", &[large, 1])), "the sum of the entries"),
        ("a.npy", npz::array("", "<i8", "(1, 1)", &[odd]).1, "9007199254740993 exactly"),
        ("a.mtx", text("1 1 -9007199254740993\n1 1 0").into(), "line 3: f64 cannot hold"),
        ("a.mtx", text("1 1 9007199254740992\n1 1 1").into(), "the sum of the entries at (1, 1)"),
        ("a.mtx", text("1 1 1e23\n1 1 0").into(), "f64 cannot hold \"1e23\" exactly"),
        ("a.mtx", text("1 1 9007199254740992.5\n1 1 0").into(), "f64 cannot hold"),
        ("a.mtx", text("1 1 1e20\n1 1 1").into(), "the sum of the entries at (1, 1)"),
    ] {
        let message = convert(bytes, &[name, "b.npz"]).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_large_integer_is_exact_however_it_is_spelled() {
    let huge = 2_f64.powi(200);
    for (word, value) in [
        ("1e20", 1e20),
        ("-0.10D+21", -1e20),
        ("+00100000000000000000000.0", 1e20),
        (&format!("{huge:.0}"), huge),
    ] {
        let banner = "%%MatrixMarket matrix coordinate integer general";
        let text = format!("{banner}\n1 1 2\n1 1 {word}\n1 1 {word}");
        check_data(&convert(text, &["a.mtx", "b.npz"]).unwrap(), "<f8", &[2.0 * value]);
    }
}

/// Other programs open these, so their arrays, types and order never change.
#[test]
fn numpy_files_keep_their_form() {
    fn spelled(file: &[u8]) -> String {
        let (header, data) = file.split_at(10 + usize::from(file[8]));
        assert!(header.starts_with(b"\x93NUMPY\x01\0") && header.len().is_multiple_of(16));
        format!("{} {data:?}", str::from_utf8(&header[10..]).unwrap().replace([' ', '\n'], ""))
    }
    let text = "%%MatrixMarket matrix coordinate real general\n1 3 1\n1 3 2";
    let mut zip =
        ZipArchive::new(Cursor::new(convert(text, &["a.mtx", "b.npz"]).unwrap())).unwrap();
    let mut files: Vec<_> = (0..zip.len())
        .map(|index| {
            let (mut member, mut bytes) = (zip.by_index(index).unwrap(), Vec::new());
            member.read_to_end(&mut bytes).unwrap();
            format!("{} {}", member.name(), spelled(&bytes))
        })
        .collect();
    with_file("y.npy", "", |path| {
        write_npy_vector(&path, &[bf16::ONE]).unwrap();
        files.push(spelled(&fs::read(&path).unwrap()));
        let view = DenseRef::new(&[1_i8, 2, 3, 4], DenseLayout::col_major(2, 2)).unwrap();
        write_npy_matrix(&path, &view).unwrap();
        files.push(spelled(&fs::read(&path).unwrap()));
    });
    let array = |name: &str, stored: &str, shape: &str, data: &[u8]| {
        format!("{name}{{'descr':'{stored}','fortran_order':False,'shape':({shape}),}} {data:?}")
    };
    let expected = [
        array("format.npy ", "|S3", "", b"csr"),
        array("shape.npy ", "<i8", "2,", bytemuck::cast_slice(&[1_i64, 3])),
        array("_is_array.npy ", "|b1", "", &[1]),
        array("indptr.npy ", "<i4", "2,", bytemuck::cast_slice(&[0, 1])),
        array("indices.npy ", "<i4", "1,", &2_i32.to_le_bytes()),
        array("data.npy ", "<f8", "1,", &2_f64.to_le_bytes()),
        array("", "<f4", "1,", &1_f32.to_le_bytes()),
        array("", "|i1", "2,2,", &[1, 2, 3, 4]).replace("False", "True"),
    ];
    assert_eq!(files, expected);
}

#[test]
fn matrices_of_many_pieces_or_none_read_back() {
    let long = Source::new("powerlaw:40000:2").unwrap().read_csr::<f64>().unwrap();
    let empty = |rows| Csr::new((rows, 0), vec![0; rows + 1], vec![], vec![]).unwrap();
    with_file("a.mtx.gz", "", |gz| {
        let npz = gz.with_file_name("a.npz");
        for a in [long.transposed().unwrap(), empty(0), empty(3)] {
            on_threads(1, || write_matrix_market(&gz, &a)).unwrap();
            let bytes = fs::read(&gz).unwrap();
            on_threads(3, || write_matrix_market(&gz, &a)).unwrap();
            assert!(fs::read(&gz).unwrap() == bytes && read_matrix_market(&gz).unwrap() == a);
            write_npz(&npz, &a).unwrap();
            assert!(read_npz(&npz).unwrap() == a);
        }
        let short = Csr::new((1, 1), vec![0, 1], vec![0], vec![bf16::from_f32(0.1)]).unwrap();
        write_npz(&npz, &short).unwrap();
        check_data(&fs::read(&npz).unwrap(), "<f4", &[short.values()[0].to_f32()]);
    });
}
