//! Compressed files and archives, and the names that writers refuse.

use std::io::Write;

use sparse_format::Csr;
use sparse_io::{Conversion, Source, write_matrix_market};

use crate::{read, read_source, with_file};

pub const MATRIX: &str = "%%MatrixMarket matrix coordinate float general\n2 3 2\n1 1 2\n2 3 0.25\n";
const VECTOR: &str = "%%MatrixMarket matrix array real general\n2 1\n1\n2\n";

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub fn bzip2(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// The member whose name is marked with `*` holds `matrix`, and the others hold a vector.
pub fn tar(names: &str, matrix: &str) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for name in names.split(' ') {
        let (name, text) = name.strip_prefix('*').map_or((name, VECTOR), |name| (name, matrix));
        let mut header = tar::Header::new_gnu();
        // `set_path` would drop a leading "./".
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(text.len() as u64);
        header.set_cksum();
        archive.append(&header, text.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap()
}

#[test]
fn an_archive_gives_its_matrix_and_no_companion() {
    let expected = read(MATRIX).unwrap();
    assert_eq!(expected.values(), [2.0, 0.25]);
    for names in [
        "*m/m.mtx m/m_b.mtx",
        "m/m_b.mtx m/m_names.txt m/other.mtx *m/m.mtx m/m_coord.mtx",
        "./m_1/._m_1.mtx ./m_1/m_1_b.mtx *./m_1/m_1.mtx",
        "README ._any.MTX *any.MTX",
        "*data/data_2.mtx",
        "./m_b.mtx *./m.mtx",
    ] {
        let bytes = tar(names, MATRIX);
        for (name, bytes) in
            [("a (1).tar.gz", gzip(&bytes)), ("a.TGZ", gzip(&bytes)), ("a.tar", bytes)]
        {
            assert_eq!(read_source(name, bytes).as_ref(), Ok(&expected), "{names}");
        }
    }
}

#[test]
fn an_archive_with_no_clear_matrix_says_what_it_holds() {
    for (names, cause) in [
        ("a.mtx b.mtx notes", "may be \"a.mtx\", \"b.mtx\"; unpack it"),
        ("a/a.mtx b/b.mtx", "may be \"a/a.mtx\", \"b/b.mtx\""),
        ("m/m_b.mtx m/m_x.mtx", "may be \"m/m_b.mtx\", \"m/m_x.mtx\""),
        ("notes", "no .mtx file, and its files are \"notes\""),
        ("m/m_b.mtx m/m.rb", "Rutherford-Boeing"),
        ("*m/m.mtx", "a.tgz, member \"m/m.mtx\", line 1: expected a banner"),
    ] {
        let message = read_source::<f64>("a.tgz", gzip(tar(names, "text"))).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_cut_or_a_bad_checksum_is_never_a_matrix() {
    let archive = tar("*m/m.mtx m/m_b.mtx", MATRIX);
    let mut cases = Vec::new();
    for (name, whole) in [("a.tar.gz", gzip(&archive)), ("a.mtx.bz2", bzip2(MATRIX))] {
        cases.extend(
            (1..whole.len()).step_by(3).map(|cut| (name, whole[..whole.len() - cut].to_vec())),
        );
        let (at, mut flipped) = (whole.len() - if name == "a.tar.gz" { 6 } else { 3 }, whole);
        flipped[at] ^= 1;
        cases.extend([(name, flipped), (name, MATRIX.into())]);
    }
    // The first of these leaves 0.2 of 0.25, which would parse.
    let lengths = [512 + MATRIX.len() - 2, 520, 1000, 1100, 1540];
    cases.extend(lengths.map(|length| ("a.tgz", gzip(&archive[..length]))));
    for (name, bytes) in cases {
        let message = read_source::<f64>(name, &bytes).unwrap_err();
        assert!(message.contains("damaged or cut short"), "{} bytes: {message}", bytes.len());
    }
}

#[test]
fn bzip2_streams_may_end_anywhere() {
    for length in [7, 1000] {
        let streams: Vec<_> = MATRIX.as_bytes().chunks(length).flat_map(bzip2).collect();
        assert_eq!(read_source("a.mtx.BZ2", streams), read(MATRIX));
    }
    assert!(read(bzip2(MATRIX)).unwrap_err().contains("add .bz2 to its name"));
}

#[test]
fn no_writer_takes_a_name_that_it_could_not_read_back() {
    let a: Csr<f64> = read(MATRIX).unwrap();
    with_file("in.mtx", MATRIX, |input| {
        for path in ["a.mtx.bz2", "a.tar.gz", "a.tgz", "a.tar"].map(|it| input.with_file_name(it)) {
            assert!(Conversion::read(&Source::new(&input).unwrap(), &path).is_err());
            assert!(write_matrix_market(&path, &a).is_err() && !path.exists());
        }
        write_matrix_market(input.with_extension("out"), &a).unwrap();
    });
}
