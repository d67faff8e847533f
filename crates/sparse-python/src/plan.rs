//! A plan whose element type and back end are known only at run time.

use pyo3::prelude::*;
use sparse_dispatch::{
    Complex, Decision, Dtype, Element, MatrixLayout, PlanOptions, Product, Shape, Takes,
};

use crate::array::Array;
use crate::device::{Device, with_device};
use crate::error::{Error, Result};
use crate::locked::Locked;
use crate::matrix::{CsrArrays, Pattern, into_arrays, with_given, with_number};
use crate::threads::detached;

#[pyclass(frozen)]
pub struct Plan {
    typed: Locked<Box<dyn AnyPlan>>,
    shape: Shape,
    /// Its type, if it multiplies NumPy's arrays.
    numpy_type: Option<Dtype>,
}

/// The fields of the package's `Options`.
#[derive(FromPyObject)]
struct Options {
    runs: Option<usize>,
    transposed_runs: usize,
    width: usize,
    by_columns: bool,
    format: Option<String>,
    kernel: Option<String>,
    tune: bool,
    changing_values: bool,
    decision: Option<String>,
}

impl Options {
    fn parse(self) -> Result<PlanOptions> {
        let layout = if self.by_columns { MatrixLayout::ColMajor } else { MatrixLayout::RowMajor };
        let mut options = (PlanOptions::new().expected_width(self.width).expected_layout(layout))
            .expected_transposed_runs(self.transposed_runs)
            .tune(self.tune)
            .changing_values(self.changing_values);
        options = self.runs.into_iter().fold(options, PlanOptions::expected_runs);
        options = self.kernel.into_iter().fold(options, PlanOptions::kernel);
        options = self
            .format
            .map(|name| name.parse())
            .transpose()?
            .into_iter()
            .fold(options, PlanOptions::format);
        let saved = self.decision.map(|text| serde_json::from_str(&text)).transpose();
        let saved = saved
            .map_err(|error| Error::of_value(format!("the saved decision is damaged: {error}")))?;
        Ok(saved.into_iter().fold(options, PlanOptions::decision))
    }
}

/// The operands of one product.
#[derive(Clone, Copy)]
struct Call {
    x: Array,
    y: Array,
    bias: Option<Array>,
    is_linear: bool,
    is_transposed: bool,
    is_conjugated: bool,
}

impl Call {
    /// A vector is one column, and so goes as it is.
    fn linear(x: Array, y: Array, bias: Option<Array>, is_transposed: bool) -> Self {
        Self { x, y, bias, is_linear: !x.is_vector, is_transposed, is_conjugated: false }
    }
}

trait AnyPlan: Send + Sync {
    fn multiply(&self, call: Call) -> Result<()>;
    fn set_values(&mut self, values: Array) -> Result<()>;
    fn to_csr(&self, py: Python<'_>) -> Result<CsrArrays>;
    fn decision(&self) -> &Decision;
    fn bytes(&self) -> usize;
}

impl<T: Takes<X>, X: Element, D: Device> AnyPlan for (D, sparse_dispatch::Plan<T, D, X>) {
    fn multiply(
        &self,
        Call { x, mut y, bias, is_linear, is_transposed, is_conjugated }: Call,
    ) -> Result<()> {
        let (device, plan) = self;
        let (x, mut y) = (x.view::<X, _>(device)?, y.view_mut::<X, _>(device)?);
        let bias = bias.as_ref().map(|bias| bias.view::<X, _>(device)).transpose()?;
        let product =
            if is_linear { Product::linear(&x, &mut y) } else { Product::new(&x, &mut y) };
        let product = if is_transposed { product.with_transposed_a() } else { product };
        let product = if is_conjugated { product.with_conjugated_a() } else { product };
        Ok(plan.multiply(bias.iter().fold(product, Product::with_bias))?)
    }

    fn set_values(&mut self, values: Array) -> Result<()> {
        let (device, plan) = self;
        Ok(match (device.gpu(), values.slice::<T>()) {
            (Some(_), Ok(on_host)) => plan.set_values(&device.upload(on_host)?),
            _ => plan.set_values(&values.view(device)?),
        }?)
    }

    fn to_csr(&self, py: Python<'_>) -> Result<CsrArrays> {
        into_arrays(py, py.detach(|| D::matrix_of(&self.1))?)
    }

    fn decision(&self) -> &Decision {
        self.1.decision()
    }

    fn bytes(&self) -> usize {
        self.1.bytes()
    }
}

impl Plan {
    fn run(&self, call: Call) -> Result<()> {
        self.typed.read(|typed| typed.multiply(call))
    }
}

#[pymethods]
impl Plan {
    /// The matrix's arrays are on the host, whatever the device. A real one may be `for_complex` operands.
    #[new]
    #[pyo3(signature = (gpu, pattern, values, options, for_torch, for_complex = false))]
    fn new(
        py: Python<'_>,
        gpu: Option<usize>,
        pattern: Pattern,
        values: Array,
        options: Options,
        for_torch: bool,
        for_complex: bool,
    ) -> Result<Self> {
        fn new<T: Takes<X>, X: Element>(
            gpu: Option<usize>,
            (pattern, values): (Pattern, Array),
            options: PlanOptions,
        ) -> Result<Plan> {
            let given = pattern.with_values(values.slice::<T>()?)?;
            let typed = with_device!(gpu, device => {
                let plan: sparse_dispatch::Plan<T, _, X> =
                    with_given!(given, a => sparse_dispatch::Plan::mixed(device, a, options))?;
                Ok::<_, Error>(Box::new((device.clone(), plan)) as Box<dyn AnyPlan>)
            })?;
            let numpy_type = Some(X::DTYPE).filter(|dtype| gpu.is_none() && dtype.size() >= 4);
            Ok(Plan { typed: Locked::new(typed), shape: pattern.shape(), numpy_type })
        }
        let (matrix, options) = ((pattern, values), options.parse()?);
        detached(py, for_torch, || match (for_complex, values.dtype()) {
            (true, Some(Dtype::F64)) => new::<f64, Complex<f64>>(gpu, matrix, options),
            (true, Some(Dtype::F32)) => new::<f32, Complex<f32>>(gpu, matrix, options),
            _ => with_number!(values, T => new::<T, T>(gpu, matrix, options)),
        })
    }

    /// The product with a plain NumPy array of the plan's type, or else `None`.
    #[pyo3(signature = (x, is_transposed, is_conjugated = false))]
    fn matmul<'py>(
        &self,
        x: &Bound<'py, PyAny>,
        is_transposed: bool,
        is_conjugated: bool,
    ) -> Result<Option<Bound<'py, PyAny>>> {
        let (py, fits) =
            (x.py(), |x: &Array| self.numpy_type.is_some() && x.dtype() == self.numpy_type);
        let Some(x) = Array::if_plain(x).filter(fits) else { return Ok(None) };
        let (result, y) =
            x.result_of(py, if is_transposed { self.shape.transposed() } else { self.shape })?;
        py.detach(|| {
            self.run(Call { x, y, bias: None, is_linear: false, is_transposed, is_conjugated })
        })?;
        Ok(Some(result))
    }

    /// The product with any arrays, on PyTorch's threads if it has lent them.
    #[pyo3(signature = (x, y, is_transposed, is_conjugated = false))]
    fn multiply(
        &self,
        py: Python<'_>,
        x: Array,
        y: Array,
        is_transposed: bool,
        is_conjugated: bool,
    ) -> Result<()> {
        let call = Call { x, y, bias: None, is_linear: false, is_transposed, is_conjugated };
        detached(py, true, || self.run(call))
    }

    /// Likewise `x @ A.T + bias`.
    fn linear(&self, py: Python<'_>, x: Array, y: Array, bias: Option<Array>) -> Result<()> {
        detached(py, true, || self.run(Call::linear(x, y, bias, false)))
    }

    /// Likewise `x @ A + bias`.
    fn linear_backward(
        &self,
        py: Python<'_>,
        x: Array,
        y: Array,
        bias: Option<Array>,
    ) -> Result<()> {
        detached(py, true, || self.run(Call::linear(x, y, bias, true)))
    }

    fn set_values(&self, py: Python<'_>, values: Array, for_torch: bool) -> Result<()> {
        detached(py, for_torch, || self.typed.write(|typed| typed.set_values(values)))
    }

    fn to_csr(&self, py: Python<'_>) -> Result<CsrArrays> {
        py.detach(|| self.typed.read(|typed| Python::attach(|py| typed.to_csr(py))))
    }

    /// As JSON.
    #[getter]
    fn decision(&self, py: Python<'_>) -> String {
        py.detach(|| self.typed.read(|typed| serde_json::to_string(typed.decision())))
            .expect("a decision is plain data")
    }

    #[getter]
    fn nbytes(&self, py: Python<'_>) -> usize {
        py.detach(|| self.typed.read(|typed| typed.bytes()))
    }
}
