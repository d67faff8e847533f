//! Small Matrix Market files: what they mean, and what is said about bad ones.

use sparse_format::f16;

use crate::{dense, mutate, read, read_named};

/// A file from the end of its banner and its other lines, with `/` between lines.
fn file(text: &str) -> String {
    format!("%%MatrixMarket matrix {}\n", text.replace(" / ", "\n"))
}

#[track_caller]
fn check(text: &str, nnz: usize, expected: &[&[f64]]) {
    let a = read(file(text)).unwrap();
    assert_eq!(dense(&a), expected);
    assert_eq!(a.nnz(), nnz);
}

#[track_caller]
fn check_refused(bytes: impl AsRef<[u8]>, line: usize, cause: &str) {
    let message = read(bytes).unwrap_err();
    let is_placed = message.starts_with(&format!("a.mtx, line {line}: "));
    assert!(is_placed && message.contains(cause), "{message}");
}

#[test]
fn coordinate_files() {
    check("coordinate real general / 1 2 2 / 1 1 .5 / 1 2 -.25", 2, &[&[0.5, -0.25]]);
    check("coordinate integer general / 1 2 3 / 1 1 1 / 1 2 5 / 1 1 2", 2, &[&[3.0, 5.0]]);
    check("coordinate real general / 1 2 2 / 1 2 4 / 1 1 0", 2, &[&[0.0, 4.0]]);
    check("coordinate pattern general / 2 1 1 / 2 1", 1, &[&[0.0], &[1.0]]);
    check("coordinate real general / 2 4 0", 0, &[&[0.0; 4], &[0.0; 4]]);
    check("coordinate real general / 0 0 0", 0, &[]);
    let by_column = "coordinate real general / 2 2 4 / 1 1 1 / 2 1 2 / 1 2 3 / 2 2 4";
    check(by_column, 4, &[&[1.0, 3.0], &[2.0, 4.0]]);
}

#[test]
fn symmetries_are_expanded_from_either_triangle() {
    for symmetry in ["symmetric", "hermitian"] {
        for entry in ["2 1 3", "1 2 3"] {
            let text = format!("coordinate real {symmetry} / 2 2 2 / 1 1 7 / {entry}");
            check(&text, 3, &[&[7.0, 3.0], &[3.0, 0.0]]);
        }
    }
    let mixed = "coordinate pattern symmetric / 3 3 2 / 2 1 / 2 3";
    check(mixed, 4, &[&[0.0, 1.0, 0.0], &[1.0, 0.0, 1.0], &[0.0, 1.0, 0.0]]);
    let skew = "coordinate real skew-symmetric / 2 2 2 / 1 1 0.0 / 2 1 3";
    check(skew, 3, &[&[0.0, -3.0], &[3.0, 0.0]]);
}

#[test]
fn array_files_are_by_column_and_keep_their_zeros() {
    check("array real general / 2 2 / 1 / 0 / 3 / 4", 4, &[&[1.0, 3.0], &[0.0, 4.0]]);
    check("array integer symmetric / 2 2 / 1 / 2 / 3", 4, &[&[1.0, 2.0], &[2.0, 3.0]]);
    let skew = "array real skew-symmetric / 3 3 / 1 / 2 / 3";
    check(skew, 6, &[&[0.0, -1.0, -2.0], &[1.0, 0.0, -3.0], &[2.0, 3.0, 0.0]]);
    check("array real general / 2 0", 0, &[&[], &[]]);
    check("array real general / 0 2147483647", 0, &[]);
}

#[test]
fn files_as_people_save_them_read_as_the_clean_one() {
    let clean = file("coordinate real general / % note / 2 2 2 / 1 1 1.5e2 / 2 1 -2.5e-101");
    let variants = [
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        clean.replace(' ', "\t"),
        clean.replace(' ', "   ").replace('\n', " \n "),
        format!("\n{}", clean.replace('\n', "\n\n \t\r\n")),
        clean.replace('\n', "\n% between\n"),
        clean.replace('\n', " % beside\n"),
        clean.trim_end().to_owned(),
        clean.to_uppercase(),
        clean.to_lowercase(),
        clean.replace("%%", "%"),
        clean.replace("real", "double"),
        clean.replace("5e2", "5D+02").replace("5e-", "5d-"),
        clean.replace("5e2", "5Q2").replace("5e-", "5-"),
        clean.replace("1 1 1.5", "+1 00000000000001 +1.5"),
    ];
    let expected = read(&clean).unwrap();
    assert_eq!(expected.values(), [150.0, -2.5e-101]);
    for variant in variants {
        assert_eq!(read(&variant).as_ref(), Ok(&expected), "{variant:?}");
    }
    let (before, after) = clean.split_once("note").unwrap();
    let legacy = [before.as_bytes(), b"caf\xe9 \x82\xa0\0", after.as_bytes(), b"%\xff\xfe"];
    assert_eq!(read(legacy.concat()), Ok(expected));
}

#[test]
fn indices_of_every_length_are_exact() {
    let mut columns: Vec<u32> = (0..10).map(|cut| 1_987_654_320 / 10_u32.pow(cut)).collect();
    columns.extend((1..10).flat_map(|power| [10_u32.pow(power) - 1, 10_u32.pow(power)]));
    columns.push(i32::MAX as u32);
    columns.sort_unstable();
    let lines: String = columns.iter().map(|col| format!("1 {col}\n")).collect();
    let text = format!("coordinate pattern general / 1 {} {} / {lines}", i32::MAX, columns.len());
    let a = read(file(&text)).unwrap();
    assert_eq!(a.pattern().columns().iter().map(|col| col + 1).collect::<Vec<_>>(), columns);
}

#[test]
fn bad_headers_name_the_line_and_cause() {
    for (text, line, cause) in [
        ("coordinate complex general / 1 1 0", 1, "the values are complex"),
        ("coordinate real / 1 1 0", 1, "no symmetry"),
        ("coordinate real skew / 1 1 0", 1, "\"skew\"; the choices are general, symmetric"),
        ("array pattern general / 1 1", 1, "a real, complex or integer array"),
        ("coordinate real general / % only", 3, "the number of rows, but found nothing"),
        ("coordinate real general / 2 2", 2, "the number of entries"),
        ("coordinate real general / 2 -2 0", 2, "the number of columns, but found \"-2\""),
        ("array real general / 2 2 4", 2, "the end of the size line"),
        ("coordinate real symmetric / 4 3 0", 2, "must be square, but this one is 4 x 3"),
        ("coordinate real general / 2147483648 1 0", 2, "2147483648 rows are more than"),
        ("coordinate real general / 1 1 99999999999999999999", 2, "entries are more than"),
        ("array real general / 50000 50000", 2, "2500000000 entries are more than"),
    ] {
        check_refused(file(text), line, cause);
    }
    check_refused("", 1, "expected a banner");
    check_refused("1 1 1\n1 1 1\n", 1, "expected a banner");
}

#[test]
fn bad_entries_name_the_line_and_cause() {
    for (kind, entry, cause) in [
        ("real general", "1 1 2,5", "decimal comma"),
        ("real general", "1,1,2.5", "spaces between numbers"),
        ("real general", "0 1 2", "row index is 0; the file looks zero-based"),
        ("real general", "1 0 2", "column index is 0"),
        ("real general", "3 1 2", "row 3 is outside the 2 x 2 matrix"),
        ("real general", "1 4294967297 2", "column 4294967297 is outside"),
        ("real general", "1 1.5", "a column index in plain digits, but found \"1.5\""),
        ("real general", "1 1", "expected a value, but found nothing"),
        ("real general", "1 1 2x", "found \"2x\""),
        ("real general", "1 1 2-3", "found \"2-3\""),
        ("real general", "1 1 \u{2212}2", "found \"\\u{2212}2\""),
        ("real general", "1 1 2 3", "the line to end after its value"),
        ("real general", "1 1 1e999", "\"1e999\" is too large for f64"),
        ("integer general", "1 1 2.5", "expected an integer"),
        ("pattern general", "1 1 2", "no value in a pattern file"),
        ("real skew-symmetric", "2 2 5", "(2, 2) is 5"),
    ] {
        // The comment after the entry makes the text long enough for the fast path.
        let text = format!("coordinate {kind} / 2 2 1 /  / {entry} / % a last comment");
        check_refused(file(&text), 4, cause);
    }
    check_refused(file("array real general / 1 1 / 1 / 2 / x"), 4, "past the 1 entries");
    check_refused(file("array real general / 3 1 / 1 / 2"), 4, "after 2 of the 3 entries");
}

#[test]
fn a_symmetric_file_with_both_triangles_is_not_doubled() {
    let message = read(file("coordinate real symmetric / 2 2 2 / 1 2 3 / 2 1 3")).unwrap_err();
    assert!(message.starts_with("a.mtx: both (2, 1) and (1, 2) are listed"), "{message}");
}

#[test]
fn other_encodings_are_named() {
    let text = file("array real general / 1 1 / 1");
    for mark in ["", "\u{feff}"] {
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            let bytes: Vec<_> = format!("{mark}{text}").encode_utf16().flat_map(order).collect();
            check_refused(bytes, 1, "UTF-16");
        }
    }
    check_refused(text.replace('\n', "\r"), 1, "carriage returns");
    check_refused(b"\x1f\x8b\x08\0", 1, "add .gz to its name");
}

#[test]
fn only_a_listed_infinity_is_infinite() {
    let half = |text| read_named::<f16>("a.mtx", file(text));
    let a = half("array real general / 1 4 / 65519 / -Inf / NaN / 1e-30").unwrap();
    assert_eq!(format!("{:?}", a.values()), "[65504.0, -inf, NaN, 0.0]");
    assert_eq!(
        half("array real general / 1 1 / 65520").unwrap_err(),
        "a.mtx, line 3: \"65520\" is too large for f16"
    );
    assert_eq!(
        half("coordinate real general / 1 2 2 / 1 2 4e4 / 1 2 4e4").unwrap_err(),
        "a.mtx: the sum of the entries at (1, 2) is too large for f16"
    );
    let a = half("coordinate real symmetric / 2 2 2 / 2 1 inf / 2 1 1").unwrap();
    assert_eq!(a.values(), [f16::INFINITY; 2]);
}

#[test]
fn a_header_that_promises_too_much_is_an_error() {
    // Which of the two depends on the machine.
    let message = read(file("coordinate real general / 9 9 2147483647 / 1 1 1")).unwrap_err();
    assert!(message.contains("MiB are available") || message.contains("after 1 of"), "{message}");
}

#[test]
fn the_fast_and_the_general_parser_agree_on_damaged_files() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut accepted = 0;
    for (header, body) in [
        ("coordinate real general / 99 99 3", "1 2 1.5e3\n31 4 -.25\n7 77 1D2"),
        ("coordinate integer skew-symmetric / 99 99 3", "2 1 15\n31 4 -2\n7 7 0"),
        ("coordinate pattern symmetric / 99 99 4", "2 1\n31 4\n7 7\n98 76"),
        ("array real symmetric / 2 2", "1.5\n-2e10\ninf"),
    ] {
        for _ in 0..400 {
            let body = mutate(body.as_bytes(), b"019 \t\r\n\x0c.,+-eD%:/\0\xff", &mut random);
            // Only the general parser takes a line with a comment.
            let [fast, general] = [&b"\n"[..], b"%\n"].map(|ending| {
                let lines = body.split(|&byte| byte == b'\n').flat_map(|line| [line, ending]);
                read([file(header).into_bytes(), lines.collect::<Vec<_>>().concat()].concat())
            });
            assert_eq!(fast, general, "{}", body.escape_ascii());
            accepted += usize::from(fast.is_ok());
        }
    }
    assert!(accepted > 100, "only {accepted} files reached the end");
}
