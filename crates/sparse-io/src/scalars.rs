//! Little-endian numbers in binary files, rounded to an element type.

use sparse_format::Element;

use crate::Fault;
use crate::limits::narrow;

/// Appends the little-endian elements in some bytes.
pub(crate) type Decoder<T> = fn(&[u8], &mut Vec<T>) -> Result<(), Fault>;

pub(crate) fn decode<T: Element, const SIZE: usize>(
    bytes: &[u8],
    values: &mut Vec<T>,
    widen: impl Fn([u8; SIZE]) -> f64,
) -> Result<(), Fault> {
    for &raw in bytes.as_chunks().0 {
        values.push(narrow(widen(raw))?);
    }
    Ok(())
}

/// The [`Decoder`] of a primitive number.
macro_rules! primitive {
    ($type:ty) => {
        |bytes, values| {
            $crate::scalars::decode(bytes, values, |raw| <$type>::from_le_bytes(raw) as f64)
        }
    };
}

pub(crate) use primitive;
