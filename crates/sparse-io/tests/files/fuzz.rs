//! Seeded mutations of every kind of file. `SPARSE_FUZZ_ROUNDS` asks for a longer run.

use std::fs;
use std::path::Path;

use fastrand::Rng;
use safetensors::Dtype as Stored;
use sparse_format::{Csr, Element};
use sparse_io::{Conversion, Source};
use zip::CompressionMethod;

use crate::checkpoints::{self, tensor};
use crate::packed::{MATRIX, bzip2, gzip, tar};
use crate::{mutate, npy, npz};

const ALPHABET: &[u8] = b"0123-+.,eD%#;\n\r \t()[]{}'\"<>|fiubUS\0\x01\x02\x03\x80\xff";

/// Large numbers are far past the limits, so that no mutant is a valid matrix of gigabytes.
const WORDS: [&str; 12] = [
    "18446744073709551615",
    "9007199254740993",
    "340282366920938463463374607431768211455",
    "1e999",
    "-128",
    "nan(0x1)",
    "inf",
    "True",
    "\u{feff}",
    "é",
    ", 0",
    "",
];

fn damage(bytes: &[u8], random: &mut Rng) -> Vec<u8> {
    let start = random.usize(..bytes.len());
    let (before, rest) = bytes.split_at(start);
    let word = rest.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
    let (middle, after) = match random.u8(..8) {
        0 | 1 => (random.choice(WORDS).unwrap().as_bytes(), &rest[word..]),
        2 => (&[random.u8(..)][..], &rest[1..]),
        3 => (&[][..], &rest[random.usize(..=rest.len())..]),
        _ => return mutate(bytes, ALPHABET, random),
    };
    [before, middle, after].concat()
}

fn seeds() -> Vec<(&'static str, Vec<u8>)> {
    let text = |rest| ("a.mtx", format!("%%MatrixMarket matrix {rest}").into_bytes());
    let weight = [
        tensor("l.compressed", Stored::I8, &[1, 4], &[1_i8, 2, 0, 4]),
        tensor("l.bitmask", Stored::U8, &[1, 1], &[0xA6_u8]),
        tensor("l.shape", Stored::I64, &[2, 1], &[1_i64, 8]),
    ];
    vec![
        text("coordinate real general\n% note\n3 3 3\n1 1 1.5\n3 2 -2D1\n1 1 nan\n"),
        text("coordinate integer skew-symmetric\n3 3 3\n2 1 100\n2 1 27\n3 1 -1\n"),
        text("coordinate pattern symmetric\n3 3 3\n1 1\n2 1\n2 3\n"),
        text("array real symmetric\n2 2\n1\n0\n3\n"),
        ("a.txt", b"# Undirected graph\n# src dst\n0\t1\n2\t1 # note\n".into()),
        ("a.csv", b",from,to,weight\n0,0,1,\"2\"\n1,2.0,1,-3\n".into()),
        ("a.edgelist", b"0 1 {'weight': np.int64(2)}\n1 2 {}\n".into()),
        ("a.mtx.bz2", bzip2(MATRIX)),
        ("a.tgz", gzip(tar("m/m_b.mtx *m/m.mtx", MATRIX))),
        ("a.tar", tar("*m.mtx", MATRIX)[..1024].into()),
        ("a.smtx", b"2, 3, 3\n0 2 3\n0 2 1\n".into()),
        ("a.npy", npy::file("'>i2'", "True", "(2, 4)", &[0, 1, 0, 0].repeat(4))),
        ("a.safetensors", checkpoints::file(&weight)),
    ]
}

/// A file is refused with its name, or is read as a matrix that converts without a change.
fn check(path: &Path, converts: bool) -> bool {
    let source = Source::new(path).unwrap();
    let (wide, narrow) = (source.read_csr::<f64>(), source.read_matrix::<i8>());
    for error in [wide.as_ref().err(), narrow.as_ref().err()].into_iter().flatten() {
        assert!(error.to_string().starts_with(path.to_str().unwrap()), "{error}");
    }
    let Ok(wide) = wide else { return false };
    if wide.shape().rows().max(wide.shape().cols()) < 100
        && let Ok(dense) = source.read_dense::<f64>()
    {
        assert_eq!(dense.values().len(), wide.shape().rows() * wide.shape().cols());
    }
    if let Ok(narrow) = narrow {
        let narrow = narrow.to_csr().unwrap();
        let narrow = narrow.triplets().map(|(row, col, value)| (row, col, value.to_f64()));
        let is_stored = |entry: &(_, _, f64)| entry.2 != 0.0;
        assert!(narrow.filter(is_stored).eq(wide.triplets().filter(is_stored)));
    }
    let copy = path.with_file_name("copy.mtx");
    if converts && let Ok(job) = Conversion::read(&source, &copy) {
        job.write(|_, _| {}).unwrap();
        let again: Csr<f64> = Source::new(copy.as_os_str()).unwrap().read_csr().unwrap();
        assert_eq!(format!("{again:?}"), format!("{wide:?}"));
    }
    true
}

#[test]
fn no_mutant_panics_or_changes_on_the_way() {
    let rounds = std::env::var("SPARSE_FUZZ_ROUNDS").map_or(100, |text| text.parse().unwrap());
    let (mut random, folder) = (Rng::with_seed(9), tempfile::tempdir().unwrap());
    let (seeds, layouts, mut read) = (seeds(), npz::layouts(), 0);
    for round in 0..rounds {
        let mut mutants: Vec<_> =
            seeds.iter().map(|(name, bytes)| (*name, damage(bytes, &mut random))).collect();
        let (whole, _) = &layouts[round % layouts.len()];
        let method = [CompressionMethod::Stored, CompressionMethod::Deflated][random.usize(..2)];
        mutants.push(("a.npz", damage(&npz::file(whole, method), &mut random)));
        // Damage inside an array gets past the archive's checksums, and at its end past the header.
        for reach in [usize::MAX, 24] {
            let mut arrays = whole.clone();
            let (_, bytes) = &mut arrays[random.usize(..whole.len())];
            if reach == usize::MAX {
                *bytes = damage(bytes, &mut random);
            } else {
                let at = bytes.len() - 1 - random.usize(..reach);
                bytes[at] = *random.choice(b"\0\x01\x02\x03\x04\x7f\xff").unwrap();
            }
            mutants.push(("a.npz", npz::file(&arrays, CompressionMethod::Stored)));
        }
        for (name, bytes) in mutants {
            let path = folder.path().join(name);
            fs::write(&path, &bytes).unwrap();
            let outcome = std::panic::catch_unwind(|| check(&path, round % 8 == 0));
            read +=
                usize::from(outcome.unwrap_or_else(|_| panic!("{name}: {}", bytes.escape_ascii())));
            fs::remove_file(path).unwrap();
        }
    }
    assert!(read > rounds / 4, "only {read} mutants were valid");
}
