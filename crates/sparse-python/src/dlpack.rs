//! Reads the description of an array out of a DLPack capsule. The capsule stays its owner's.

use std::ffi::c_void;

use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::array::{Array, Kind};
use crate::error::{Error, Result};

/// `DLTensor`, with which a `DLManagedTensor` starts.
#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    ndim: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    /// In elements. Null stands for row-major.
    strides: *const i64,
    byte_offset: u64,
}

pub fn array(capsule: &Bound<'_, PyCapsule>) -> Result<Array> {
    // SAFETY: a capsule of this name holds such a tensor, for as long as it lives.
    let tensor = unsafe { capsule.pointer_checked(Some(c"dltensor"))?.cast::<Tensor>().as_ref() };
    let gpu = match tensor.device_type {
        // The host, and its pinned memory.
        1 | 3 => None,
        // A GPU, and managed memory.
        2 | 13 => Some(tensor.device_id as usize),
        other => {
            return Err(Error::of_type(format!(
                "arrays on DLPack's device type {other} are not supported"
            )));
        }
    };
    let kind = match (tensor.code, tensor.lanes) {
        (0, 1) => Kind::Signed,
        (2, 1) => Kind::Float,
        (4, 1) => Kind::BrainFloat,
        (5, 1) => Kind::Complex,
        _ => Kind::Other,
    };
    let (axes, size) = (tensor.ndim as usize, usize::from(tensor.bits / 8));
    let (mut shape, mut strides, mut inner, mut is_contiguous) = ([1; 2], [0; 2], 1, true);
    for axis in (0..axes).rev() {
        // SAFETY: it has an extent for each axis, and a stride unless it has none.
        let (extent, stride) = unsafe {
            let stride = if tensor.strides.is_null() { inner } else { *tensor.strides.add(axis) };
            (*tensor.shape.add(axis), stride)
        };
        is_contiguous &= extent == 1 || stride == inner;
        // The leading axes count as one.
        let place = usize::from(axis > 0 && axis + 1 == axes);
        if shape[place] == 1 {
            strides[place] = (stride as isize).saturating_mul(size as isize);
        }
        shape[place] *= extent as usize;
        inner = inner.saturating_mul(extent);
    }
    if axes > 2 && inner > 0 && !is_contiguous {
        return Err(Error::of_value("an array of more than two axes must be contiguous"));
    }
    let axes = axes.min(2);
    let first = tensor.data.cast::<u8>().wrapping_add(tensor.byte_offset as usize);
    Array::new(first, (kind, size), (axes, shape, strides), gpu)
}
