//! Writes a CSR matrix as SciPy does.

use std::io::{self, Write};
use std::path::Path;

use npyz::Order;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::export::{Export, Progress};
use crate::npy::{type_name, write_header};
use crate::output::write_whole;
use crate::scalars::Scalar;
use crate::{Error, Fault};

const PIECE: usize = 1 << 16;

/// The fastest level that adapts its codes to the data. Level 1 makes random floats larger.
const LEVEL: i64 = 2;

pub(crate) fn write(path: &Path, matrix: &Export<'_>, progress: Progress<'_>) -> Result<(), Error> {
    write_whole(path, |out| -> Result<(), Fault> {
        let mut zip = ZipWriter::new_stream(FailsOnce(Some(out)));
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Deflated)
            .compression_level(Some(LEVEL));
        let start = |zip: &mut ZipWriter<_>, name: &str, stored: &str, shape: &[u64]| {
            let is_large = shape.iter().product::<u64>() >= 1 << 28;
            zip.start_file(format!("{name}.npy"), options.large_file(is_large))?;
            write_header(zip, stored, shape, Order::C)
        };

        let (pattern, shape) = (matrix.pattern, matrix.pattern.shape());
        start(&mut zip, "format", "|S3", &[])?;
        zip.write_all(b"csr")?;
        start(&mut zip, "shape", "<i8", &[2])?;
        zip.write_all(bytemuck::cast_slice(&[shape.rows() as i64, shape.cols() as i64]))?;
        start(&mut zip, "_is_array", "|b1", &[])?;
        zip.write_all(&[1])?;

        let (nnz, mut done) = (pattern.nnz(), 0);
        let mut advance = |count: usize| {
            done += count as u64;
            progress(done, (shape.rows() + 1 + 2 * nnz) as u64);
        };
        for (name, indices) in [("indptr", pattern.offsets()), ("indices", pattern.columns())] {
            start(&mut zip, name, "<i4", &[indices.len() as u64])?;
            for piece in indices.chunks(PIECE) {
                zip.write_all(bytemuck::cast_slice(piece))?;
                advance(piece.len());
            }
        }
        let scalar = match matrix.scalar {
            Scalar::F16 | Scalar::Bf16 | Scalar::E4m3 => Scalar::F32,
            scalar => scalar,
        };
        start(&mut zip, "data", &type_name(scalar), &[nnz as u64])?;
        for first in (0..nnz).step_by(PIECE) {
            let entries = first..nnz.min(first + PIECE);
            zip.write_all(&scalar.encode(&matrix.values(entries.clone())))?;
            advance(entries.len());
        }
        Ok(zip.finish().map(drop).map_err(io::Error::from)?)
    })
}

/// Discards what follows an error. A dropped `ZipWriter` writes on, and would print its failure.
struct FailsOnce<W>(Option<W>);

impl<W: Write> Write for FailsOnce<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(mut out) = self.0.take() {
            out.write_all(bytes)?;
            self.0 = Some(out);
        }
        Ok(bytes.len())
    }

    /// The owner of the writer flushes it at the end.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
