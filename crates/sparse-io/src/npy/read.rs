//! Reads a `.npy` file of any type of number.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;

use npyz::Order;
use sparse_format::{Element, Shape};
use tile_layout::DenseLayout;

use super::header::{Header, read_header};
use crate::fit::Fit;
use crate::limits::{check_memory, reserve};
use crate::scalars::Scalar;
use crate::{DenseArray, Error, Fault};

/// Reads a 1-D or 2-D array of floats, integers or booleans, in either order and either byte
/// order, and rounds it to `T`. A complex array needs a complex `T`.
///
/// # Errors
/// If the file holds anything else, is not as long as its header says, does not fit in memory, or
/// has a value that would overflow or saturate `T`, or that an integer `T` cannot hold exactly.
pub fn read_npy<T: Element>(path: impl AsRef<Path>) -> Result<DenseArray<T>, Error> {
    Ok(read_declared(path.as_ref(), Fit::of::<T>())?.0)
}

pub(crate) fn scalar(path: &Path) -> Result<Scalar, Error> {
    Array::open(path).map(|array| array.scalar).map_err(|fault| fault.in_file(path))
}

pub(crate) fn shape(path: &Path) -> Option<Shape> {
    let layout = Array::open(path).ok()?.layout;
    Some(Shape::new(layout.rows(), layout.cols()))
}

pub(crate) fn read_declared<T: Element>(
    path: &Path,
    fit: Fit,
) -> Result<(DenseArray<T>, Scalar), Error> {
    let read = |array: Array| {
        let scalar = array.scalar;
        Ok((array.read(fit)?, scalar))
    };
    Array::open(path).and_then(read).map_err(|fault| fault.in_file(path))
}

/// A file positioned at its first element.
struct Array {
    file: File,
    header: Header,
    scalar: Scalar,
    layout: DenseLayout,
}

impl Array {
    fn open(path: &Path) -> Result<Self, Fault> {
        let mut file = File::open(path)?;
        let header = read_header(&mut file)?;
        let scalar = header.scalar()?;
        let layout = match (&header.shape[..], header.order) {
            (&[len], _) => DenseLayout::vector(len as usize),
            (&[rows, cols], Order::C) => DenseLayout::row_major(rows as usize, cols as usize),
            (&[rows, cols], Order::Fortran) => DenseLayout::col_major(rows as usize, cols as usize),
            _ => return Err(Fault::Rank { expected: "a 1-D or 2-D", shape: header.shape }),
        };
        Ok(Self { file, header, scalar, layout })
    }

    fn read<T: Element>(self, fit: Fit) -> Result<DenseArray<T>, Fault> {
        let Self { mut file, header, scalar, layout } = self;
        let declared = header.len();

        // Only a file's length can vouch for its header. A pipe's values grow as they arrive.
        let metadata = file.metadata()?;
        let mut found = 0;
        if metadata.is_file() {
            found = metadata.len().saturating_sub(file.stream_position()?) as usize / scalar.size();
            if found < declared {
                return Err(Fault::TooFewEntries { declared, found });
            }
        }
        check_memory((declared * size_of::<T>()) as u64)?;
        let mut values = Vec::new();
        reserve(&mut values, found.min(declared))?;
        read_pieces(&header, &mut file, &mut |piece| {
            reserve(&mut values, piece.len() / scalar.size())?;
            scalar.decode(piece, fit, &mut values)
        })?;
        Ok(DenseArray { values, layout, is_vector: header.shape.len() == 1 })
    }
}

/// Hands over the numbers after a header as little-endian bytes, and checks how many there are.
pub(crate) fn read_pieces(
    header: &Header,
    reader: &mut dyn Read,
    sink: &mut dyn FnMut(&[u8]) -> Result<(), Fault>,
) -> Result<(), Fault> {
    const PIECE_BYTES: u64 = 1 << 16;
    let (declared, size) = (header.len(), header.scalar()?.size());
    let (mut piece, mut bytes) = (Vec::new(), 0);
    while reader.take(PIECE_BYTES).read_to_end(&mut piece)? > 0 {
        bytes += piece.len();
        if bytes > declared * size {
            return Err(Fault::TooManyEntries { declared });
        }
        if header.is_big_endian() {
            piece.chunks_exact_mut(header.scalar()?.part().size()).for_each(<[u8]>::reverse);
        }
        sink(&piece)?;
        piece.clear();
    }
    let found = bytes / size;
    if found < declared { Err(Fault::TooFewEntries { declared, found }) } else { Ok(()) }
}
