//! The native half of the Python package. It is private to that package.

mod array;
mod device;
mod dlpack;
mod error;
mod graph;
mod locked;
mod matrix;
mod once;
mod plan;
mod solve;
mod spgemm;
mod threads;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    // The environment is read now, so that no product has to.
    device::cpu();
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<plan::Plan>()?;
    module.add_class::<solve::Solver>()?;
    module.add_class::<spgemm::SparsePlan>()?;
    module.add_function(wrap_pyfunction!(spgemm::multiply_sparse, module)?)?;
    module.add_function(wrap_pyfunction!(spgemm::gram, module)?)?;
    module.add_function(wrap_pyfunction!(spgemm::gram_dense, module)?)?;
    module.add_function(wrap_pyfunction!(spgemm::add, module)?)?;
    module.add_class::<graph::Aggregator>()?;
    module.add_class::<graph::Sampler>()?;
    module.add_function(wrap_pyfunction!(once::matmul, module)?)?;
    module.add_function(wrap_pyfunction!(once::multiply, module)?)?;
    module.add_function(wrap_pyfunction!(matrix::read, module)?)?;
    module.add_function(wrap_pyfunction!(matrix::set_small_limit, module)?)?;
    module.add_function(wrap_pyfunction!(device::stream, module)?)?;
    module.add_function(wrap_pyfunction!(device::take_over, module)?)?;
    module.add_function(wrap_pyfunction!(device::hand_over, module)?)?;
    module.add_function(wrap_pyfunction!(locked::before_fork, module)?)?;
    module.add_function(wrap_pyfunction!(locked::after_fork, module)?)?;
    module.add_function(wrap_pyfunction!(threads::thread_limit, module)?)?;
    module.add_function(wrap_pyfunction!(threads::set_thread_limit, module)?)?;
    module.add_function(wrap_pyfunction!(threads::lend_openmp, module)?)
}
