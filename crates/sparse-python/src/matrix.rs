//! Sparse matrices on their way from Python, and back.

use std::path::PathBuf;

use numpy::IntoPyArray;
use pyo3::prelude::*;
use sparse_dispatch::sparse_format::assembly::{self, Offsets};
use sparse_dispatch::sparse_format::backend::zeroed;
use sparse_dispatch::{Complex, Coo, CscRef, CsrRef, Dtype, Element, LargeCsr, Shape};
use sparse_io::Source;

use crate::array::{Array, Indices};
use crate::error::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Storage {
    Csr,
    Csc,
    Coo,
}

impl FromPyObject<'_, '_> for Storage {
    type Error = PyErr;

    fn extract(name: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match &*name.extract::<std::borrow::Cow<'_, str>>()? {
            "csr" => Ok(Self::Csr),
            "csc" => Ok(Self::Csc),
            "coo" => Ok(Self::Coo),
            other => Err(Error::of_value(format!("no matrix is stored as {other:?}")).into()),
        }
    }
}

/// A matrix's storage, its shape, and its two arrays of indices: offsets first, or else rows first.
#[derive(Clone, Copy, FromPyObject)]
pub struct Pattern(pub Storage, pub (usize, usize), pub Array, pub Array);

/// A matrix in whichever of our types holds a [`Pattern`].
pub enum Given<'a, T> {
    Rows(CsrRef<'a, T>),
    Columns(CscRef<'a, T>),
    List(Coo<T>),
}

/// Evaluates `$body` for the matrix inside a [`Given`], whatever its type.
macro_rules! with_given {
    ($given:expr, $matrix:ident => $body:expr) => {
        match $given {
            crate::matrix::Given::Rows($matrix) => $body,
            crate::matrix::Given::Columns($matrix) => $body,
            crate::matrix::Given::List($matrix) => $body,
        }
    };
}
pub(crate) use with_given;

macro_rules! with_indices {
    ($array:expr, $indices:ident => $body:expr) => {
        match $array.indices()? {
            Indices::Narrow($indices) => $body,
            Indices::Wide($indices) => $body,
        }
    };
}

impl Pattern {
    pub fn shape(&self) -> Shape {
        self.1.into()
    }

    pub fn nnz(&self) -> usize {
        self.3.layout.rows()
    }

    /// Whether the indices are of a type that can be read, and the offsets, if any, use them all.
    pub fn is_ready(&self) -> bool {
        let (Ok(first), Ok(_)) = (self.2.indices().map(Indices::words), self.3.indices()) else {
            return false;
        };
        let last = first.count().checked_sub(1).map(|last| first.at(last));
        self.0 == Storage::Coo || last == Some(self.nnz())
    }

    pub fn with_values<'a, T: Element>(&'a self, values: &'a [T]) -> Result<Given<'a, T>> {
        let Self(storage, shape, first, second) = self;
        with_indices!(first, first => with_indices!(second, second => Ok(match storage {
            Storage::Csr => Given::Rows(CsrRef::new(*shape, first, second, values)?),
            Storage::Csc => Given::Columns(CscRef::new(*shape, first, second, values)?),
            Storage::Coo => {
                let mut own = zeroed(values.len())?;
                own.copy_from_slice(values);
                Given::List(Coo::new(*shape, narrowed(first)?, narrowed(second)?, own)?)
            }
        })))
    }
}

fn narrowed<I: Copy + std::fmt::Display + TryInto<u32>>(indices: &[I]) -> Result<Vec<u32>> {
    let mut all = zeroed(indices.len())?;
    for (narrow, &index) in all.iter_mut().zip(indices) {
        *narrow = index
            .try_into()
            .map_err(|_| Error::of_value(format!("the index {index} is outside the matrix")))?;
    }
    Ok(all)
}

/// The shape, and NumPy arrays of the offsets, the columns and the values, in a type that NumPy has.
pub type CsrArrays = ((usize, usize), Py<PyAny>, Py<PyAny>, Py<PyAny>);

pub fn into_arrays<T: Element>(py: Python<'_>, csr: impl Into<LargeCsr<T>>) -> Result<CsrArrays> {
    fn own<T: Element, U: Element + numpy::Element>(py: Python<'_>, items: Vec<T>) -> Py<PyAny> {
        bytemuck::cast_vec::<T, U>(items).into_pyarray(py).into_any().unbind()
    }
    fn widened<T: Copy, U: bytemuck::Zeroable>(
        narrow: Vec<T>,
        widen: impl Fn(T) -> U,
    ) -> Result<Vec<U>> {
        let mut wide = zeroed(narrow.len())?;
        wide.iter_mut().zip(narrow).for_each(|(wide, own)| *wide = widen(own));
        Ok(wide)
    }
    let csr = csr.into();
    let (shape, (offsets, columns, values)) = (csr.shape(), csr.into_arrays());
    let [offsets, columns] = match offsets {
        Offsets::Narrow(offsets) => {
            [offsets, columns].map(|words| own::<i32, i32>(py, bytemuck::cast_vec(words)))
        }
        // SciPy gives both arrays one type.
        Offsets::Wide(offsets) => [bytemuck::cast_vec(offsets), widened(columns, i64::from)?]
            .map(|words| words.into_pyarray(py).into_any().unbind()),
    };
    let values = match T::DTYPE {
        Dtype::F64 => own::<T, f64>(py, values),
        Dtype::Cf64 => own::<T, Complex<f64>>(py, values),
        Dtype::Cf32 => own::<T, Complex<f32>>(py, values),
        Dtype::F32 => own::<T, f32>(py, values),
        _ => own::<f32, f32>(py, widened(values, |value| value.to_f64() as f32)?),
    };
    Ok(((shape.rows(), shape.cols()), offsets, columns, values))
}

/// For tests: see the function of this name in `sparse_format`.
#[pyfunction]
pub fn set_small_limit(entries: usize) {
    assembly::set_small_limit(entries);
}

/// Reads a matrix file.
#[pyfunction]
pub fn read(py: Python<'_>, path: PathBuf, tensor: Option<String>) -> Result<CsrArrays> {
    let source =
        tensor.into_iter().fold(Source::new(path)?.applying_scales(true), Source::with_tensor);
    match source.dtype()? {
        Dtype::Cf64 => into_arrays(py, py.detach(|| source.read_large::<Complex<f64>>())?),
        Dtype::Cf32 => into_arrays(py, py.detach(|| source.read_large::<Complex<f32>>())?),
        Dtype::F64 => into_arrays(py, py.detach(|| source.read_large::<f64>())?),
        _ => into_arrays(py, py.detach(|| source.read_large::<f32>())?),
    }
}

/// Evaluates `$body` with `$T` naming the floating-point type of an array.
macro_rules! with_float {
    ($array:expr, $T:ident => $body:expr) => {
        sparse_dispatch::sparse_format::with_dtype!(floats $array.float_type()?, $T => $body, other => unreachable!("{other} is no float"))
    };
}

/// The same for an array whose type is one that sums are kept in: real or complex.
macro_rules! with_field {
    ($array:expr, $T:ident => $body:expr) => {
        with_field!($array, $T => $body, else Err(crate::error::Error::of_type(
            "expected float64, float32, complex128 or complex64"
        )))
    };
    ($array:expr, $T:ident => $body:expr, else $otherwise:expr) => {
        sparse_dispatch::sparse_format::with_dtype!(
            [F64: f64, F32: f32, Cf64: sparse_dispatch::Complex<f64>, Cf32: sparse_dispatch::Complex<f32>]
            $array.dtype().unwrap_or(sparse_dispatch::Dtype::I32), $T => $body, _ => $otherwise
        )
    };
}

/// The same for either kind.
macro_rules! with_number {
    ($array:expr, $T:ident => $body:expr) => {
        crate::matrix::with_field!($array, $T => $body, else sparse_dispatch::sparse_format::with_dtype!(
            [F16: sparse_dispatch::f16, Bf16: sparse_dispatch::bf16] $array.float_type()?, $T => $body,
            other => unreachable!("{other} is a field")
        ))
    };
}
pub(crate) use {with_field, with_float, with_number};
