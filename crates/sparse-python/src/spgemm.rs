//! Products and sums of two sparse matrices.

use numpy::IntoPyArray;
use pyo3::prelude::*;
use sparse_dispatch::sparse_format::backend::zeroed;
use sparse_dispatch::{CscRef, Csr, CsrPattern, CsrRef, Element, Field, LargeCsr, large};

use crate::array::Array;
use crate::device::{Device, cpu, with_device};
use crate::error::{Error, Result};
use crate::matrix::{CsrArrays, Given, Pattern, into_arrays, with_field, with_given};

type Matrix = (Pattern, Array);

/// Evaluates `$body` with `$T` naming the type of an array of `f64` or `f32`.
macro_rules! with_real {
    ($array:expr, $T:ident => $body:expr) => {
        sparse_dispatch::sparse_format::with_dtype!(
            [F64: f64, F32: f32] $array.float_type()?, $T => $body,
            other => Err(Error::of_type(format!("this operation takes no {other}")))
        )
    };
}

/// A matrix that can be read by rows or by columns.
enum Lanes<'a, T> {
    Rows(CsrRef<'a, T>),
    Columns(CscRef<'a, T>),
    Sorted(Csr<T>),
}

/// Evaluates `$body` with each name bound to a reference to its [`Matrix`], as one that is `AsSparse`.
macro_rules! with_lanes {
    ($T:ident: => $body:expr) => { $body };
    ($T:ident: $matrix:ident $($rest:ident)* => $body:expr) => {
        match &lanes::<$T>(&$matrix)? {
            Lanes::Rows($matrix) => with_lanes!($T: $($rest)* => $body),
            Lanes::Columns($matrix) => with_lanes!($T: $($rest)* => $body),
            Lanes::Sorted($matrix) => with_lanes!($T: $($rest)* => $body),
        }
    };
}

fn lanes<T: Field>((pattern, values): &Matrix) -> Result<Lanes<'_, T>> {
    Ok(match pattern.with_values(values.slice()?)? {
        Given::Rows(rows) => Lanes::Rows(rows),
        Given::Columns(columns) => Lanes::Columns(columns),
        Given::List(list) => Lanes::Sorted(list.to_csr()?),
    })
}

fn to_python<T: Field>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<LargeCsr<T>> + Send,
) -> Result<CsrArrays> {
    into_arrays(py, py.detach(work)?)
}

/// `A B`, or only its largest entries. The threshold is of the matrices' type.
#[pyfunction]
pub fn multiply_sparse(
    py: Python<'_>,
    a: Matrix,
    b: Matrix,
    top: Option<usize>,
    threshold: Option<f64>,
) -> Result<CsrArrays> {
    let Some(top) = top else {
        return with_field!(a.1, T => to_python(py, || {
            Ok(with_lanes!(T: a b => large::multiply_sparse(cpu(), a, b))?)
        }));
    };
    with_real!(a.1, T => to_python(py, || {
        Ok(with_lanes!(T: a b => large::multiply_top(cpu(), a, b, top, threshold.map(T::from_f64)))?)
    }))
}

#[pyfunction]
pub fn gram(py: Python<'_>, a: Matrix) -> Result<CsrArrays> {
    with_real!(a.1, T => to_python(py, || Ok(with_lanes!(T: a => large::gram(cpu(), a))?)))
}

/// It is flat.
#[pyfunction]
pub fn gram_dense(py: Python<'_>, a: Matrix) -> Result<Py<PyAny>> {
    with_real!(a.1, T => {
        let work = || -> Result<_> { Ok(with_lanes!(T: a => sparse_dispatch::gram_dense(cpu(), a))?) };
        Ok(py.detach(work)?.into_pyarray(py).into_any().unbind())
    })
}

/// Each factor is its real and its imaginary part.
#[pyfunction]
pub fn add(
    py: Python<'_>,
    alpha: [f64; 2],
    a: Matrix,
    beta: [f64; 2],
    b: Matrix,
) -> Result<CsrArrays> {
    with_field!(a.1, T => to_python(py, || {
        let [alpha, beta] = [alpha, beta].map(T::from_parts);
        Ok(with_lanes!(T: a b => large::add(cpu(), alpha, a, beta, b))?)
    }))
}

#[pyclass(frozen)]
pub struct SparsePlan(Box<dyn AnyPlan>);

trait AnyPlan: Send + Sync {
    fn multiply(&self, values: [Array; 3]) -> Result<()>;
    fn pattern(&self) -> &CsrPattern;
    fn decision(&self) -> String;
}

impl<T: Field, D: Device> AnyPlan for (D, sparse_dispatch::SparsePlan<T, D>) {
    fn multiply(&self, [a, b, mut product]: [Array; 3]) -> Result<()> {
        let (device, plan) = self;
        Ok(plan.multiply(&a.view(device)?, &b.view(device)?, &mut product.view_mut(device)?)?)
    }

    fn pattern(&self) -> &CsrPattern {
        self.1.pattern()
    }

    fn decision(&self) -> String {
        self.1.decision().to_string()
    }
}

#[pymethods]
impl SparsePlan {
    #[new]
    fn new(py: Python<'_>, gpu: Option<usize>, a: Matrix, b: Matrix) -> Result<Self> {
        fn new<T: Field, D: Device>(device: &D, a: &Matrix, b: &Matrix) -> Result<SparsePlan> {
            let (a, b) = (a.0.with_values(a.1.slice::<T>()?)?, b.0.with_values(b.1.slice::<T>()?)?);
            let plan = with_given!(a, a => with_given!(b, b => sparse_dispatch::SparsePlan::new(device, a, b)))?;
            Ok(SparsePlan(Box::new((device.clone(), plan))))
        }
        py.detach(
            || with_field!(a.1, T => with_device!(gpu, device => new::<T, _>(device, &a, &b))),
        )
    }

    fn multiply(&self, py: Python<'_>, a: Array, b: Array, product: Array) -> Result<()> {
        if product.overlaps(&a) || product.overlaps(&b) {
            return Err(Error::of_value("the output shares memory with an input"));
        }
        py.detach(|| self.0.multiply([a, b, product]))
    }

    /// Copies of the product's offsets and columns.
    fn pattern(&self, py: Python<'_>) -> Result<(Py<PyAny>, Py<PyAny>)> {
        let copy = |words: &[u32]| -> Result<_> {
            let mut own = zeroed::<i32>(words.len())?;
            own.copy_from_slice(bytemuck::cast_slice(words));
            Ok(own.into_pyarray(py).into_any().unbind())
        };
        Ok((copy(self.0.pattern().offsets())?, copy(self.0.pattern().columns())?))
    }

    #[getter]
    fn decision(&self) -> String {
        self.0.decision()
    }
}
