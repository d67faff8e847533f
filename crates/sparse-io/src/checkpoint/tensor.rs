//! A tensor's bytes, as elements.

use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::PoisonError;

use safetensors::Dtype as StoredType;
use safetensors::tensor::TensorInfo;
use sparse_format::{Dtype, Element, TwoFour};

use super::Checkpoint;
use crate::Fault;
use crate::fit::Fit;
use crate::limits::{check_memory, extent, reserve, zeroed};
use crate::scalars::Scalar;

#[derive(Clone, Copy)]
pub(super) struct Tensor<'a> {
    pub(super) info: &'a TensorInfo,
    pub(super) checkpoint: &'a Checkpoint,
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

    /// Its own type, if a matrix can be multiplied in that.
    pub(super) fn element(self) -> Option<Dtype> {
        self.scalar().ok()?.element()
    }

    pub(super) fn byte_len(self) -> usize {
        self.info.data_offsets.1 - self.info.data_offsets.0
    }

    /// Some of its bytes, read as `T`, which `range` counts in. A failure is `Fault::Damaged`.
    pub(super) fn raw<T: bytemuck::Pod>(self, range: Range<usize>) -> Result<Vec<T>, Fault> {
        check_memory((range.len() * size_of::<T>()) as u64)?;
        let mut values = zeroed(range.len())?;
        let offset = self.info.data_offsets.0 + range.start * size_of::<T>();
        let mut file = self.checkpoint.file.lock().unwrap_or_else(PoisonError::into_inner);
        let what = "the file was cut short or became unreadable after it was opened";
        file.seek(SeekFrom::Start(self.checkpoint.data_start + offset as u64))
            .and_then(|_| file.read_exact(bytemuck::cast_slice_mut(&mut values)))
            .map_err(|error| Fault::Damaged { what, cause: error.to_string() })?;
        Ok(values)
    }

    /// Its bytes, in pieces of whole elements.
    pub(super) fn pieces(self) -> impl Iterator<Item = Result<Vec<u8>, Fault>> {
        const PIECE_BYTES: usize = 64 << 10;
        let len = self.byte_len();
        (0..len)
            .step_by(PIECE_BYTES)
            .map(move |first| self.raw(first..len.min(first + PIECE_BYTES)))
    }

    pub(super) fn to_vec<T: Element>(self, fit: Fit) -> Result<Vec<T>, Fault> {
        let scalar = self.scalar()?;
        let len = self.byte_len() / scalar.size();
        if scalar.element() == Some(T::DTYPE) {
            return self.raw(0..len);
        }
        check_memory((len * size_of::<T>()) as u64)?;
        let mut values = Vec::new();
        reserve(&mut values, len)?;
        self.pieces().try_for_each(|piece| scalar.decode(&piece?, fit, &mut values))?;
        Ok(values)
    }

    pub(super) fn scalar(self) -> Result<Scalar, Fault> {
        Ok(match self.info.dtype {
            StoredType::F64 => Scalar::F64,
            StoredType::F32 => Scalar::F32,
            StoredType::F16 => Scalar::F16,
            StoredType::BF16 => Scalar::Bf16,
            StoredType::F8_E4M3 => Scalar::E4m3,
            StoredType::I64 => Scalar::I64,
            StoredType::I32 => Scalar::I32,
            StoredType::I16 => Scalar::I16,
            StoredType::I8 => Scalar::I8,
            StoredType::U64 => Scalar::U64,
            StoredType::U32 => Scalar::U32,
            StoredType::U16 => Scalar::U16,
            StoredType::U8 => Scalar::U8,
            StoredType::BOOL => Scalar::Bool,
            StoredType::C64 => return Err(Fault::Complex {}),
            other => {
                let expected = "F64, F32, F16, BF16, F8_E4M3, integers or booleans";
                return Err(Fault::Unexpected { expected, found: other.to_string() });
            }
        })
    }
}

pub(super) fn read_bitmask_form<T: Element>(
    values: Tensor<'_>,
    bitmask: Tensor<'_>,
    shape: Tensor<'_>,
    fit: Fit,
) -> Result<TwoFour<T>, Fault> {
    let (rows, cols) = match shape.to_vec::<f64>(Fit::of::<f64>())?[..] {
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
    Ok(TwoFour::from_bitmask(
        (rows, cols),
        &bitmask.raw(0..bitmask.byte_len())?,
        values.to_vec(fit)?,
    )?)
}
