//! Triangular solves and preconditioners, whose element type and back end are known only at run time.

use pyo3::prelude::*;
use sparse_dispatch::sparse_format::backend::Solve;
use sparse_dispatch::{Field, Preconditioner, Shift, TriangularOptions, TriangularPlan};

use crate::array::Array;
use crate::device::{Device, with_device};
use crate::error::{Error, Result};
use crate::locked::Locked;
use crate::matrix::{CsrArrays, Pattern, into_arrays, with_field, with_given};

#[pyclass(frozen)]
pub struct Solver(Locked<Box<dyn AnySolver>>);

/// Whether the matrix is transposed, and whether it is conjugated.
type Orientation = (bool, bool);

trait AnySolver: Send + Sync {
    fn solve(&self, b: Array, x: Array, orientation: Orientation) -> Result<()>;
    fn set_values(&mut self, values: Array, shift: Shift) -> Result<()>;
    fn factors(&self) -> Result<Vec<CsrArrays>>;
    /// The reason, and the bytes held.
    fn describe(&self) -> (String, usize);
}

enum Inverse<T: Field, D: Device> {
    Triangular(Box<TriangularPlan<T, D>>),
    Incomplete(Box<Preconditioner<T, D>>),
}

impl<T: Field, D: Device> AnySolver for (D, Inverse<T, D>) {
    fn solve(
        &self,
        b: Array,
        mut x: Array,
        (is_transposed, is_conjugated): Orientation,
    ) -> Result<()> {
        let operands = Solve { b: Some(b.view(&self.0)?), x: x.view_mut(&self.0)?, is_conjugated };
        Ok(match &self.1 {
            Inverse::Triangular(plan) => plan.run(is_transposed, operands),
            Inverse::Incomplete(factors) => factors.run(is_transposed, operands),
        }?)
    }

    fn set_values(&mut self, values: Array, shift: Shift) -> Result<()> {
        Ok(match (&mut self.1, self.0.gpu().and(values.slice().ok())) {
            (Inverse::Triangular(plan), Some(on_host)) => plan.set_values(&self.0.upload(on_host)?),
            (Inverse::Triangular(plan), None) => plan.set_values(&values.view(&self.0)?),
            (Inverse::Incomplete(factors), _) => factors.refactor(values.slice()?, shift),
        }?)
    }

    fn factors(&self) -> Result<Vec<CsrArrays>> {
        let Inverse::Incomplete(factors) = &self.1 else { return Ok(Vec::new()) };
        let both = factors.factors()?;
        Python::attach(|py| both.into_iter().map(|factor| into_arrays(py, factor)).collect())
    }

    fn describe(&self) -> (String, usize) {
        match &self.1 {
            Inverse::Triangular(plan) => (plan.decision().to_string(), plan.bytes()),
            Inverse::Incomplete(factors) => (factors.decision().to_string(), factors.bytes()),
        }
    }
}

/// The fields of the package's `Method`.
#[derive(FromPyObject)]
struct Method {
    kind: String,
    unit_diagonal: bool,
    ignore_other_triangle: bool,
    shift: f64,
    relative_shift: f64,
}

impl Method {
    fn shift(&self) -> Result<Shift> {
        match (self.shift, self.relative_shift) {
            (shift, 0.0) => Ok(Shift::Absolute(shift)),
            (0.0, shift) => Ok(Shift::Relative(shift)),
            _ => Err(Error::of_value("give shift or relative_shift, not both")),
        }
    }

    fn plan<T: Field, D: Device>(
        &self,
        device: &D,
        pattern: &Pattern,
        values: &[T],
    ) -> Result<Solver> {
        let triangle = if self.kind == "lower" {
            TriangularOptions::lower()
        } else {
            TriangularOptions::upper()
        };
        let triangle = triangle
            .unit_diagonal(self.unit_diagonal)
            .ignore_other_triangle(self.ignore_other_triangle);
        let inverse = with_given!(pattern.with_values(values)?, a => match &*self.kind {
            "ilu0" => Inverse::Incomplete(Box::new(Preconditioner::ilu0(device, a, self.shift()?)?)),
            "ic0" => Inverse::Incomplete(Box::new(Preconditioner::ic0(device, a, self.shift()?)?)),
            _ => Inverse::Triangular(Box::new(TriangularPlan::new(device, a, triangle)?)),
        });
        Ok(Solver(Locked::new(Box::new((device.clone(), inverse)))))
    }
}

#[pymethods]
impl Solver {
    /// The matrix's arrays are on the host, whatever the device.
    #[new]
    fn new(
        py: Python<'_>,
        gpu: Option<usize>,
        pattern: Pattern,
        values: Array,
        method: Method,
    ) -> Result<Self> {
        py.detach(|| {
            with_field!(values, T => with_device!(gpu, device => {
                method.plan(device, &pattern, values.slice::<T>()?)
            }))
        })
    }

    /// `x` is a new array.
    fn solve(&self, py: Python<'_>, b: Array, x: Array, orientation: Orientation) -> Result<()> {
        py.detach(|| self.0.read(|own| own.solve(b, x, orientation)))
    }

    fn set_values(&self, py: Python<'_>, values: Array, method: Method) -> Result<()> {
        py.detach(|| self.0.write(|own| own.set_values(values, method.shift()?)))
    }

    fn factors(&self, py: Python<'_>) -> Result<Vec<CsrArrays>> {
        py.detach(|| self.0.read(|own| own.factors()))
    }

    fn describe(&self, py: Python<'_>) -> (String, usize) {
        py.detach(|| self.0.read(|own| own.describe()))
    }
}
