//! Reads a `.npy` file of any real type.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;

use npyz::{Endianness, Order, TypeChar, TypeStr};
use sparse_format::{Dtype, Element, f16};
use tile_layout::DenseLayout;

use super::header::{NUMBERS, read_header};
use crate::limits::{check_memory, reserve};
use crate::scalars::{Decoder, decode, primitive};
use crate::{DenseArray, Error, Fault};

/// Reads a 1-D or 2-D array of floats, integers or booleans, in either order and either byte
/// order, and rounds it to `T`.
///
/// # Errors
/// If the file holds anything else, is not as long as its header says, does not fit in memory, or
/// has a finite value too large for `T`.
pub fn read_npy<T: Element>(path: impl AsRef<Path>) -> Result<DenseArray<T>, Error> {
    let path = path.as_ref();
    Array::open(path).and_then(Array::read).map_err(|fault| fault.in_file(path))
}

/// The element type of a `.npy` file: `f64` for integers and booleans.
///
/// # Errors
/// If the header is not one that [`read_npy`] accepts.
pub fn npy_dtype(path: impl AsRef<Path>) -> Result<Dtype, Error> {
    let path = path.as_ref();
    let array = Array::open(path).map_err(|fault| fault.in_file(path))?;
    Ok(match (array.scalar.type_char(), array.scalar.size_field()) {
        (TypeChar::Float, 2) => Dtype::F16,
        (TypeChar::Float, 4) => Dtype::F32,
        _ => Dtype::F64,
    })
}

/// A file positioned at its first element.
struct Array {
    file: File,
    scalar: TypeStr,
    layout: DenseLayout,
    is_vector: bool,
}

impl Array {
    fn open(path: &Path) -> Result<Self, Fault> {
        let mut file = File::open(path)?;
        let (header, scalar) = read_header(&mut file)?;
        decoder::<f64>(&scalar)?;
        let layout = match (header.shape(), header.order()) {
            (&[len], _) => DenseLayout::vector(len as usize),
            (&[rows, cols], Order::C) => DenseLayout::row_major(rows as usize, cols as usize),
            (&[rows, cols], Order::Fortran) => DenseLayout::col_major(rows as usize, cols as usize),
            (shape, _) => {
                return Err(Fault::Rank { expected: "a 1-D or 2-D", shape: shape.into() });
            }
        };
        Ok(Self { file, scalar, layout, is_vector: header.shape().len() == 1 })
    }

    fn read<T: Element>(self) -> Result<DenseArray<T>, Fault> {
        const PIECE_BYTES: u64 = 1 << 16;
        let Self { mut file, scalar, layout, is_vector } = self;
        let decode = decoder(&scalar)?;
        let (declared, size) = (layout.rows() * layout.cols(), scalar.size_field() as usize);
        let too_few = |found| Fault::TooFewEntries { declared, found };

        // Only a file's length can vouch for its header. A pipe's values grow as they arrive.
        let metadata = file.metadata()?;
        let mut vouched = 0;
        if metadata.is_file() {
            vouched = metadata.len().saturating_sub(file.stream_position()?) as usize / size;
            if vouched < declared {
                return Err(too_few(vouched));
            }
        }
        check_memory((declared * size_of::<T>()) as u64)?;
        let mut values = Vec::new();
        reserve(&mut values, vouched.min(declared))?;

        let mut piece = Vec::new();
        while (&file).take(PIECE_BYTES).read_to_end(&mut piece)? > 0 {
            if values.len() * size + piece.len() > declared * size {
                return Err(Fault::TooManyEntries { declared });
            }
            if scalar.endianness() == Endianness::Big {
                piece.chunks_exact_mut(size).for_each(<[u8]>::reverse);
            }
            reserve(&mut values, piece.len() / size)?;
            decode(&piece, &mut values)?;
            piece.clear();
        }
        if values.len() < declared {
            return Err(too_few(values.len()));
        }
        Ok(DenseArray { values, layout, is_vector })
    }
}

fn decoder<T: Element>(scalar: &TypeStr) -> Result<Decoder<T>, Fault> {
    let refuse = |found| Err(Fault::Unexpected { expected: NUMBERS, found });
    Ok(match (scalar.type_char(), scalar.size_field()) {
        (TypeChar::Float, 8) => |bytes, values| decode(bytes, values, f64::from_le_bytes),
        (TypeChar::Float, 4) => primitive!(f32),
        (TypeChar::Float, 2) => {
            |bytes, values| decode(bytes, values, |raw| f16::from_le_bytes(raw).to_f64())
        }
        (TypeChar::Int, 8) => primitive!(i64),
        (TypeChar::Int, 4) => primitive!(i32),
        (TypeChar::Int, 2) => primitive!(i16),
        (TypeChar::Int, 1) => primitive!(i8),
        (TypeChar::Uint, 8) => primitive!(u64),
        (TypeChar::Uint, 4) => primitive!(u32),
        (TypeChar::Uint, 2) => primitive!(u16),
        (TypeChar::Uint, 1) => primitive!(u8),
        (TypeChar::Bool, 1) => |bytes, values| decode(bytes, values, |[raw]| f64::from(raw != 0)),
        (TypeChar::Complex, _) => return Err(Fault::Complex),
        (TypeChar::Object, _) => return refuse("pickled Python objects".into()),
        _ => return refuse(format!("the type {scalar}")),
    })
}
