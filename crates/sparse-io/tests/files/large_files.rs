//! Matrix Market files that span chunks, batches and gzip members.

use sparse_format::{Coo, Csr};

use crate::packed::gzip;
use crate::{on_threads, read, read_named};

const LINE_LIMIT: usize = 256 << 10;
const THREADS: [usize; 3] = [1, 2, 5];

/// About 2.5 MB of shuffled entries with duplicates, and the matrix they make.
fn shuffled(symmetry: &str) -> (Vec<String>, Csr<f64>) {
    let (side, count) = (1500, 90_000);
    let mut random = fastrand::Rng::with_seed(2);
    let mut lines = vec![
        format!("%%MatrixMarket matrix coordinate real {symmetry}\n"),
        format!("{side} {side} {count}\n"),
    ];
    let mut triplets = Vec::new();
    for _ in 0..count {
        let row = random.usize(..side);
        let (col, value) = (random.usize(..=row), random.f64());
        lines.push(format!("{} {} {value}\n", row + 1, col + 1));
        triplets.push((row, col, value));
        if symmetry == "symmetric" && row != col {
            triplets.push((col, row, value));
        }
    }
    (lines, Coo::from_triplets((side, side), triplets).unwrap().to_csr().unwrap())
}

#[test]
fn every_thread_count_gives_the_same_bits() {
    for symmetry in ["general", "symmetric"] {
        let (lines, expected) = shuffled(symmetry);
        for threads in THREADS {
            assert!(on_threads(threads, || read(lines.concat())).unwrap() == expected);
        }
    }
}

#[test]
fn scattered_entries_and_their_images_reach_their_rows() {
    let (side, mut random) = (200_000, fastrand::Rng::with_seed(4));
    let mut cells: Vec<_> = (2..=side).map(|row| (row, random.usize(1..row))).collect();
    let text = |cells: &[(usize, usize)]| {
        let lines: String = cells.iter().map(|(row, col)| format!("{row} {col} {col}\n")).collect();
        let banner = "%%MatrixMarket matrix coordinate real skew-symmetric";
        format!("{banner}\n{side} {side} {}\n{lines}", cells.len())
    };
    random.shuffle(&mut cells);
    let a = on_threads(3, || read(text(&cells))).unwrap();
    let both = |&(row, col): &(usize, usize)| {
        [(row - 1, col - 1, col as f64), (col - 1, row - 1, -(col as f64))]
    };
    let mut expected: Vec<_> = cells.iter().flat_map(both).collect();
    expected.sort_by_key(|&(row, col, _)| (row, col));
    assert!(a.triplets().eq(expected));
}

#[test]
fn an_ordered_symmetric_file_reaches_rows_on_both_sides() {
    let (side, reach) = (60_000, 25_000);
    let lines: String = (1..=side).map(|col| format!("{} {col} {col}\n", col + reach)).collect();
    let rows = side + reach;
    let text =
        format!("%%MatrixMarket matrix coordinate real symmetric\n{rows} {rows} {side}\n{lines}");
    let a = on_threads(5, || read(text)).unwrap();
    assert_eq!(a.nnz(), 2 * side);
    for (row, col, value) in a.triplets() {
        assert_eq!((row.abs_diff(col), value), (reach, (row.min(col) + 1) as f64));
    }
}

#[test]
fn the_first_fault_is_reported_on_every_thread_count() {
    let (clean, _) = shuffled("general");
    let mut two_faults = clean.clone();
    two_faults[50_000] = "1 1 first\n".into();
    two_faults[60_000] = "1 1 second\n".into();
    let mut surplus_first = two_faults.clone();
    surplus_first[1] = "1500 1500 49990\n".into();
    let mut long_line_later = two_faults.clone();
    long_line_later[50_001] = "9".repeat(LINE_LIMIT);
    for (lines, expected) in [
        (&two_faults[..], "line 50001: expected a value, but found \"first\""),
        (&long_line_later, "line 50001: expected a value, but found \"first\""),
        (&surplus_first, "line 49993: the file goes on past the 49990 entries"),
        (&clean[..80_002], "line 80002: the file ends after 80000 of the 90000 entries"),
    ] {
        for threads in THREADS {
            let message = on_threads(threads, || read(lines.concat())).unwrap_err();
            assert!(message.contains(expected), "{message}");
        }
    }
}

#[test]
fn a_chunk_may_end_at_any_byte_of_a_line() {
    let header = "%%MatrixMarket matrix coordinate real general\n12 34 2\n";
    let entries = "12 34 -5.5e1\r\n1 2 3";
    let expected = read(format!("{header}{entries}")).unwrap();
    for overhang in 0..entries.len() + 2 {
        let comment = "%".repeat(LINE_LIMIT - 1 - overhang);
        assert_eq!(read(format!("{header}{comment}\n{entries}")).unwrap(), expected);
    }
}

#[test]
fn an_array_keeps_its_place_across_chunks() {
    let (rows, cols) = (701, 300);
    let values: String = (0..rows * cols).map(|cell| format!("{cell}\n")).collect();
    let text = format!("%%MatrixMarket matrix array integer general\n{rows} {cols}\n{values}");
    let a = on_threads(1, || read(text)).unwrap();
    assert_eq!(a.nnz(), rows * cols);
    assert!(a.triplets().all(|(row, col, value)| value == (col * rows + row) as f64));
}

#[test]
fn a_line_past_the_limit_is_refused_wherever_it_is() {
    let lines = ["%%MatrixMarket matrix array real general\n", "1 1\n", "1\n"];
    let long = "%".repeat(LINE_LIMIT) + "\n";
    for before in 0..=lines.len() {
        let text = [&lines[..before], &[&long], &lines[before..]].concat().concat();
        let cause = "the line is longer than the limit of 262144 bytes";
        assert_eq!(read(text).unwrap_err(), format!("a.mtx, line {}: {cause}", before + 1));
    }
}

#[test]
fn gzip_members_may_end_anywhere() {
    let (lines, expected) = shuffled("general");
    let text = lines.concat().into_bytes();
    for member_bytes in [text.len(), 99_991] {
        let members: Vec<_> = text.chunks(member_bytes).flat_map(gzip).collect();
        assert!(read_named::<f64>("A.MTX.GZ", members).unwrap() == expected);
    }
}

#[test]
fn damaged_gzip_is_refused() {
    let text = shuffled("general").0.concat().into_bytes();
    let whole = gzip(&text);
    let mut wrong_checksum = whole.clone();
    wrong_checksum[whole.len() - 6] ^= 1;
    for bytes in [&whole[..whole.len() / 2], &whole[..whole.len() - 1], &wrong_checksum, &text, &[]]
    {
        let message = read_named::<f64>("a.mtx.gz", bytes).unwrap_err();
        assert!(
            message.starts_with("a.mtx.gz: the gzip data is damaged or cut short"),
            "{message}"
        );
    }
}
