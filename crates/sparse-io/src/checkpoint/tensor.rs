//! A tensor's bytes, as elements.

use std::borrow::Cow;

use safetensors::Dtype as StoredType;
use safetensors::tensor::TensorInfo;
use sparse_format::{Dtype, Element, TwoFour, bf16, f16};

use crate::Fault;
use crate::limits::{check_memory, extent, reserve, zeroed};
use crate::scalars::{Decoder, decode, primitive};

const _: () = assert!(cfg!(target_endian = "little"), "tensors are read and written in place");

#[derive(Clone, Copy)]
pub(super) struct Tensor<'a> {
    pub(super) info: &'a TensorInfo,
    pub(super) bytes: &'a [u8],
}

/// The tensors that hold one weight.
pub(super) enum Stored<'a> {
    Dense(Tensor<'a>),
    Bitmask { values: Tensor<'a>, bitmask: Tensor<'a>, shape: Tensor<'a> },
}

impl<'a> Tensor<'a> {
    pub(super) fn shape(self) -> &'a [usize] {
        &self.info.shape
    }

    pub(super) fn wrong_rank(self, expected: &'static str) -> Fault {
        Fault::Rank { expected, shape: self.shape().iter().map(|&extent| extent as u64).collect() }
    }

    pub(super) fn float_type(self) -> Option<Dtype> {
        match self.info.dtype {
            StoredType::F64 => Some(Dtype::F64),
            StoredType::F32 => Some(Dtype::F32),
            StoredType::F16 => Some(Dtype::F16),
            StoredType::BF16 => Some(Dtype::Bf16),
            _ => None,
        }
    }

    /// The elements, in place if they are of type `T` and aligned.
    pub(super) fn values<T: Element>(self) -> Result<Cow<'a, [T]>, Fault> {
        match bytemuck::try_cast_slice(self.bytes) {
            Ok(values) if self.float_type() == Some(T::DTYPE) => Ok(Cow::Borrowed(values)),
            _ => self.to_vec().map(Cow::Owned),
        }
    }

    pub(super) fn to_vec<T: Element>(self) -> Result<Vec<T>, Fault> {
        let decode = self.decoder()?;
        let len = self.bytes.len() / (self.info.dtype.bitsize() / 8);
        check_memory((len * size_of::<T>()) as u64)?;
        if self.float_type() == Some(T::DTYPE) {
            let mut values = zeroed(len)?;
            bytemuck::cast_slice_mut(&mut values).copy_from_slice(self.bytes);
            return Ok(values);
        }
        let mut values = Vec::new();
        reserve(&mut values, len)?;
        decode(self.bytes, &mut values)?;
        Ok(values)
    }

    pub(super) fn decoder<T: Element>(self) -> Result<Decoder<T>, Fault> {
        Ok(match self.info.dtype {
            StoredType::F64 => |bytes, values| decode(bytes, values, f64::from_le_bytes),
            StoredType::F32 => primitive!(f32),
            StoredType::F16 => {
                |bytes, values| decode(bytes, values, |raw| f16::from_le_bytes(raw).to_f64())
            }
            StoredType::BF16 => {
                |bytes, values| decode(bytes, values, |raw| bf16::from_le_bytes(raw).to_f64())
            }
            StoredType::I64 => primitive!(i64),
            StoredType::I32 => primitive!(i32),
            StoredType::I16 => primitive!(i16),
            StoredType::I8 => primitive!(i8),
            StoredType::U64 => primitive!(u64),
            StoredType::U32 => primitive!(u32),
            StoredType::U16 => primitive!(u16),
            StoredType::U8 | StoredType::BOOL => primitive!(u8),
            StoredType::C64 => return Err(Fault::Complex),
            other => {
                let expected = "F64, F32, F16, BF16, integers or booleans";
                return Err(Fault::Unexpected { expected, found: other.to_string() });
            }
        })
    }
}

pub(super) fn read_bitmask_form<T: Element>(
    values: Tensor<'_>,
    bitmask: Tensor<'_>,
    shape: Tensor<'_>,
) -> Result<TwoFour<T>, Fault> {
    let (rows, cols) = match shape.values::<f64>()?[..] {
        [rows, cols] if [rows, cols].iter().all(|size| *size >= 0.0 && size.fract() == 0.0) => {
            (extent("rows", rows as u128)?, extent("columns", cols as u128)?)
        }
        ref sizes => {
            let found = format!("{:?}", &sizes[..sizes.len().min(8)]);
            return Err(Fault::Unexpected { expected: "a shape of rows and columns", found });
        }
    };
    let fits = values.shape() == [rows, cols / 2] && bitmask.shape() == [rows, cols.div_ceil(8)];
    if !fits || bitmask.info.dtype != StoredType::U8 {
        let (values, kind, bitmask) = (values.shape(), bitmask.info.dtype, bitmask.shape());
        return Err(Fault::Unexpected {
            expected: "the 2:4 bitmask form: values [M, K/2] and a U8 bitmask [M, K/8]",
            found: format!("{values:?} and {kind} {bitmask:?} for M = {rows} and K = {cols}"),
        });
    }
    Ok(TwoFour::from_bitmask((rows, cols), values.to_vec()?, bitmask.bytes)?)
}
