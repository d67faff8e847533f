//! The types that files store numbers in.

use sparse_format::{Dtype, E4m3, Element, f16};

use crate::Fault;
use crate::fit::Fit;

const _: () = assert!(cfg!(target_endian = "little"), "arrays are read and written in place");

/// A little-endian number in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scalar {
    F64,
    F32,
    F16,
    Bf16,
    E4m3,
    I64,
    I32,
    I16,
    I8,
    U64,
    U32,
    U16,
    U8,
    Bool,
}

impl Scalar {
    pub(crate) fn size(self) -> usize {
        match self {
            Self::F64 | Self::I64 | Self::U64 => 8,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F16 | Self::Bf16 | Self::I16 | Self::U16 => 2,
            Self::E4m3 | Self::I8 | Self::U8 | Self::Bool => 1,
        }
    }

    /// The same type, if a matrix can be multiplied in it.
    pub(crate) fn element(self) -> Option<Dtype> {
        match self {
            Self::F64 => Some(Dtype::F64),
            Self::F32 => Some(Dtype::F32),
            Self::F16 => Some(Dtype::F16),
            Self::Bf16 => Some(Dtype::Bf16),
            Self::E4m3 => Some(Dtype::E4m3),
            Self::I8 => Some(Dtype::I8),
            _ => None,
        }
    }

    /// The element type to read it as, unless the user names another.
    pub(crate) fn dtype(self) -> Dtype {
        self.element().unwrap_or(Dtype::F64)
    }

    /// Appends the numbers in `bytes` to `values`, which has room for them.
    pub(crate) fn decode<T: Element>(
        self,
        bytes: &[u8],
        fit: Fit,
        values: &mut Vec<T>,
    ) -> Result<(), Fault> {
        if self.element() == Some(T::DTYPE) {
            values
                .extend(bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned::<T>));
            return Ok(());
        }
        // Going through `f64` compiles each decoder once, and not once for each element type.
        let mut wide = [0.0; 512];
        for piece in bytes.chunks(wide.len() * self.size()) {
            let wide = &mut wide[..piece.len() / self.size()];
            self.widen(piece, fit, wide)?;
            values.extend(wide.iter().map(|&value| T::from_f64(value)));
        }
        Ok(())
    }

    fn widen(self, bytes: &[u8], fit: Fit, wide: &mut [f64]) -> Result<(), Fault> {
        fn each<const N: usize>(bytes: &[u8], wide: &mut [f64], widen: impl Fn([u8; N]) -> f64) {
            wide.iter_mut().zip(bytes.as_chunks().0).for_each(|(wide, &raw)| *wide = widen(raw));
        }
        macro_rules! integers {
            ($type:ty) => {{
                each(bytes, wide, |raw| <$type>::from_le_bytes(raw) as f64);
                if fit == Fit::Exact {
                    let mut given =
                        bytes.as_chunks().0.iter().map(|&raw| <$type>::from_le_bytes(raw));
                    if let Some(lost) = given.find(|&int| int as f64 as i128 != i128::from(int)) {
                        return Err(fit.refuse(lost.to_string()));
                    }
                }
            }};
        }
        match self {
            Self::F64 => each(bytes, wide, f64::from_le_bytes),
            Self::F32 => each(bytes, wide, |raw| widen_f32(u32::from_le_bytes(raw))),
            Self::F16 => each(bytes, wide, |raw| widen_f16(u16::from_le_bytes(raw))),
            Self::Bf16 => each(bytes, wide, |[a, b]| widen_f32(u32::from_le_bytes([0, 0, a, b]))),
            Self::E4m3 => each(bytes, wide, |[raw]| E4m3::from_bits(raw).to_f64()),
            Self::I64 => integers!(i64),
            Self::U64 => integers!(u64),
            Self::I32 => each(bytes, wide, |raw| i32::from_le_bytes(raw).into()),
            Self::I16 => each(bytes, wide, |raw| i16::from_le_bytes(raw).into()),
            Self::I8 => each(bytes, wide, |raw| i8::from_le_bytes(raw).into()),
            Self::U32 => each(bytes, wide, |raw| u32::from_le_bytes(raw).into()),
            Self::U16 => each(bytes, wide, |raw| u16::from_le_bytes(raw).into()),
            Self::U8 => each(bytes, wide, |[raw]| raw.into()),
            Self::Bool => each(bytes, wide, |[raw]| (raw != 0).into()),
        }
        match wide.iter().find(|&&value| !fit.admits(value)) {
            Some(value) if value.abs() < 1e6 => Err(fit.refuse(value.to_string())),
            Some(value) => Err(fit.refuse(format!("{value:e}"))),
            None => Ok(()),
        }
    }
}

/// A NaN with these 52 bits of mantissa.
pub(crate) fn nan(is_negative: bool, mantissa: u64) -> f64 {
    f64::from_bits(u64::from(is_negative) << 63 | f64::INFINITY.to_bits() | mantissa)
}

/// Keeps every bit of a NaN, which the processor's own conversion does not.
#[inline]
fn widen_f32(bits: u32) -> f64 {
    let value = f32::from_bits(bits);
    if value.is_nan() { nan(bits >> 31 == 1, u64::from(bits << 9) << 20) } else { value.into() }
}

#[inline]
fn widen_f16(bits: u16) -> f64 {
    let value = f16::from_bits(bits);
    if value.is_nan() { nan(bits >> 15 == 1, u64::from(bits << 6) << 36) } else { value.to_f64() }
}
