//! What the benchmarks share: their inputs, their clocks, the hardware's limits and the chart.

pub mod chart;
pub mod escape;
pub mod inputs;
pub mod limit;
pub mod machine;
mod probes;
pub mod timing;
