//! A tensor's bytes, as elements.

use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::PoisonError;

use safetensors::Dtype as StoredType;
use safetensors::tensor::TensorInfo;
use sparse_format::{Dtype, Element};

use super::shard::Shard;
use crate::Fault;
use crate::fit::Fit;
use crate::limits::{check_memory, reserve, zeroed};
use crate::scalars::Scalar;

#[derive(Clone, Copy)]
pub(super) struct Tensor<'a> {
    pub(super) info: &'a TensorInfo,
    pub(super) shard: &'a Shard,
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
        let mut file = self.shard.file.lock().unwrap_or_else(PoisonError::into_inner);
        let what = "the file was cut short or became unreadable after it was opened";
        file.seek(SeekFrom::Start(self.shard.data_start + offset as u64))
            .and_then(|_| file.read_exact(bytemuck::cast_slice_mut(&mut values)))
            .map_err(|error| Fault::Damaged { what, cause: error.to_string() })?;
        Ok(values)
    }

    /// Some of its bytes, in pieces of whole elements.
    pub(super) fn pieces(
        self,
        bytes: Range<usize>,
    ) -> impl Iterator<Item = Result<Vec<u8>, Fault>> {
        const PIECE_BYTES: usize = 64 << 10;
        let end = bytes.end;
        bytes.step_by(PIECE_BYTES).map(move |first| self.raw(first..end.min(first + PIECE_BYTES)))
    }

    pub(super) fn to_vec<T: Element>(self, fit: Fit) -> Result<Vec<T>, Fault> {
        self.elements(0..self.shape().iter().product(), fit)
    }

    /// Some of its elements, converted to `T`.
    pub(super) fn elements<T: Element>(
        self,
        range: Range<usize>,
        fit: Fit,
    ) -> Result<Vec<T>, Fault> {
        let scalar = self.scalar()?;
        if scalar.element() == Some(T::DTYPE) {
            return self.raw(range);
        }
        check_memory((range.len() * size_of::<T>()) as u64)?;
        let mut values = Vec::new();
        reserve(&mut values, range.len())?;
        let mut pieces = self.pieces(range.start * scalar.size()..range.end * scalar.size());
        pieces.try_for_each(|piece| scalar.decode(&piece?, fit, &mut values))?;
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
            other => {
                let expected = "F64, F32, F16, BF16, F8_E4M3, integers or booleans";
                return Err(Fault::Unexpected { expected, found: other.to_string() });
            }
        })
    }
}
