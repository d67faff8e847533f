//! The forms in which other libraries store a 2:4 pattern. Their values are in our order.

use super::kept_count;
use crate::error::check_length;
use crate::memory::{collected, zeroed};
use crate::{Element, FormatError, Shape, TwoFour};

impl<T: Element> TwoFour<T> {
    /// Takes the `bitmask` and `compressed` tensors of compressed-tensors' `sparse-24-bitmask` form.
    /// A row has `ceil(cols / 8)` bytes, and column `c` is bit `c % 8` of byte `c / 8`.
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    pub fn from_bitmask(
        shape: impl Into<Shape>,
        bitmask: &[u8],
        values: Vec<T>,
    ) -> Result<Self, FormatError> {
        let shape = shape.into();
        check_length("values", kept_count(shape)?, values.len())?;
        let bytes_per_row = shape.cols().div_ceil(8);
        check_length("bitmask bytes", shape.rows() * bytes_per_row, bitmask.len())?;
        let words = (bitmask.chunks_exact(bytes_per_row.max(1)).flat_map(|row| row.chunks(4)))
            .map(|bytes| bytes.iter().rfold(0, |word, &byte| (word << 8) | u32::from(byte)));
        Self::new(shape, collected(shape.rows() * shape.cols().div_ceil(32), words)?, values)
    }

    /// The pattern as [`from_bitmask`](Self::from_bitmask) takes it.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn to_bitmask(&self) -> Result<Vec<u8>, FormatError> {
        let bytes_per_row = self.shape().cols().div_ceil(8);
        let mut bitmask = zeroed(self.shape().rows() * bytes_per_row)?;
        let rows = self.masks.words().chunks_exact(self.masks.words_per_row().max(1));
        for (bytes, words) in bitmask.chunks_exact_mut(bytes_per_row.max(1)).zip(rows) {
            let given = words.iter().flat_map(|word| word.to_le_bytes());
            bytes.iter_mut().zip(given).for_each(|(byte, given)| *byte = given);
        }
        Ok(bitmask)
    }

    /// Takes what PyTorch's `sparse_semi_structured_from_dense_cutlass` returns: the
    /// little-endian bytes of the reordered metadata, and the values.
    ///
    /// # Errors
    /// Unless elements are 16-bit and both dimensions are multiples of 32. Also if a length is
    /// wrong, or a group's two positions are not in rising order.
    pub fn from_cutlass(
        shape: impl Into<Shape>,
        metadata: &[u8],
        values: Vec<T>,
    ) -> Result<Self, FormatError> {
        let shape = shape.into();
        check_cutlass::<T>(shape)?;
        check_length("values", kept_count(shape)?, values.len())?;
        check_length("metadata bytes", values.len() / 4, metadata.len())?;
        let mut words = zeroed::<u32>(metadata.len() / 4)?;
        let bytes_per_row = shape.cols() / 8;
        for byte in 0..metadata.len() {
            let (row, within) = (byte / bytes_per_row, byte % bytes_per_row);
            let both = metadata[cutlass_place(shape.rows(), row, within)];
            for (half, index) in [both & 0xF, both >> 4].into_iter().enumerate() {
                let (lower, upper) = (index & 3, index >> 2);
                if lower >= upper {
                    return Err(FormatError::GroupIndex { row, group: 2 * within + half, index });
                }
                words[byte / 4] |= ((1 << lower) | (1 << upper)) << (byte % 4 * 8 + 4 * half);
            }
        }
        Self::new(shape, words, values)
    }

    /// The metadata as [`from_cutlass`](Self::from_cutlass) takes it.
    ///
    /// # Errors
    /// Unless elements are 16-bit and both dimensions are multiples of 32.
    pub fn to_cutlass(&self) -> Result<Vec<u8>, FormatError> {
        let shape = self.shape();
        check_cutlass::<T>(shape)?;
        let mut metadata = zeroed(self.values.len() / 4)?;
        let indices = self.masks.to_indices()?;
        for (row, words) in indices.words().chunks(indices.words_per_row().max(1)).enumerate() {
            for (within, byte) in words.iter().flat_map(|word| word.to_le_bytes()).enumerate() {
                metadata[cutlass_place(shape.rows(), row, within)] = byte;
            }
        }
        Ok(metadata)
    }
}

fn check_cutlass<T: Element>(shape: Shape) -> Result<(), FormatError> {
    let tiles = shape.rows().is_multiple_of(32) && shape.cols().is_multiple_of(32);
    if size_of::<T>() == 2 && tiles {
        Ok(())
    } else {
        Err(FormatError::NoCutlassOrder { shape, dtype: T::DTYPE })
    }
}

/// Where CUTLASS puts a byte of a row's index form. It moves 16-bit words.
fn cutlass_place(rows: usize, row: usize, byte: usize) -> usize {
    let (word, interleaved) = (byte / 2, row / 32 * 32 + row % 8 * 4 + row % 32 / 8);
    let place = word / 2 * 2 * rows + interleaved / 2 * 4 + word % 2 * 2 + interleaved % 2;
    2 * place + byte % 2
}
