//! One product, on a matrix that is given anew with each call.

use pyo3::prelude::*;
use sparse_dispatch::{Dtype, Element, Product};

use crate::array::Array;
use crate::device::cpu;
use crate::error::Result;
use crate::matrix::{Given, Pattern, Storage, with_number};
use crate::threads::detached;

/// `A @ x`, or `None` if the arrays are not all plain NumPy arrays that can be read as they are.
#[pyfunction]
pub fn matmul<'py>(
    storage: Storage,
    shape: (usize, usize),
    first: &Bound<'py, PyAny>,
    second: &Bound<'py, PyAny>,
    values: &Bound<'py, PyAny>,
    x: &Bound<'py, PyAny>,
) -> Result<Option<Bound<'py, PyAny>>> {
    let py = x.py();
    let [Some(first), Some(second), Some(values), Some(x)] =
        [first, second, values, x].map(Array::if_plain)
    else {
        return Ok(None);
    };
    let pattern = Pattern(storage, shape, first, second);
    let is_ready = matches!(x.dtype(), Some(Dtype::F64 | Dtype::F32 | Dtype::Cf64 | Dtype::Cf32))
        && values.dtype() == x.dtype()
        && values.layout.has_contiguous_columns()
        && pattern.is_ready();
    if !is_ready {
        return Ok(None);
    }
    let (result, y) = x.result_of(py, pattern.shape())?;
    py.detach(|| with_number!(x, T => product::<T>(&pattern, values, x, y)))?;
    Ok(Some(result))
}

/// The product with any arrays on the host, on PyTorch's threads if it has lent them.
#[pyfunction]
pub fn multiply(py: Python<'_>, pattern: Pattern, values: Array, x: Array, y: Array) -> Result<()> {
    detached(py, true, || with_number!(x, T => product::<T>(&pattern, values, x, y)))
}

fn product<T: Element>(pattern: &Pattern, values: Array, x: Array, mut y: Array) -> Result<()> {
    let (x, mut y, values) = (x.view::<T, _>(cpu())?, y.view_mut::<T, _>(cpu())?, values.slice()?);
    if let Pattern(Storage::Coo, _, rows, columns) = pattern {
        let indices = [rows.indices()?.words(), columns.indices()?.words()];
        let done = cpu().multiply_list(pattern.shape(), indices, values, Product::new(&x, &mut y));
        if let Some(result) = done {
            return Ok(result.map_err(sparse_dispatch::Error::from)?);
        }
    }
    let product = Product::new(&x, &mut y);
    Ok(match pattern.with_values(values)? {
        Given::Rows(a) => sparse_dispatch::multiply(cpu(), &a, product),
        Given::Columns(a) => sparse_dispatch::multiply(cpu(), &a, product),
        Given::List(a) => sparse_dispatch::multiply(cpu(), &a.to_csr()?, product),
    }?)
}
