//! The named arrays in a `.npz` file.

use std::fs::File;
use std::io::{BufReader, ErrorKind, Read};
use std::path::Path;

use sparse_format::{Element, MAX_EXTENT};
use zip::ZipArchive;
use zip::result::ZipError;

use crate::fit::Fit;
use crate::limits::reserve;
use crate::npy::{Header, read_header, read_pieces};
use crate::{Error, Fault};

/// The most that deflate can shrink anything.
const MAX_RATIO: u64 = 1032;

pub(super) struct Archive<'a> {
    pub(super) path: &'a Path,
    zip: ZipArchive<BufReader<File>>,
    file_bytes: u64,
}

impl<'a> Archive<'a> {
    pub(super) fn open(path: &'a Path) -> Result<Self, Error> {
        let open = || {
            let (file, mut start) = (File::open(path)?, Vec::new());
            (&file).take(8).read_to_end(&mut start)?;
            if !start.starts_with(b"PK") {
                return Err(Fault::unexpected(
                    "the signature of a .npz file, a zip archive",
                    &start,
                ));
            }
            let file_bytes = file.metadata()?.len();
            let zip = ZipArchive::new(BufReader::new(file)).map_err(damaged)?;
            Ok(Self { path, zip, file_bytes })
        };
        open().map_err(|fault| fault.in_file(path))
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.zip.index_for_name(&format!("{name}.npy")).is_some()
    }

    /// An array's header, once it is known that the archive could hold what that declares.
    pub(super) fn header(&mut self, name: &'static str) -> Result<Header, Error> {
        self.with_array(name, &mut |_, _| Ok(()))
    }

    /// A short string, of bytes or of Unicode.
    pub(super) fn text(&mut self, name: &'static str) -> Result<Vec<u8>, Error> {
        let mut text = Vec::new();
        self.with_array(name, &mut |_, data| {
            Ok(data.take(64).read_to_end(&mut text).map(drop)?)
        })?;
        text.retain(|&byte| byte != 0);
        Ok(text)
    }

    pub(super) fn values<T: Element>(
        &mut self,
        name: &'static str,
        fit: Fit,
    ) -> Result<Vec<T>, Error> {
        let mut values = Vec::new();
        self.with_array(name, &mut |header, data| {
            let scalar = header.scalar()?;
            reserve(&mut values, header.len())?;
            read_pieces(header, data, &mut |piece| scalar.decode(piece, fit, &mut values))
        })?;
        Ok(values)
    }

    /// Integers of any type, each from 0 up to the limit on extents.
    pub(super) fn indices(&mut self, name: &'static str) -> Result<Vec<u32>, Error> {
        let (mut indices, mut wide) = (Vec::new(), Vec::<f64>::new());
        self.with_array(name, &mut |header, data| {
            let scalar = header.integers()?;
            reserve(&mut indices, header.len())?;
            read_pieces(header, data, &mut |piece| {
                wide.clear();
                scalar.decode(piece, Fit::Exact, &mut wide)?;
                if let Some(index) = wide.iter().find(|i| !(0.0..=MAX_EXTENT as f64).contains(i)) {
                    let expected = "numbers from 0 to the limit of 2147483647";
                    return Err(Fault::Unexpected { expected, found: format!("{index:.0}") });
                }
                indices.extend(wide.iter().map(|&index| index as u32));
                Ok(())
            })
        })?;
        Ok(indices)
    }

    fn with_array(&mut self, name: &'static str, read: Reader<'_>) -> Result<Header, Error> {
        let Array { path, header, mut data, .. } = self.array(name)?;
        read(&header, &mut data).map(|()| header).map_err(|fault| blame(fault, path, name))
    }

    /// Opens an array at its first number.
    pub(super) fn array(&mut self, name: &'static str) -> Result<Array<'_>, Error> {
        if !self.has(name) {
            let names = self.zip.file_names().map(|name| name.trim_end_matches(".npy").to_owned());
            let arrays = names.collect();
            return Err(Fault::NoSparseMatrix { missing: name, arrays }.in_file(self.path));
        }
        let Self { path, zip, file_bytes } = self;
        let opened = zip.by_name(&format!("{name}.npy")).map_err(damaged).and_then(|mut data| {
            let header = read_header(&mut data)?;
            let inflated = data.compressed_size().min(*file_bytes).saturating_mul(MAX_RATIO);
            let (declared, room) = (header.len(), data.size().min(inflated));
            if header.scalar().is_ok_and(|scalar| (declared * scalar.size()) as u64 > room) {
                return Err(not_zip(format_args!("{room} bytes cannot hold {declared} numbers")));
            }
            Ok(Array { path, name, header, data: Box::new(data) })
        });
        opened.map_err(|fault| blame(fault, path, name))
    }
}

/// An array that is being read.
pub(super) struct Array<'a> {
    path: &'a Path,
    name: &'static str,
    pub(super) header: Header,
    data: Box<dyn Read + 'a>,
}

impl Array<'_> {
    /// The parts of its next `count` numbers, which a complex one has two of.
    pub(super) fn next(&mut self, count: usize, fit: Fit) -> Result<Vec<f64>, Error> {
        let mut read = || {
            let (scalar, mut parts) = (self.header.scalar()?, Vec::new());
            if scalar.is_complex() && !fit.dtype().is_complex() {
                return Err(Fault::Complex {});
            }
            let mut bytes = vec![0; count * scalar.size()];
            self.data.read_exact(&mut bytes)?;
            if self.header.is_big_endian() {
                bytes.chunks_exact_mut(scalar.part().size()).for_each(<[u8]>::reverse);
            }
            scalar.part().decode(&bytes, fit, &mut parts).map(|()| parts)
        };
        read().map_err(|fault| blame(fault, self.path, self.name))
    }

    /// Reads to its end, where the archive compares its checksum.
    pub(super) fn finish(mut self) -> Result<(), Error> {
        let rest = std::io::copy(&mut self.data, &mut std::io::sink());
        rest.map(drop).map_err(|error| blame(error.into(), self.path, self.name))
    }
}

fn blame(fault: Fault, path: &Path, name: &'static str) -> Error {
    match fault {
        Fault::Io(error) => damaged(error.into()).in_array(path, name),
        _ => fault.in_array(path, name),
    }
}

type Reader<'a> = &'a mut dyn FnMut(&Header, &mut dyn Read) -> Result<(), Fault>;

fn damaged(error: ZipError) -> Fault {
    match error {
        // The system's errors have a code. A seek is invalid only where the archive misdirects it.
        ZipError::Io(error)
            if error.raw_os_error().is_some() && error.kind() != ErrorKind::InvalidInput =>
        {
            error.into()
        }
        ZipError::Io(error) => not_zip(error),
        _ => not_zip(error),
    }
}

fn not_zip(cause: impl ToString) -> Fault {
    let what = "the zip archive is damaged, cut short or of a kind that NumPy does not write";
    Fault::Damaged { what, cause: cause.to_string() }
}
