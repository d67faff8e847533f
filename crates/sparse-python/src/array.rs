//! A vector or a matrix that Python owns: a NumPy array, or a DLPack capsule.

use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods, dtype};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyCapsule;
use sparse_dispatch::sparse_format::backend::Words;
use sparse_dispatch::{Complex, DenseLayout, DenseMut, DenseRef, Dtype, Element, Shape};

use crate::device::Device;
use crate::dlpack;
use crate::error::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Float,
    BrainFloat,
    Complex,
    Signed,
    Other,
}

/// It is only ever an argument of a call from Python, which keeps its memory alive until that returns.
#[derive(Clone, Copy)]
pub struct Array {
    first: *mut u8,
    /// The kind of its elements, and their size.
    element: (Kind, usize),
    pub layout: DenseLayout,
    pub is_vector: bool,
    gpu: Option<usize>,
}

// SAFETY: it stands for a reference to plain numbers.
unsafe impl Send for Array {}
// SAFETY: likewise.
unsafe impl Sync for Array {}

/// Offsets or indices.
#[derive(Clone, Copy)]
pub enum Indices<'a> {
    Narrow(&'a [i32]),
    Wide(&'a [i64]),
}

impl<'a> Indices<'a> {
    pub fn words(self) -> Words<'a> {
        match self {
            Self::Narrow(indices) => Words::Narrow(bytemuck::cast_slice(indices)),
            Self::Wide(indices) => Words::Wide(bytemuck::cast_slice(indices)),
        }
    }
}

impl Array {
    /// The strides are in bytes. Those of a second axis count only if there is one.
    pub fn new(
        first: *mut u8,
        element @ (kind, size): (Kind, usize),
        (axes, mut shape, strides): (usize, [usize; 2], [isize; 2]),
        gpu: Option<usize>,
    ) -> Result<Self> {
        match axes {
            1 => shape[1] = 1,
            2 => {}
            _ => return Err(Error::of_value(format!("expected one or two axes, not {axes}"))),
        }
        let is_empty = shape.contains(&0);
        let step = |axis: usize| match usize::try_from(strides[axis]) {
            _ if is_empty || shape[axis] == 1 => Some(1),
            Ok(bytes) if bytes.is_multiple_of(size) => bytes.checked_div(size),
            _ => None,
        };
        let alignment = if kind == Kind::Complex { size / 2 } else { size };
        let (Some(down), Some(across), true) =
            (step(0), step(1), is_empty || first.addr().is_multiple_of(alignment))
        else {
            return Err(Error::of_value("an array is reversed or not aligned; copy it"));
        };
        // A slice's address must be aligned even if it is empty.
        let first = if is_empty { std::ptr::dangling_mut::<u64>().cast() } else { first };
        let layout = DenseLayout::strided(shape[0], shape[1], down, across);
        Ok(Self { first, element, layout, is_vector: axes == 1, gpu })
    }

    pub fn of_numpy(array: &Bound<'_, PyUntypedArray>) -> Result<Self> {
        let dtype = array.dtype();
        let kind = match (dtype.kind(), dtype.is_native_byteorder()) {
            (b'f', Some(true)) => Kind::Float,
            (b'c', Some(true)) => Kind::Complex,
            (b'i', Some(true)) => Kind::Signed,
            _ => Kind::Other,
        };
        let shape = [0, 1].map(|axis| array.shape().get(axis).copied().unwrap_or_default());
        let strides = [0, 1].map(|axis| array.strides().get(axis).copied().unwrap_or_default());
        // SAFETY: it is a NumPy array.
        let first =
            unsafe { (*numpy::npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr())).data.cast() };
        Self::new(first, (kind, dtype.itemsize()), (array.ndim(), shape, strides), None)
    }

    /// A plain NumPy array that can be read where it lies. A subclass may mean more than its elements.
    pub fn if_plain(object: &Bound<'_, PyAny>) -> Option<Self> {
        object.cast_exact::<PyUntypedArray>().ok().and_then(|array| Self::of_numpy(array).ok())
    }

    /// A new NumPy array, unwritten, for the product of a matrix of this shape with this one.
    pub fn result_of<'py>(self, py: Python<'py>, a: Shape) -> Result<(Bound<'py, PyAny>, Self)> {
        static EMPTY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let (empty, layout) = (EMPTY.import(py, "numpy", "empty")?, self.layout);
        let dtype = match self.dtype() {
            Some(Dtype::F64) => dtype::<f64>(py),
            Some(Dtype::Cf64) => dtype::<Complex<f64>>(py),
            Some(Dtype::Cf32) => dtype::<Complex<f32>>(py),
            _ => dtype::<f32>(py),
        };
        // NumPy's own function raises `MemoryError`, where the binding's would panic.
        let result = match (self.is_vector, layout.col_stride() != 1 && layout.row_stride() == 1) {
            (true, _) => empty.call1((a.rows(), dtype)),
            (false, false) => empty.call1(((a.rows(), layout.cols()), dtype)),
            (false, true) => empty.call1(((a.rows(), layout.cols()), dtype, "F")),
        }?;
        let array = Self::of_numpy(result.cast().map_err(PyErr::from)?)?;
        Ok((result, array))
    }

    /// Whether their first columns, which are contiguous, have a byte in common.
    pub fn overlaps(&self, other: &Self) -> bool {
        let [own, other] = [self, other].map(|array| {
            array.first.addr()..array.first.addr() + array.layout.rows() * array.element.1
        });
        own.start.max(other.start) < own.end.min(other.end)
    }

    pub fn dtype(&self) -> Option<Dtype> {
        match self.element {
            (Kind::Float, 8) => Some(Dtype::F64),
            (Kind::Float, 4) => Some(Dtype::F32),
            (Kind::Float, 2) => Some(Dtype::F16),
            (Kind::BrainFloat, 2) => Some(Dtype::Bf16),
            (Kind::Complex, 16) => Some(Dtype::Cf64),
            (Kind::Complex, 8) => Some(Dtype::Cf32),
            (Kind::Signed, 4) => Some(Dtype::I32),
            _ => None,
        }
    }

    /// Its type, which is one that a matrix can have.
    pub fn float_type(&self) -> Result<Dtype> {
        let dtype = self.dtype().filter(|dtype| Dtype::FLOATS.contains(dtype));
        dtype.ok_or_else(|| Error::of_type("expected float64, float32, float16 or bfloat16"))
    }

    fn check<T: Element>(&self, gpu: Option<usize>) -> Result<*mut T> {
        let name = |gpu: Option<usize>| {
            gpu.map_or("the CPU".to_owned(), |ordinal| format!("cuda:{ordinal}"))
        };
        if self.gpu != gpu {
            return Err(Error::of_value(format!(
                "an array is on {}, but the matrix is on {}",
                name(self.gpu),
                name(gpu)
            )));
        }
        if self.dtype() != Some(T::DTYPE) {
            let found = self.dtype().map_or("another type", Dtype::name);
            return Err(Error::of_type(format!(
                "expected an array of {}, but got one of {found}",
                T::DTYPE
            )));
        }
        Ok(self.first.cast())
    }

    pub fn view<T: Element, D: Device>(&self, device: &D) -> Result<DenseRef<'_, T, D::Space>> {
        // SAFETY: its owner vouches for the elements, whose type and place were checked. Like NumPy's
        // own functions, we leave it to the caller not to write them from another thread.
        Ok(unsafe {
            DenseRef::from_raw_parts(self.check(device.gpu())?, self.layout, device.memory())
        })
    }

    /// For an output, which is new or has been checked against the inputs.
    pub fn view_mut<T: Element, D: Device>(
        &mut self,
        device: &D,
    ) -> Result<DenseMut<'_, T, D::Space>> {
        // SAFETY: as for `view`, and no other operand has these elements.
        Ok(unsafe {
            DenseMut::from_raw_parts(self.check(device.gpu())?, self.layout, device.memory())
        })
    }

    pub fn slice<T: Element>(&self) -> Result<&[T]> {
        self.check::<T>(None).and_then(|_| self.contiguous())
    }

    pub fn indices(&self) -> Result<Indices<'_>> {
        match (self.element, self.gpu) {
            ((Kind::Signed, 4), None) => self.contiguous().map(Indices::Narrow),
            ((Kind::Signed, 8), None) => self.contiguous().map(Indices::Wide),
            _ => Err(Error::of_type("indices must be int32 or int64, on the host")),
        }
    }

    /// `T` is the type of its elements, which are on the host.
    fn contiguous<T>(&self) -> Result<&[T]> {
        if !self.is_vector || !self.layout.has_contiguous_columns() {
            return Err(Error::of_value("a matrix's arrays must be contiguous vectors"));
        }
        // SAFETY: as for `view`, and they are contiguous.
        Ok(unsafe { std::slice::from_raw_parts(self.first.cast(), self.layout.rows()) })
    }
}

impl FromPyObject<'_, '_> for Array {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Ok(match object.cast::<PyCapsule>() {
            Ok(capsule) => dlpack::array(&capsule)?,
            Err(_) => Self::of_numpy(&*object.cast()?)?,
        })
    }
}
