//! Work over a pattern whose values come with each call, for PyTorch.
//!
//! Each class is made for a pattern on the host, and for the element type of an example array.

use pyo3::prelude::*;
use sparse_dispatch::sparse_format::backend::zeroed;
use sparse_dispatch::{Aggregation, Element, Product, Reduction, Sample};

use crate::array::Array;
use crate::device::{Device, with_device};
use crate::error::{Error, Result};
use crate::matrix::{Pattern, with_float, with_given};
use crate::threads::detached;

type Run<Operands> = Box<dyn Fn(Operands) -> Result<()> + Send + Sync>;

#[pyclass(frozen)]
pub struct Aggregator(Run<(Reduction, [Array; 3], Option<Array>)>);

#[pymethods]
impl Aggregator {
    #[new]
    fn new(py: Python<'_>, gpu: Option<usize>, pattern: Pattern, example: Array) -> Result<Self> {
        fn new<T: Element, D: Device>(device: D, pattern: &Pattern) -> Result<Aggregator> {
            let unused = zeroed::<T>(pattern.nnz())?;
            let aggregator = with_given!(pattern.with_values(&unused)?, a => sparse_dispatch::Aggregator::new(&device, a))?;
            Ok(Aggregator(Box::new(move |(reduction, [values, x, mut y], mut argmax)| {
                let (values, x) = (values.view(&device)?, x.view::<T, _>(&device)?);
                let mut y = y.view_mut::<T, _>(&device)?;
                let mut argmax = argmax.as_mut().map(|all| all.view_mut(&device)).transpose()?;
                let plain = Aggregation::new(reduction, Product::new(&x, &mut y));
                let full = argmax.iter_mut().fold(plain, Aggregation::with_argmax);
                Ok(aggregator.aggregate(full.with_values(&values))?)
            })))
        }
        detached(
            py,
            true,
            || with_float!(example, T => with_device!(gpu, on => new::<T, _>(on.clone(), &pattern))),
        )
    }

    fn run(
        &self,
        py: Python<'_>,
        reduction: &str,
        values: Array,
        x: Array,
        y: Array,
        argmax: Option<Array>,
    ) -> Result<()> {
        let reduction = match reduction {
            "sum" => Reduction::Sum,
            "mean" => Reduction::Mean,
            "max" => Reduction::Max,
            "min" => Reduction::Min,
            other => return Err(Error::of_value(format!("no reduction is called {other:?}"))),
        };
        detached(py, true, || self.0((reduction, [values, x, y], argmax)))
    }
}

#[pyclass(frozen)]
pub struct Sampler(Run<[Array; 3]>);

#[pymethods]
impl Sampler {
    #[new]
    fn new(py: Python<'_>, gpu: Option<usize>, pattern: Pattern, example: Array) -> Result<Self> {
        fn new<T: Element, D: Device>(device: D, pattern: &Pattern) -> Result<Sampler> {
            let unused = zeroed::<T>(pattern.nnz())?;
            let sampler = with_given!(pattern.with_values(&unused)?, a => sparse_dispatch::Sampler::new(&device, a))?;
            Ok(Sampler(Box::new(move |[left, right, mut values]| {
                let (left, right) = (left.view(&device)?, right.view(&device)?);
                Ok(sampler.sample(Sample::new(&left, &right, &mut values.view_mut(&device)?))?)
            })))
        }
        detached(
            py,
            true,
            || with_float!(example, T => with_device!(gpu, on => new::<T, _>(on.clone(), &pattern))),
        )
    }

    /// Writes `left @ right.T` where the pattern has entries.
    fn run(&self, py: Python<'_>, left: Array, right: Array, values: Array) -> Result<()> {
        detached(py, true, || self.0([left, right, values]))
    }
}
