//! Writes coordinate files, a batch of pieces at a time on all threads.

use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use rayon::prelude::*;

use crate::Error;
use crate::export::{Export, Progress};
use crate::fit::GAPS_FROM;
use crate::output::write_whole;
use crate::scalars::Scalar;
use crate::source::has_ending;
use crate::threads::{in_pool, thread_count};

/// About a megabyte of text. It is fixed, so that the bytes do not depend on the thread count.
const PIECE_ENTRIES: usize = 1 << 15;

/// The fastest level that adapts its codes to the data, which digits need.
const LEVEL: Compression = Compression::new(2);

pub(crate) fn write(path: &Path, matrix: &Export<'_>, progress: Progress<'_>) -> Result<(), Error> {
    let (nnz, is_gzip) = (matrix.pattern.nnz(), has_ending(path, ".gz"));
    let piece = |index: usize| {
        let mut text = if index == 0 { header(matrix).into_bytes() } else { Vec::new() };
        write_entries(
            matrix,
            index * PIECE_ENTRIES..nnz.min((index + 1) * PIECE_ENTRIES),
            &mut text,
        );
        if !is_gzip {
            return Ok(text);
        }
        // A gzip file may be a series of members, so each piece is compressed alone.
        let mut member = GzEncoder::new(Vec::new(), LEVEL);
        member.write_all(&text)?;
        member.finish()
    };
    let pieces = nnz.div_ceil(PIECE_ENTRIES).max(1);
    let at_once = (4 * thread_count()).min(64);
    write_whole(path, |out| -> io::Result<()> {
        for first in (0..pieces).step_by(at_once) {
            let end = pieces.min(first + at_once);
            for bytes in in_pool(|| (first..end).into_par_iter().map(piece).collect::<Vec<_>>()) {
                out.write_all(&bytes?)?;
            }
            progress(end as u64, pieces as u64);
        }
        Ok(())
    })
}

fn header(matrix: &Export<'_>) -> String {
    let (shape, nnz) = (matrix.pattern.shape(), matrix.pattern.nnz());
    let field = match matrix.scalar {
        _ if matrix.is_pattern => "pattern",
        scalar if scalar.is_complex() => "complex",
        scalar if scalar.is_float() => "real",
        // This word is SciPy's own, so it is kept for values that it could not read otherwise.
        Scalar::U64
            if !(0..nnz).step_by(PIECE_ENTRIES).all(|first| {
                let values = matrix.values(first..nnz.min(first + PIECE_ENTRIES));
                values.into_iter().all(|value| Scalar::I64.holds(value))
            }) =>
        {
            "unsigned-integer"
        }
        _ => "integer",
    };
    let (rows, cols) = (shape.rows(), shape.cols());
    format!("%%MatrixMarket matrix coordinate {field} general\n{rows} {cols} {nnz}\n")
}

fn write_entries(matrix: &Export<'_>, entries: Range<usize>, text: &mut Vec<u8>) {
    let (offsets, columns) = (matrix.pattern.offsets(), matrix.pattern.columns());
    let (mut row_digits, mut digits) = (itoa::Buffer::new(), itoa::Buffer::new());
    // Rows count from 1 in the file, so a row's entries end at its own offset.
    let mut row = offsets.partition_point(|&offset| offset as usize <= entries.start);
    let mut row_text = row_digits.format(row);
    text.reserve(32 * entries.len());
    let (values, parts) =
        (matrix.values(entries.clone()), 1 + usize::from(matrix.scalar.is_complex()));
    for (entry, parts) in entries.zip(values.chunks(parts)) {
        if offsets[row] as usize <= entry {
            row += offsets[row..].iter().take_while(|&&end| end as usize <= entry).count();
            row_text = row_digits.format(row);
        }
        text.extend(row_text.as_bytes());
        text.push(b' ');
        text.extend(digits.format(columns[entry] + 1).as_bytes());
        for &value in parts.iter().filter(|_| !matrix.is_pattern) {
            text.push(b' ');
            write_value(value, matrix.scalar.is_float(), text);
        }
        text.push(b'\n');
    }
}

/// The fewest digits that read back as the same `f64`.
fn write_value(value: f64, is_float: bool, text: &mut Vec<u8>) {
    const QUIET: u64 = 1 << 51;
    if (value as i64 as f64).to_bits() == value.to_bits() && value.abs() < GAPS_FROM {
        text.extend(itoa::Buffer::new().format(value as i64).as_bytes());
    } else if !is_float {
        text.extend(itoa::Buffer::new().format(value as i128).as_bytes());
    } else if !value.is_nan() {
        text.extend(zmij::Buffer::new().format(value).as_bytes());
    } else {
        text.extend(if value.is_sign_negative() { "-nan" } else { "nan" }.as_bytes());
        let mantissa = value.to_bits() % (2 * QUIET);
        if mantissa != QUIET {
            text.extend(format!("({mantissa:#x})").as_bytes());
        }
    }
}
