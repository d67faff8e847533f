//! The types that files store numbers in.

use sparse_format::{Dtype, E4m3, Element, f16};

use crate::Fault;
use crate::fit::Fit;

const _: () = assert!(cfg!(target_endian = "little"), "arrays are read and written in place");

/// A little-endian number in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Scalar {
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
    Cf64,
    Cf32,
}

impl Scalar {
    pub(crate) fn of(dtype: Dtype) -> Self {
        match dtype {
            Dtype::F64 => Self::F64,
            Dtype::F32 => Self::F32,
            Dtype::F16 => Self::F16,
            Dtype::Bf16 => Self::Bf16,
            Dtype::E4m3 => Self::E4m3,
            Dtype::I32 => Self::I32,
            Dtype::I8 => Self::I8,
            Dtype::Cf64 => Self::Cf64,
            Dtype::Cf32 => Self::Cf32,
            other => unreachable!("no file type was chosen for {other}"),
        }
    }

    /// Whether it is neither an integer nor a boolean.
    pub fn is_float(self) -> bool {
        matches!(self.part(), Self::F64 | Self::F32 | Self::F16 | Self::Bf16 | Self::E4m3)
    }

    /// The type of each part of a complex number. A real type gives itself.
    pub fn part(self) -> Self {
        match self {
            Self::Cf64 => Self::F64,
            Self::Cf32 => Self::F32,
            real => real,
        }
    }

    /// Whether it has two parts.
    pub fn is_complex(self) -> bool {
        self.part() != self
    }

    pub(crate) fn size(self) -> usize {
        match self {
            Self::Cf64 => 16,
            Self::F64 | Self::I64 | Self::U64 | Self::Cf32 => 8,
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
            Self::Cf64 => Some(Dtype::Cf64),
            Self::Cf32 => Some(Dtype::Cf32),
            _ => None,
        }
    }

    /// The element type to read it as, unless the user names another.
    pub fn dtype(self) -> Dtype {
        self.element().unwrap_or(Dtype::F64)
    }

    /// Whether `dtype` has each of its values. The readers see to those of 64-bit integers in `f64`.
    pub fn fits_in(self, dtype: Dtype) -> bool {
        match dtype {
            Dtype::Cf64 | Dtype::Cf32 => self.part().fits_in(dtype.part()),
            _ if self.is_complex() => false,
            Dtype::F64 => true,
            _ if self.element() == Some(dtype) || self == Self::Bool => true,
            Dtype::F32 => self.size() <= 2,
            Dtype::F16 | Dtype::Bf16 => self.size() == 1,
            _ => false,
        }
    }

    /// Whether `f32` or an integer type has this value.
    pub(crate) fn holds(self, value: f64) -> bool {
        let count = (1_u128 << (8 * self.size())) as f64;
        let range = match self {
            Self::F32 => return widen_f32(narrow_f32(value)).to_bits() == value.to_bits(),
            Self::Bool => 0.0..2.0,
            Self::U64 | Self::U32 | Self::U16 | Self::U8 => 0.0..count,
            _ => -count / 2.0..count / 2.0,
        };
        range.contains(&value) && value.fract() == 0.0
    }

    /// The bytes of values that this type holds, or of their parts. Those are `f64`, `f32` or integers.
    pub(crate) fn encode(self, values: &[f64]) -> Vec<u8> {
        match self.part() {
            Self::F64 => bytemuck::cast_slice(values).to_vec(),
            Self::F32 => values.iter().flat_map(|&value| narrow_f32(value).to_le_bytes()).collect(),
            _ => {
                let low_bytes =
                    |&value| (value as i128).to_le_bytes().into_iter().take(self.size());
                values.iter().flat_map(low_bytes).collect()
            }
        }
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
        let (mut wide, size) = ([0.0; 512], self.part().size());
        if self.is_complex() && !T::DTYPE.is_complex() {
            return Err(Fault::Complex {});
        }
        for piece in bytes.chunks(wide.len() * size) {
            let wide = &mut wide[..piece.len() / size];
            self.widen(piece, fit, wide)?;
            match T::DTYPE.is_complex() && self.is_complex() {
                true => values.extend(wide.as_chunks().0.iter().map(|&parts| T::from_parts(parts))),
                false => values.extend(wide.iter().map(|&value| T::from_f64(value))),
            }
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
                if fit.is_exact() {
                    let mut given =
                        bytes.as_chunks().0.iter().map(|&raw| <$type>::from_le_bytes(raw));
                    if let Some(lost) = given.find(|&int| int as f64 as i128 != i128::from(int)) {
                        return Err(fit.refuse(lost.to_string()));
                    }
                }
            }};
        }
        match self {
            Self::F64 | Self::Cf64 => each(bytes, wide, f64::from_le_bytes),
            Self::F32 | Self::Cf32 => each(bytes, wide, |raw| widen_f32(u32::from_le_bytes(raw))),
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

/// The inverse of [`widen_f32`].
fn narrow_f32(value: f64) -> u32 {
    let bits = value.to_bits();
    let nan = (bits >> 63 << 31 | bits << 12 >> 41) as u32 | f32::INFINITY.to_bits();
    if value.is_nan() { nan } else { (value as f32).to_bits() }
}

#[inline]
fn widen_f16(bits: u16) -> f64 {
    let value = f16::from_bits(bits);
    if value.is_nan() { nan(bits >> 15 == 1, u64::from(bits << 6) << 36) } else { value.to_f64() }
}
